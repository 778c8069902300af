"""Removes the copies of buyers' personal data that unsent notifications hold."""

from collections.abc import Sequence
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from argos_site.bus.order_events import OrderSnapshot
from argos_site.core.json import encode_json
from argos_site.db.bulk import delete_in_batches
from notify.mail.buyers import MAIL_DESTINATION
from notify.models import ErasedOrder, OrderNotification

NOTIFICATION_RETENTION = timedelta(days=7)
TOMBSTONE_RETENTION = timedelta(days=30)


@transaction.atomic
def erase_orders(orders: Sequence[OrderSnapshot]) -> None:
    """Discard the orders' unsent mails. Their webhooks are still sent, without personal data."""
    if not (order_ids := [order.order_id for order in orders]):
        return
    # An unpaid order gets no tombstone, because its buyer can check out again with new personal data.
    tombstones = [ErasedOrder(order.order_id) for order in orders if order.status not in ("declined", "not_charged")]
    ErasedOrder.objects.bulk_create(tombstones, ignore_conflicts=True)
    unsent = OrderNotification.objects.filter(order_id__in_integers=order_ids).filter_unsent()
    unsent.filter(destination=MAIL_DESTINATION).discard_unsent()
    for notification in unsent.select_for_update().order_by("pk"):
        notification.event_body = encode_json(notification.decode_event().omit_personal_data())
        notification.save(update_fields=["event_body"])


def delete_expired_notifications() -> None:
    now = timezone.now()
    delete_in_batches(OrderNotification.objects.filter(created_at__lt=now - NOTIFICATION_RETENTION))
    delete_in_batches(ErasedOrder.objects.filter(erased_at__lt=now - TOMBSTONE_RETENTION))
