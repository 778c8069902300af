"""Erases buyers' personal data, on request and after ARGOS_BUYER_DAYS. Other apps follow the `erased` update."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import batched
from typing import NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from msgspec.structs import replace

from argos_site.audit import record_action
from argos_site.bus import topology
from argos_site.bus.messages import Message
from argos_site.bus.operations.redaction import redact_messages
from argos_site.bus.order_events import OrderStep, OrderUpdated, ParcelShipped, Tracking
from argos_site.core.errors import InvalidFieldsError
from argos_site.core.json import encode_json
from orders.checkout.buyers import parse_buyer
from orders.drops.draws.erasure import erase_closed_entries
from orders.drops.purchases import erase_identities
from orders.lifecycle.queries import filter_orders
from orders.lifecycle.records import lock_orders
from orders.lifecycle.transitions import record_step
from orders.models import DrawEntry, Order

BATCH_SIZE = 500
_ERASED_VALUES = {"email": "", "shipping_address": None, "tracking": None, "client_address": ""}
_HAS_BUYER_DATA = ~Q(email="") | Q(shipping_address__isnull=False) | Q(tracking__isnull=False)


class ErasureResult(NamedTuple):
    erased_order_ids: list[int]
    open_order_ids: list[int]  # not erased, because their payment or shipment still needs the data
    erased_entry_ids: list[int]
    open_entry_ids: list[int]  # not erased, because their draw is not over

    def describe(self) -> str:
        summary = f"Orders erased: {len(self.erased_order_ids)}."
        if self.open_order_ids:
            summary += f" Orders {self.open_order_ids} are open, and were not erased. Repeat this once they are closed."
        if self.erased_entry_ids:
            summary += f" Draw entries erased: {len(self.erased_entry_ids)}."
        if self.open_entry_ids:
            summary += f" Draw entries {self.open_entry_ids} are open, and were not erased. Repeat this after the draw."
        return summary


def erase_buyer(*, email: str, performed_by: str) -> ErasureResult:
    if not (email := parse_buyer(email=email).email):
        raise InvalidFieldsError({"email": "it must not be empty"})
    order_ids = list(filter_orders(email=email).values_list("pk", flat=True))
    return erase_orders(order_ids=order_ids, performed_by=performed_by, entry_emails=[email])


def erase_orders(*, order_ids: Sequence[int], performed_by: str, entry_emails: Iterable[str] = ()) -> ErasureResult:
    """Also erase the draw entries that have one of `entry_emails`."""
    result, closed_statuses = ErasureResult([], [], [], []), _get_closed_statuses()
    for email in entry_emails:
        entries = DrawEntry.objects.filter(email__upper_exact=email)
        with transaction.atomic():
            if entry_ids := erase_closed_entries(entries):
                record_action("Erased personal data", DrawEntry, new={"entry_ids": entry_ids})
        result.erased_entry_ids.extend(entry_ids)
        result.open_entry_ids.extend(entries.values_list("pk", flat=True))
    for batch in batched(sorted(order_ids), BATCH_SIZE, strict=False):
        with transaction.atomic():
            records = lock_orders(batch)
            closed = {pk: record for pk, record in records.items() if record.order.status in closed_statuses}
            Order.objects.filter(pk__in_integers=closed).update(**_ERASED_VALUES)
            erase_identities(closed.values())
            for record in closed.values():
                vars(record.order).update(_ERASED_VALUES)
                record_action("Erased personal data", record.order)
            record_step(list(closed.values()), OrderStep.ERASED, performed_by=performed_by)
        result.erased_order_ids.extend(closed)
        result.open_order_ids.extend(pk for pk in records if pk not in closed)
    return result


def erase_expired_buyer_data() -> None:
    cutoff = timezone.now() - timedelta(days=settings.ARGOS_BUYER_DAYS)
    expired = Order.objects.filter(_HAS_BUYER_DATA, created_at__lt=cutoff, status__in=_get_closed_statuses())
    erase_orders(order_ids=list(expired.values_list("pk", flat=True)), performed_by="retention")
    erase_closed_entries(DrawEntry.objects.filter(created_at__lt=cutoff))


def redact_stored_messages(erasures: Sequence[OrderUpdated]) -> None:
    erased_at = {erasure.order.order_id: erasure.occurred_at for erasure in erasures}
    redact_messages([OrderUpdated, ParcelShipped], partial(_redact_message, erased_at))


def _get_closed_statuses() -> list[Order.Status]:
    statuses = [*Order.UNPAID, Order.Status.SHIPPED, Order.Status.CANCELLED]
    if topology.FULFILMENT.name in settings.ARGOS_SKIP_QUEUES:  # the peer's warehouse never reports a shipment
        statuses.append(Order.Status.PLACED)
    return statuses


def _redact_message(erased_at: Mapping[int, datetime], message: Message) -> Message:
    try:
        if message.exchange == OrderUpdated.exchange:
            update = OrderUpdated.decode(message.body)
            # A later update of an unpaid order has the data of a new checkout.
            if (cutoff := erased_at.get(update.order.order_id)) and update.occurred_at <= cutoff:
                return replace(message, body=encode_json(update.omit_personal_data()))
        elif message.routing_key == ParcelShipped.routing_key:
            parcel = ParcelShipped.decode(message.body)
            if parcel.order_id in erased_at:
                return replace(message, body=encode_json(replace(parcel, tracking=Tracking())))
    except ValueError:
        pass  # a malformed dead letter, which Argos did not emit
    return message
