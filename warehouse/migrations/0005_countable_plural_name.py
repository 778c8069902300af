from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("warehouse", "0004_untracked_stock"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="producttotal",
            options={"verbose_name": "product to pick", "verbose_name_plural": "products to pick"},
        ),
    ]
