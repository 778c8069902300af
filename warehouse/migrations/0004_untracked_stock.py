from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("warehouse", "0003_order_details_and_tracking"),
    ]

    operations = [
        migrations.AlterField(
            model_name="catalogueitem",
            name="stock",
            field=models.IntegerField(null=True, verbose_name="stock when last edited"),
        ),
    ]
