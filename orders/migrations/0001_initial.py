from decimal import Decimal

import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

import orders.models.products


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="CatalogueUpload",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("filename", models.TextField()),
                ("content", models.BinaryField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="OrderEvent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("order_id", models.BigIntegerField(db_index=True)),
                ("cart_id", models.BigIntegerField()),
                ("is_ours", models.BooleanField(verbose_name="our order")),
                ("step", models.TextField()),
                ("occurred_at", models.DateTimeField()),
                ("made_by", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Cart",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("secret", models.BigIntegerField(unique=True)),
                ("customer_id", models.BigIntegerField()),
                ("updated_at", models.DateTimeField(auto_now=True)),
                ("is_frozen", models.BooleanField(default=False)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("is_frozen", False)), fields=["updated_at"], name="open_carts_by_age"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="EuSale",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("order_id", models.BigIntegerField()),
                ("cart_id", models.BigIntegerField()),
                ("is_ours", models.BooleanField(verbose_name="our order")),
                ("country", models.CharField(blank=True, max_length=2)),
                ("total", models.DecimalField(decimal_places=2, max_digits=14, null=True)),
                ("currency", models.CharField(blank=True, max_length=3)),
                ("sold_at", models.DateTimeField(null=True)),
                ("is_cancelled", models.BooleanField(default=False, verbose_name="cancelled")),
            ],
            options={
                "verbose_name": "EU sale",
                "constraints": [
                    models.UniqueConstraint(fields=("order_id", "cart_id", "is_ours"), name="one_entry_per_order")
                ],
            },
        ),
        migrations.CreateModel(
            name="Order",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("cart_id", models.BigIntegerField(db_index=True)),
                ("customer_id", models.BigIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("authorising", "Authorising"),
                            ("unknown", "Payment unknown"),
                            ("declined", "Declined"),
                            ("not_charged", "Not Charged"),
                            ("placed", "Placed"),
                            ("shipped", "Shipped"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="authorising",
                        max_length=12,
                    ),
                ),
                (
                    "refund",
                    models.CharField(
                        choices=[("none", "None"), ("due", "Due"), ("made", "Made")], default="none", max_length=4
                    ),
                ),
                ("total", models.DecimalField(decimal_places=2, max_digits=14)),
                ("currency", models.CharField(max_length=3)),
                ("country", models.CharField(blank=True, max_length=2)),
                ("address", models.CharField(blank=True, max_length=45, verbose_name="client address")),
                ("card_fingerprint", models.CharField(db_index=True, max_length=32)),
                ("card_last_four", models.CharField(max_length=4)),
                (
                    "payment_key",
                    models.CharField(help_text="Sent to the authoriser as Idempotency-Key.", max_length=32),
                ),
                ("holds_stock", models.BooleanField(default=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("placed_at", models.DateTimeField(null=True)),
                ("settled_by", models.TextField(blank=True)),
                ("received_at", models.DateTimeField(null=True, verbose_name="reached the warehouse")),
                ("reported_missing", models.BooleanField(default=False)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["status", "received_at"], name="orders_orde_status_fb8930_idx"),
                    models.Index(condition=models.Q(("refund", "due")), fields=["id"], name="refunds_due"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("status__in", ["declined", "not_charged"]), _negated=True),
                        fields=("cart_id",),
                        name="a_cart_is_charged_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="OrderLine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("product_id", models.BigIntegerField()),
                ("name", models.CharField(max_length=255)),
                ("price", models.DecimalField(decimal_places=2, max_digits=12)),
                ("quantity", models.IntegerField()),
                ("stock_before", models.IntegerField()),
                (
                    "order",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="lines", to="orders.order"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Product",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=255)),
                (
                    "sku",
                    models.CharField(
                        default=orders.models.products.generate_sku, max_length=500, unique=True, verbose_name="SKU"
                    ),
                ),
                (
                    "price",
                    models.DecimalField(
                        decimal_places=2,
                        max_digits=12,
                        validators=[django.core.validators.MinValueValidator(Decimal("0.01"))],
                    ),
                ),
                (
                    "stock",
                    models.IntegerField(
                        default=0,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(2147483647),
                        ],
                    ),
                ),
                (
                    "max_per_order",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Leave it empty for no limit.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(2147483647),
                        ],
                    ),
                ),
                ("version", models.IntegerField(default=1, editable=False)),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("stock__gte", 0)), name="stock_is_never_negative"),
                    models.CheckConstraint(condition=models.Q(("price__gt", 0)), name="price_is_above_zero"),
                ],
            },
        ),
        migrations.CreateModel(
            name="CartLine",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("product_id", models.BigIntegerField()),
                ("quantity", models.IntegerField()),
                (
                    "cart",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="lines",
                        to="orders.cart",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("cart", "product_id"), name="one_line_per_product")],
            },
        ),
        migrations.CreateModel(
            name="StockMovement",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("change", models.IntegerField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("sale", "Sale"),
                            ("order", "Reserved for an order"),
                            ("release", "Released by an unpaid order"),
                            ("restock", "Returned by a cancelled order"),
                            ("adjustment", "Adjustment"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "reference",
                    models.TextField(
                        help_text="The sale's event id, the order's number, or the reason for the adjustment."
                    ),
                ),
                ("made_by", models.TextField()),
                ("idempotency_key", models.BinaryField(null=True)),
                ("created_at", models.DateTimeField()),
                (
                    "product",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="movements",
                        to="orders.product",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("idempotency_key__isnull", False)),
                        fields=("idempotency_key",),
                        name="one_sale_per_key",
                    )
                ],
            },
        ),
    ]
