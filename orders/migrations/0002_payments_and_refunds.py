import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("orders", "0001_initial")]

    operations = [
        migrations.RenameField("order", "address", "client_address"),
        migrations.AlterField("order", "client_address", models.CharField(blank=True, max_length=45)),
        migrations.AlterField("order", "created_at", models.DateTimeField(default=django.utils.timezone.now)),
        migrations.AlterField("order", "reported_missing", models.BooleanField(db_default=False)),
        migrations.RenameField("orderevent", "is_ours", "is_local"),
        migrations.RenameField("orderevent", "made_by", "performed_by"),
        migrations.RemoveConstraint("eusale", "one_entry_per_order"),
        migrations.RenameField("eusale", "is_ours", "is_local"),
        migrations.AlterField("orderevent", "is_local", models.BooleanField("local order")),
        migrations.AlterField("eusale", "is_local", models.BooleanField("local order")),
        migrations.AddConstraint(
            "eusale", models.UniqueConstraint(fields=("order_id", "cart_id", "is_local"), name="one_entry_per_order")
        ),
        migrations.AddField(
            "cartline",
            "shown_price",
            models.DecimalField(decimal_places=2, default=0, max_digits=12),
            preserve_default=False,
        ),
        migrations.CreateModel(
            name="Payment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(help_text="Sent to the authoriser as Idempotency-Key.", max_length=32)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("unknown", "Unknown"),
                            ("approved", "Approved"),
                            ("declined", "Declined"),
                            ("not_charged", "Not Charged"),
                            ("approved_late", "Approved after being settled as not charged"),
                        ],
                        default="pending",
                        max_length=13,
                    ),
                ),
                ("amount", models.DecimalField(decimal_places=2, max_digits=14)),
                ("currency", models.CharField(max_length=3)),
                ("card_fingerprint", models.CharField(max_length=32)),
                ("card_last_four", models.CharField(max_length=4)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("settled_by", models.TextField(blank=True, db_default="")),
                (
                    "order",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="payments", to="orders.order"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "indexes": [models.Index(fields=["card_fingerprint", "created_at"], name="payments_by_card")],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("status__in", ["declined", "not_charged", "approved_late"]), _negated=True),
                        fields=("order",),
                        name="an_order_is_charged_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Refund",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("status", models.CharField(choices=[("due", "Due"), ("made", "Made")], default="due", max_length=10)),
                ("amount", models.DecimalField(decimal_places=2, max_digits=14)),
                ("reason", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "order",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="refunds", to="orders.order"
                    ),
                ),
                (
                    "payment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="refunds", to="orders.payment"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "indexes": [
                    models.Index(condition=models.Q(("status", "due")), fields=["order"], name="refunds_that_are_due")
                ],
            },
        ),
    ]
