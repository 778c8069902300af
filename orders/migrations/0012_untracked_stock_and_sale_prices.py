from decimal import Decimal

import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orders", "0011_blocked_cards"),
    ]

    operations = [
        migrations.AddField(
            model_name="product",
            name="price_changes_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="product",
            name="regular_price",
            field=models.DecimalField(
                decimal_places=2,
                editable=False,
                max_digits=12,
                null=True,
                validators=[django.core.validators.MinValueValidator(Decimal("0.01"))],
            ),
        ),
        migrations.AddField(
            model_name="product",
            name="sale_ends_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="product",
            name="sale_price",
            field=models.DecimalField(
                blank=True,
                decimal_places=2,
                max_digits=12,
                null=True,
                validators=[django.core.validators.MinValueValidator(Decimal("0.01"))],
            ),
        ),
        migrations.AddField(
            model_name="product",
            name="sale_starts_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="product",
            name="source_id",
            field=models.TextField(blank=True, db_default="", default="", editable=False, verbose_name="source ID"),
        ),
        migrations.AddField(
            model_name="product",
            name="tracks_stock",
            field=models.BooleanField(
                db_default=True,
                default=True,
                help_text="An untracked product never sells out.",
                verbose_name="track stock",
            ),
        ),
        migrations.AddField(
            model_name="stockmovement",
            name="untracked_quantity",
            field=models.IntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="orderline",
            name="stock_before",
            field=models.IntegerField(null=True),
        ),
        migrations.AddIndex(
            model_name="product",
            index=models.Index(
                condition=models.Q(("price_changes_at__isnull", False)),
                fields=["price_changes_at"],
                name="product_price_changes_at",
            ),
        ),
        migrations.AddConstraint(
            model_name="product",
            constraint=models.CheckConstraint(
                condition=models.Q(("tracks_stock", True), ("stock", 0), _connector="OR"),
                name="untracked_stock_is_zero",
            ),
        ),
        migrations.AddConstraint(
            model_name="product",
            constraint=models.UniqueConstraint(
                condition=models.Q(("source_id", ""), _negated=True), fields=("source_id",), name="unique_source_id"
            ),
        ),
        migrations.RunSQL("UPDATE orders_product SET regular_price = price", migrations.RunSQL.noop),
    ]
