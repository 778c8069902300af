"""Events for the sentinel's fraud rules: what a buyer did, where a sale event does not show it."""

from collections.abc import Iterable
from itertools import batched
from typing import Any

from django.dispatch import receiver
from django.http import HttpRequest
from django.utils import timezone
from msgspec.structs import replace

from argos_site.api.errors import request_refused
from argos_site.api.requests import get_client_address
from argos_site.bus.events import BuyerActivityRecorded, BuyerActivityType
from argos_site.bus.messages import Message
from argos_site.bus.outbox import build_message, emit
from argos_site.core.errors import ArgosError, InvalidFieldsError
from orders.errors import ImplausibleQuantityError
from orders.lifecycle.records import OrderRecord

MAX_ACTIVITIES_PER_MESSAGE = 500


def build_approved_messages(records: Iterable[OrderRecord]) -> list[Message]:
    activities = (item for record in records for item in _build_activities(record, BuyerActivityType.APPROVED))
    return [
        build_message(replace(first, more=others))
        for first, *others in batched(activities, MAX_ACTIVITIES_PER_MESSAGE, strict=False)
    ]


def build_declined_messages(record: OrderRecord) -> list[Message]:
    return list(map(build_message, _build_activities(record, BuyerActivityType.DECLINED)))


def build_stock_held_messages(record: OrderRecord) -> list[Message]:
    lines = [(line.product_id, line.quantity, line.stock_before or 0) for line in record.lines]
    return list(map(build_message, _build_activities(record, BuyerActivityType.HELD_STOCK, lines)))


@receiver(request_refused, sender=InvalidFieldsError)
@receiver(request_refused, sender=ImplausibleQuantityError)
def emit_impossible_quantity(request: HttpRequest, error: ArgosError, **kwargs: Any) -> None:
    if not isinstance(error, InvalidFieldsError) or "quantity" in error.fields:
        address = get_client_address(request.META).text
        emit(BuyerActivityRecorded(BuyerActivityType.IMPOSSIBLE_QUANTITY, address, time_stamp=timezone.now()))


def _build_activities(
    record: OrderRecord, activity_type: BuyerActivityType, lines: Iterable[tuple[int, int, int]] = ((0, 1, 0),)
) -> list[BuyerActivityRecorded]:
    order, payment = record.order, record.latest_payment
    if payment.stripe_customer:  # a draw started this payment, not a client
        return []
    buyer = order.client_address, str(order.cart_id), payment.card_fingerprint
    return [BuyerActivityRecorded(activity_type, *buyer, *line, time_stamp=payment.created_at) for line in lines]
