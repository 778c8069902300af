from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orders", "0005_remove_warehouse_acks"),
    ]

    operations = [
        migrations.AddField(
            model_name="order",
            name="email",
            field=models.EmailField(blank=True, db_default="", max_length=254),
        ),
        migrations.AddField(
            model_name="order",
            name="shipping_address",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="order",
            name="tracking",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="orderline",
            name="sku",
            field=models.CharField(db_default="", max_length=500, verbose_name="SKU"),
        ),
        migrations.AddField(
            model_name="payment",
            name="provider",
            field=models.CharField(
                choices=[("authorizer", "Authoriser"), ("stripe", "Stripe")], db_default="authorizer", max_length=10
            ),
        ),
        migrations.AddField(
            model_name="payment",
            name="reference",
            field=models.CharField(blank=True, db_default="", max_length=255),
        ),
        migrations.RunSQL(
            "UPDATE orders_orderline SET sku = p.sku FROM orders_product p WHERE p.id = orders_orderline.product_id"
        ),
    ]
