from datetime import timedelta
from typing import Any

from django.db import migrations
from django.db.models import CharField
from django.db.models.functions import Cast
from django.utils import timezone


def order_unsent_deliveries(apps: Any, schema_editor: Any) -> None:
    deliveries = apps.get_model("notify", "Delivery").objects.using(schema_editor.connection.alias)
    deliveries.filter(status="capped", created_at__lt=timezone.now() - timedelta(days=1)).update(status="failed")
    unsent = deliveries.filter(status__in=["pending", "capped"], incident__isnull=False)
    unsent.update(ordering_key=Cast("incident_id", CharField()))
    unsent.exclude(title__startswith="HIGH ").exclude(title__startswith="CRITICAL ").update(is_follow_up=True)
    unsent.filter(is_follow_up=True).exclude(incident__status="open").update(status="cancelled")


class Migration(migrations.Migration):
    dependencies = [("notify", "0003_conditions_and_channel_identity")]

    operations = [migrations.RunPython(order_unsent_deliveries, migrations.RunPython.noop)]
