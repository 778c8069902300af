"""Stores one row per order update and destination. Rendering and the network are left to the senders."""

from collections.abc import Sequence

from django.conf import settings
from django.utils import timezone

from argos_site.bus.messages import Received
from argos_site.bus.order_events import EntryStep, EntryUpdated, OrderStep, OrderUpdated
from argos_site.core.json import encode_json
from argos_site.db.bulk import insert_rows
from notify.mail.buyers import MAIL_DESTINATION, is_mail_due
from notify.models import ErasedOrder, OrderNotification
from notify.order_notifications.retention import erase_orders
from notify.retries import PENDING
from notify.webhooks.endpoints import get_endpoints
from notify.webhooks.sending import is_webhook_due

type _Row = tuple[str, str, int | None, str, str, bytes]


def ingest_order_updates(batch: Sequence[Received[OrderUpdated]]) -> None:
    erase_orders([received.event.order for received in batch if received.event.step == OrderStep.ERASED])
    tombstones = ErasedOrder.objects.filter(pk__in_integers=[received.event.order.order_id for received in batch])
    erased_ids, endpoint_names = set(tombstones.values_list("pk", flat=True)), list(get_endpoints())
    rows: list[_Row] = []
    for received in batch:
        order_id = received.event.order.order_id
        event = received.event.omit_personal_data() if order_id in erased_ids else received.event
        destinations = [MAIL_DESTINATION] if is_mail_due(event) else []
        destinations += endpoint_names if is_webhook_due(event) else []
        values = (received.key.hex(), order_id, str(order_id), event.step.value, encode_json(event))
        rows += [(destination, *values) for destination in destinations]
    _insert_notifications(rows)


def ingest_entry_updates(batch: Sequence[Received[EntryUpdated]]) -> None:
    rows: list[_Row] = []
    erased_keys = []
    for received in batch:
        event, ordering_key = received.event, f"entry {received.event.entry_id}"
        if event.step == EntryStep.ERASED:
            erased_keys.append(ordering_key)
        elif settings.EMAIL_URL and event.email:
            rows.append(
                (MAIL_DESTINATION, received.key.hex(), None, ordering_key, event.step.value, encode_json(event))
            )
    _insert_notifications(rows)
    OrderNotification.objects.filter(ordering_key__in=erased_keys).discard_unsent()


def _insert_notifications(rows: Sequence[_Row]) -> None:
    now = timezone.now()
    insert_rows(
        OrderNotification,
        ["destination", "event_id", "order_id", "ordering_key", "step", "event_body"],
        rows,
        shared={"status": PENDING, "attempt_count": 0, "error": "", "created_at": now, "due_at": now},
        on_conflict="DO NOTHING",
    )
