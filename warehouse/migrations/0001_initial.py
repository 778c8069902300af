from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="CatalogueItem",
            fields=[
                ("product_id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("price", models.DecimalField(decimal_places=2, max_digits=13)),
                ("stock", models.IntegerField(verbose_name="stock when last edited")),
                ("version", models.BigIntegerField(default=0)),
                ("is_deleted", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="ProductTotal",
            fields=[
                ("product_id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("ordered", models.BigIntegerField()),
                ("to_pick", models.BigIntegerField()),
            ],
            options={
                "verbose_name": "product to pick",
                "verbose_name_plural": "pick list",
            },
        ),
        migrations.CreateModel(
            name="Shipment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("order_id", models.BigIntegerField(db_index=True)),
                ("cart_id", models.BigIntegerField()),
                ("is_ours", models.BooleanField(verbose_name="our order")),
                ("region", models.TextField()),
                ("items", models.JSONField()),
                (
                    "status",
                    models.CharField(
                        choices=[("waiting", "Waiting"), ("shipped", "Shipped"), ("cancelled", "Cancelled")],
                        max_length=10,
                    ),
                ),
                ("received_at", models.DateTimeField()),
                ("decided_at", models.DateTimeField(null=True)),
                ("decided_by", models.TextField(db_default="")),
            ],
            options={
                "indexes": [models.Index(fields=["status", "id"], name="warehouse_s_status_cec030_idx")],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("is_ours", True)), fields=("order_id",), name="our_order_ships_once"
                    )
                ],
            },
        ),
    ]
