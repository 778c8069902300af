"""The refund use cases. They only write the database: `orders.refunds` sends the due refunds to Stripe."""

import secrets
from decimal import Decimal

from django.db import transaction

from argos_site.audit import record_action
from argos_site.bus.order_events import OrderStep
from argos_site.bus.outbox import emit_messages
from argos_site.core.errors import ConflictError, NotFoundError
from orders.errors import OverRefundError
from orders.lifecycle.peer_messages import build_cancellation_request
from orders.lifecycle.records import OrderRecord, lock_order
from orders.lifecycle.transitions import record_step
from orders.models import Order, Payment, Refund, StockMovement
from orders.payments.stripe_client import to_minor_units
from orders.stock.reservations import release_stock

_STEPS = {
    Refund.Status.DUE: OrderStep.REFUND_DUE,
    Refund.Status.MADE: OrderStep.REFUNDED,
    Refund.Status.FAILED: OrderStep.REFUND_FAILED,
}
_CLOSED_STATUSES = (Order.Status.SHIPPED, Order.Status.CANCELLED)  # the warehouse will send no more units


def get_refundable_amount(record: OrderRecord, payment: Payment) -> Decimal:
    refunds = [item for item in record.refunds if item.payment_id == payment.pk and item.status in Refund.COMMITTED]
    return payment.amount - sum(refund.amount for refund in refunds)


def get_refundable_payment(record: OrderRecord) -> Payment | None:
    """Return the latest charged payment that is not wholly refunded."""
    charged = (payment for payment in reversed(record.payments) if payment.status in Payment.CHARGED)
    return next((payment for payment in charged if get_refundable_amount(record, payment) > 0), None)


def get_manual_refunds(record: OrderRecord) -> list[Refund]:
    """Return the refunds that wait for an operator: those that failed, and those due on the authoriser."""
    stripe_ids = {payment.pk for payment in record.payments if payment.provider == Payment.Provider.STRIPE}
    return [
        refund
        for refund in record.refunds
        if refund.status == (Refund.Status.FAILED if refund.payment_id in stripe_ids else Refund.Status.DUE)
    ]


def can_restock(order: Order) -> bool:
    return order.holds_stock and order.status in _CLOSED_STATUSES


@transaction.atomic
def refund_order(
    *,
    order_id: int,
    performed_by: str,
    amount: Decimal | None = None,
    restock: bool = False,
    idempotency_key: str = "",
    expected_refundable: Decimal | None = None,
) -> OrderRecord:
    """Refund `amount`, or all that remains. `expected_refundable` is the remainder that the caller was shown."""
    record = lock_order(order_id)
    refunds_by_key = {refund.request_key: refund for refund in record.refunds if refund.request_key}
    if earlier := refunds_by_key.get(idempotency_key):
        if amount not in (None, earlier.amount) or restock != earlier.restock:
            raise ConflictError(f"This Idempotency-Key was used for a different refund of order {order_id}.")
        return record
    if (payment := get_refundable_payment(record)) is None:
        raise OverRefundError(f"Order {order_id} has no payment left to refund.")
    refundable = get_refundable_amount(record, payment)
    if expected_refundable not in (None, refundable):
        raise ConflictError(f"The refundable amount changed from {expected_refundable} to {refundable}.")
    amount = refundable if amount is None else amount
    if amount > refundable:
        raise OverRefundError(f"amount {amount} is above the {refundable} {payment.currency} left to refund.")
    if payment.provider == Payment.Provider.STRIPE:
        to_minor_units(amount, payment.currency)  # raises for a fraction of a zero-decimal currency
    if restock and record.order.status not in _CLOSED_STATUSES and not _would_cancel_order(record, payment, amount):
        raise ConflictError(f"Order {order_id} has not shipped, so restock requires a refund of all {refundable}.")
    refund = Refund(
        payment=payment,
        amount=amount,
        reason=f"It was requested by {performed_by}.",
        request_key=idempotency_key,
        restock=restock,
    )
    add_refund(record, refund, performed_by=performed_by)
    new_values = {"refundable": refundable - amount, "amount": amount, "restock": restock}
    record_action("Refunded", record.order, old={"refundable": refundable}, new=new_values)
    if restock and can_restock(record.order):
        release_stock([record], StockMovement.Kind.RESTOCK, performed_by=performed_by)
    return record


