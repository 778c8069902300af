from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from argos_site.bus.models import DeliveryAttempt, HandledMessage, PendingBatch
from argos_site.bus.operations.broker_handover import handover_loop
from argos_site.bus.operations.monitor import check_bus_health
from argos_site.bus.operations.peer_conflicts import check_argument_conflicts, check_time_offsets
from argos_site.bus.operations.slow_batches import slow_batch_monitor
from argos_site.bus.resending import resend_loop
from argos_site.db.bulk import delete_in_batches
from argos_site.runtime.scheduler import background_services, periodic

periodic(seconds=5)(check_bus_health)
background_services.append(lambda: resend_loop)
background_services.append(lambda: handover_loop)
background_services.append(lambda: slow_batch_monitor)
periodic(seconds=20)(check_argument_conflicts)
periodic(seconds=60)(check_time_offsets)


@periodic(seconds=60)
def delete_expired_message_records() -> None:
    # A pending message whose record had expired would be resent, and handled twice.
    oldest_pending_at = PendingBatch.objects.order_by("pk").values_list("created_at", flat=True).first()
    cutoff = (oldest_pending_at or timezone.now()) - timedelta(hours=settings.ARGOS_DUPLICATE_HOURS)
    delete_in_batches(HandledMessage.objects.filter(handled_at__lt=cutoff))
    delete_in_batches(DeliveryAttempt.objects.filter(first_attempted_at__lt=cutoff))
