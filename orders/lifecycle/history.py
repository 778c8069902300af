"""Consumes the documented order messages: shipments and cancellations of local orders, and other shops' steps."""

from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
from django.utils import timezone

from argos_site.bus.events import Header, OrderChanged, OrderEventType, get_order_event_type, is_local_order
from argos_site.bus.messages import Message, Received
from argos_site.bus.order_events import ParcelShipped
from orders.lifecycle.records import lock_orders
from orders.lifecycle.refunds import add_due_refund, should_restock_on_cancellation
from orders.lifecycle.transitions import transition_orders
from orders.models import Order, OrderEvent
from orders.stock.ledger import lock_products

_FINAL_STATUSES = {
    OrderEventType.SHIPPED.value: Order.Status.SHIPPED,
    OrderEventType.CANCELLED.value: Order.Status.CANCELLED,
}


def apply_order_messages(batch: Sequence[Received[OrderChanged]]) -> None:
    timeline_steps, final_messages = [], {}
    for received in batch:
        event, message = received.event, received.message
        step, is_local = get_order_event_type(message), is_local_order(message)
        if message.get_integer_header(Header.HAS_TRACKING):
            continue  # `apply_shipped_parcels` closes the order, so that its `shipped` update has the tracking
        if is_local and step in _FINAL_STATUSES:
            final_messages[event.order_id] = message
        elif not (is_local and step == OrderEventType.PLACED):  # checkout has recorded that one
            timeline_steps.append(
                OrderEvent(
                    order_id=event.order_id,
                    cart_id=event.shopping_cart_id,
                    is_local=is_local,
                    step=step,
                    occurred_at=get_occurred_at(message),
                    performed_by=message.get_text_header(Header.BY),
                )
            )
    OrderEvent.objects.bulk_create(timeline_steps)
    if final_messages:
        _close_orders(final_messages)


def apply_shipped_parcels(parcels: Sequence[ParcelShipped]) -> None:
    records = lock_orders(parcel.order_id for parcel in parcels)
    for parcel in parcels:
        if (record := records.get(parcel.order_id)) and record.order.status == Order.Status.PLACED:
            record.order.tracking = msgspec.to_builtins(parcel.tracking)
            record.order.save(update_fields=["tracking"])
            transition_orders(
                [record], Order.Status.SHIPPED, performed_by=parcel.performed_by, occurred_at=parcel.occurred_at
            )


def get_occurred_at(message: Message) -> datetime:
    milliseconds = message.get_integer_header(Header.AT)
    return datetime.fromtimestamp(milliseconds / 1000, UTC) if milliseconds else timezone.now()


def _close_orders(messages: dict[int, Message]) -> None:
    statuses = {order_id: _FINAL_STATUSES[get_order_event_type(message)] for order_id, message in messages.items()}
    records = [record for record in lock_orders(messages).values() if record.order.status == Order.Status.PLACED]
    cancelled = [record for record in records if statuses[record.order.pk] == Order.Status.CANCELLED]
    lock_products(key for record in cancelled for key in record.quantities)  # all at once, to keep the lock order
    for record in records:
        message = messages[record.order.pk]
        performed_by = message.get_text_header(Header.BY)
        transition_orders(
            [record],
            statuses[record.order.pk],
            performed_by=performed_by,
            occurred_at=get_occurred_at(message),
            restock=should_restock_on_cancellation(record),
        )
        if record.order.status == Order.Status.CANCELLED:
            add_due_refund(record, record.latest_payment, reason="The order was cancelled.", performed_by=performed_by)
