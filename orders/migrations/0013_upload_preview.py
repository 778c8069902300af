from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orders", "0012_untracked_stock_and_sale_prices"),
    ]

    operations = [
        migrations.AddField(
            model_name="catalogueupload",
            name="options",
            field=models.JSONField(db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="catalogueupload",
            name="plan_digest",
            field=models.TextField(db_default="", default=""),
        ),
    ]
