"""The order state machine: the only code that changes the status of an order."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone

from argos_site.bus.messages import Message
from argos_site.bus.order_events import OrderStep, OrderUpdated
from argos_site.bus.outbox import build_message, emit_messages
from argos_site.core.errors import ConflictError
from argos_site.core.logs import bind_request_id
from argos_site.db.bulk import insert_rows
from argos_site.db.by_ids import update_rows
from orders.checkout import buyer_activity
from orders.lifecycle import peer_messages
from orders.lifecycle.records import OrderRecord, build_refund_snapshot
from orders.models import Cart, Order, OrderEvent, Refund, StockMovement
from orders.stock.reservations import release_stock

Status, Kind = Order.Status, StockMovement.Kind


class Transition(NamedTuple):
    sources: Collection[Order.Status]
    step: OrderStep | None = None  # what the timeline records and the event announces
    stock_return: StockMovement.Kind | None = None


TRANSITIONS = {  # by target status
    Status.AUTHORISING: Transition(Order.UNPAID),
    Status.UNKNOWN: Transition([Status.AUTHORISING], OrderStep.PAYMENT_UNKNOWN),
    Status.DECLINED: Transition(Order.UNSETTLED, OrderStep.DECLINED, Kind.RELEASE),
    Status.NOT_CHARGED: Transition(Order.UNSETTLED, OrderStep.NOT_CHARGED, Kind.RELEASE),
    Status.PLACED: Transition(Order.UNSETTLED, OrderStep.PLACED),
    Status.SHIPPED: Transition([Status.PLACED], OrderStep.SHIPPED),
    Status.CANCELLED: Transition([*Order.UNSETTLED, Status.PLACED], OrderStep.CANCELLED, Kind.RESTOCK),
}

_EXTRA_MESSAGES: dict[OrderStep, list[Callable[[OrderRecord], list[Message]]]] = {
    OrderStep.PAYMENT_UNKNOWN: [buyer_activity.build_stock_held_messages],
    OrderStep.DECLINED: [buyer_activity.build_declined_messages, buyer_activity.build_stock_held_messages],
    OrderStep.PLACED: [
        lambda record: [peer_messages.build_placed_message(record)],
        peer_messages.build_sale_messages,
    ],
}


def transition_orders(
    records: Sequence[OrderRecord],
    status: Order.Status,
    *,
    performed_by: str,
    occurred_at: datetime | None = None,
    restock: bool = True,
) -> None:
    """Check and store the new status of locked orders, with its effects on their carts and stock, and its events."""
    transition, occurred_at = TRANSITIONS[status], occurred_at or timezone.now()
    for record in records:
        if record.order.status not in transition.sources:
            raise ConflictError(f"{record.order} is {record.order.status}, so it cannot become {status}.")
    if not records:
        return
    values = {"status": status.value, "placed_at": occurred_at} if status == Status.PLACED else {"status": status.value}
    update_rows(Order, [record.order.pk for record in records], **values)
    for record in records:
        vars(record.order).update(values)
    if status in Order.UNPAID:
        update_rows(Cart, [record.order.cart_id for record in records], is_frozen=False, updated_at=timezone.now())
    if transition.stock_return and restock:
        release_stock(records, transition.stock_return, performed_by=performed_by)
    if transition.step:
        record_step(records, transition.step, performed_by=performed_by, occurred_at=occurred_at)


def record_step(
    records: Sequence[OrderRecord],
    step: OrderStep,
    *,
    performed_by: str,
    occurred_at: datetime | None = None,
    refund: Refund | None = None,
) -> None:
    """Add the step to each order's timeline, and emit its events."""
    occurred_at, messages = occurred_at or timezone.now(), []
    insert_rows(
        OrderEvent,
        ["order_id", "cart_id"],
        [(record.order.pk, record.order.cart_id) for record in records],
        shared={"is_local": True, "step": step.value, "occurred_at": occurred_at, "performed_by": performed_by},
    )
    for record in records:
        with bind_request_id(record.request_id):
            event = OrderUpdated(step, occurred_at, performed_by, record.build_snapshot())
            event.refund = build_refund_snapshot(refund) if refund else None
            messages.append(build_message(event, routing_key=f"order.{step}"))
            for build_messages in _EXTRA_MESSAGES.get(step, ()):
                messages += build_messages(record)
    if step == OrderStep.PLACED:
        messages += buyer_activity.build_approved_messages(records)
    emit_messages(messages)
