from typing import Any

from django.db import migrations, models


def copy_last_delivery_times(apps: Any, schema_editor: Any) -> None:
    deliveries = apps.get_model("notify", "Delivery").objects.filter(channel=models.OuterRef("pk"), status="sent")
    apps.get_model("notify", "Channel").objects.using(schema_editor.connection.alias).update(
        last_sent_at=models.Subquery(deliveries.order_by("-sent_at").values("sent_at")[:1])
    )


class Migration(migrations.Migration):
    dependencies = [("notify", "0006_entry_notifications")]

    operations = [
        migrations.AddField("channel", "last_sent_at", models.DateTimeField("last sent", null=True, editable=False)),
        migrations.RunPython(copy_last_delivery_times, migrations.RunPython.noop),
    ]
