from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from argos_site.core.addresses import NO_ADDRESS
from argos_site.db.bulk import delete_in_batches, update_in_batches
from argos_site.runtime.scheduler import periodic
from notify.alerts import incidents
from notify.channels import deliveries
from notify.models import Alert, Delivery, Incident, Silence
from notify.order_notifications.failures import report_failing_destinations
from notify.order_notifications.retention import delete_expired_notifications

periodic(seconds=5)(incidents.process_open_incidents)
periodic(seconds=5)(deliveries.release_capped_deliveries)
periodic(seconds=60)(deliveries.retire_removed_channels)
periodic(seconds=settings.ARGOS_DIGEST_MINUTES * 60)(incidents.send_digest)
periodic(seconds=15)(report_failing_destinations)
periodic(seconds=3600)(delete_expired_notifications)


@periodic(seconds=3600)
def apply_retention() -> None:
    cutoff = timezone.now() - timedelta(days=settings.ARGOS_ALERT_DAYS)
    delete_in_batches(Alert.objects.filter(archived_at__lt=cutoff))
    delete_in_batches(Incident.objects.filter(resolved_at__lt=cutoff))

    cutoff = timezone.now() - timedelta(days=settings.ARGOS_ADDRESS_DAYS)
    alerts_with_address = Alert.objects.filter(archived_at__lt=cutoff).exclude(source_ip__in=["", NO_ADDRESS.text])
    update_in_batches(alerts_with_address, source_ip="", detail="")  # the detail repeats the address
    delete_in_batches(Delivery.objects.filter(created_at__lt=cutoff))
    delete_in_batches(Silence.objects.filter(expires_at__lt=cutoff))
