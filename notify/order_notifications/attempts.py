"""Claims a destination's notifications, and records the outcome of each attempt."""

import logging
from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from notify.models import OrderNotification
from notify.retries import SENT, DeliveryError, claim_batch

logger = logging.getLogger("notify")

BATCH_SIZE = 100


def claim_notifications(destination: str) -> list[OrderNotification]:
    return claim_batch(OrderNotification.objects.filter(destination=destination), limit=BATCH_SIZE)


def record_successes(notifications: Sequence[OrderNotification]) -> None:
    rows = OrderNotification.objects.filter(pk__in=[notification.pk for notification in notifications])
    rows.update(status=SENT, sent_at=timezone.now(), error="", event_body=b"")


def record_failures(failures: Sequence[tuple[OrderNotification, DeliveryError]]) -> None:
    if not failures:
        return
    with transaction.atomic():
        for notification, error in failures:
            notification.record_failure(error)
    logger.warning("%d order notifications to %s failed: %s", len(failures), notification.destination, error)