def add_refund(record: OrderRecord, refund: Refund, *, performed_by: str) -> None:
    """Save a new refund of a locked order. If it leaves an unshipped order unpaid, request the cancellation."""
    refund.order, refund.key = record.order, secrets.token_hex(16)
    if refund.status in Refund.COMMITTED:
        _request_cancellation_if_whole(record, refund, performed_by=performed_by)
    record.refunds.append(refund)
    set_refund_status(record, refund, Refund.Status(refund.status), performed_by=performed_by)


def add_due_refund(record: OrderRecord, payment: Payment, *, reason: str, performed_by: str) -> None:
    """Refund what remains of `payment`, if anything does."""
    if (amount := get_refundable_amount(record, payment)) > 0:
        add_refund(record, Refund(payment=payment, amount=amount, reason=reason), performed_by=performed_by)


def set_refund_status(record: OrderRecord, refund: Refund, status: Refund.Status, *, performed_by: str) -> None:
    refund.status = status
    refund.save()
    if step := _STEPS.get(status):
        record_step([record], step, performed_by=performed_by, refund=refund)


def should_restock_on_cancellation(record: OrderRecord) -> bool:
    """A cancellation restocks, unless a refund without `restock` requested it."""
    return next((refund.restock for refund in record.refunds if refund.cancels_order), True)


@transaction.atomic
def mark_refunds_made(*, order_id: int, performed_by: str, refund_id: int | None = None) -> OrderRecord:
    """Record that an operator returned the money outside Argos, for `refund_id` or for every manual refund."""
    record = lock_order(order_id)
    if refund_id is not None and all(refund.pk != refund_id for refund in record.refunds):
        raise NotFoundError(f"Order {order_id} has no refund {refund_id}.")
    if not (refunds := [refund for refund in get_manual_refunds(record) if refund_id in (None, refund.pk)]):
        qualifier = "" if refund_id is None else f" with id {refund_id}"
        raise ConflictError(f"No refund of order {order_id}{qualifier} waits for an operator.")
    for refund in refunds:
        if refund.status == Refund.Status.FAILED:
            if refund.amount > get_refundable_amount(record, refund.payment):
                raise OverRefundError(f"Later refunds of order {order_id} replaced the failed one. Dismiss it instead.")
            _request_cancellation_if_whole(record, refund, performed_by=performed_by)
        _record_refund_action("Marked a refund as made", record, refund, Refund.Status.MADE)
        refund.is_manual = True
        set_refund_status(record, refund, Refund.Status.MADE, performed_by=performed_by)
    return record


@transaction.atomic
def dismiss_failed_refunds(*, order_id: int, performed_by: str) -> None:
    record = lock_order(order_id)
    if not (refunds := [refund for refund in record.refunds if refund.status == Refund.Status.FAILED]):
        raise ConflictError(f"Order {order_id} has no failed refund.")
    for refund in refunds:
        _record_refund_action("Dismissed a failed refund", record, refund, Refund.Status.CANCELLED)
        refund.reason += f" It was dismissed by {performed_by}."
        set_refund_status(record, refund, Refund.Status.CANCELLED, performed_by=performed_by)


@transaction.atomic
def restock_order(*, order_id: int, performed_by: str) -> None:
    """Return the units to stock, for a parcel that comes back after its refund."""
    record = lock_order(order_id)
    if not (record.refunds and can_restock(record.order)):
        raise ConflictError(f"Order {order_id} has no refund, waits to be shipped, or is already restocked.")
    record_action("Restocked", record.order, old={"holds_stock": True}, new={"holds_stock": False})
    release_stock([record], StockMovement.Kind.RESTOCK, performed_by=performed_by)


def _record_refund_action(action: str, record: OrderRecord, refund: Refund, status: Refund.Status) -> None:
    new_values = {"refund_status": status, "amount": refund.amount}
    record_action(action, record.order, old={"refund_status": refund.status}, new=new_values)


def _request_cancellation_if_whole(record: OrderRecord, refund: Refund, *, performed_by: str) -> None:
    """Call this before `refund` reduces the refundable amount. The caller saves it."""
    if _would_cancel_order(record, refund.payment, refund.amount):
        refund.cancels_order = True
        emit_messages([build_cancellation_request(record, performed_by=performed_by)])


def _would_cancel_order(record: OrderRecord, payment: Payment, amount: Decimal) -> bool:
    return (
        record.order.status == Order.Status.PLACED
        and payment.status == Payment.Status.APPROVED
        and amount >= get_refundable_amount(record, payment)
    )
