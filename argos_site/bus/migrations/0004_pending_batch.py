from typing import Any

import django.utils.timezone
from django.db import migrations, models


def delete_warehouse_acks(apps: Any, schema_editor: Any) -> None:
    """Their queue no longer exists, so they would be reported as unroutable or stay stored indefinitely."""
    alias = schema_editor.connection.alias
    outbox = apps.get_model("bus", "OutboxMessage").objects.using(alias)
    outbox.filter(exchange="argos.exchange", routing_key="warehouse.orders.received").delete()
    stored = apps.get_model("bus", "StoredMessage").objects.using(alias)
    stored.filter(queue_name__startswith="argos.orders.receipts.queue").delete()


class Migration(migrations.Migration):
    dependencies = [
        ("bus", "0003_condition"),
    ]

    operations = [
        migrations.RunPython(delete_warehouse_acks, migrations.RunPython.noop),
        migrations.CreateModel(
            name="PendingBatch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("queue_name", models.CharField(max_length=255)),
                ("messages", models.BinaryField()),
                ("last_key", models.BinaryField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("enqueued_at", models.DateTimeField()),
                ("check_at", models.DateTimeField(null=True)),
                ("is_suspected_lost", models.BooleanField(default=False)),
            ],
            options={
                "indexes": [models.Index(fields=["queue_name", "check_at"], name="pending_batch_queue_check")],
            },
        ),
    ]
