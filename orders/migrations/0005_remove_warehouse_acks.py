from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("orders", "0004_remove_order_payment_fields"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="order",
            name="orders_orde_status_fb8930_idx",
        ),
        migrations.AddIndex(
            model_name="order",
            index=models.Index(fields=["status"], name="order_status"),
        ),
        migrations.RemoveField(
            model_name="order",
            name="received_at",
        ),
        migrations.RemoveField(
            model_name="order",
            name="reported_missing",
        ),
    ]
