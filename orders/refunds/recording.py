"""Stores what Stripe reports about a payment. Reports can repeat and can be stale."""

from collections.abc import Sequence

from django.db import transaction

from argos_site.bus.order_events import OrderStep
from orders.lifecycle.records import OrderRecord, lock_order
from orders.lifecycle.refunds import add_refund, set_refund_status
from orders.lifecycle.transitions import record_step
from orders.models import Payment, Refund
from orders.refunds.stripe_api import StripeRefund

STRIPE = "Stripe"

# A refund at Stripe only advances through this list. One that succeeded can still fail, when the bank rejects it.
_STATUS_ORDER: list[str] = [Refund.Status.PENDING, Refund.Status.MADE, Refund.Status.FAILED, Refund.Status.CANCELLED]


@transaction.atomic
def record_stripe_refunds(payment: Payment, stripe_refunds: Sequence[StripeRefund]) -> list[Refund]:
    """Update the known refunds and add the others. Return the refunds of `payment` that are still due."""
    record = lock_order(payment.order_id)
    for stripe_refund in reversed(stripe_refunds):
        _record_stripe_refund(record, payment, stripe_refund)
    refunds = [refund for refund in record.refunds if refund.payment_id == payment.pk]
    due_refunds = [refund for refund in refunds if refund.status == Refund.Status.DUE]
    sent_refunds = [refund for refund in refunds if refund.status in (Refund.Status.PENDING, Refund.Status.MADE)]
    is_wholly_refunded = sum(refund.amount for refund in sent_refunds) >= payment.amount
    for refund in due_refunds:
        refund.payment = payment
        if is_wholly_refunded:
            refund.reason += " The payment was wholly refunded at Stripe first."
            set_refund_status(record, refund, Refund.Status.CANCELLED, performed_by=STRIPE)
    return [] if is_wholly_refunded else due_refunds


@transaction.atomic
def record_rejection(refund: Refund, *, error: str) -> None:
    record = lock_order(refund.order_id)
    current = next(item for item in record.refunds if item.pk == refund.pk)
    if current.status == Refund.Status.DUE:
        current.error = error
        set_refund_status(record, current, Refund.Status.FAILED, performed_by=STRIPE)


@transaction.atomic
def record_dispute_status(payment: Payment, status: str) -> None:
    record = lock_order(payment.order_id)
    current = next(item for item in record.payments if item.pk == payment.pk)
    if current.dispute_status != status:
        current.dispute_status = status
        current.save(update_fields=["dispute_status"])
        record_step([record], OrderStep.DISPUTE_UPDATED, performed_by=STRIPE)


def _record_stripe_refund(record: OrderRecord, payment: Payment, stripe_refund: StripeRefund) -> None:
    status, error = stripe_refund.local_status, stripe_refund.failure_reason or ""
    refund = next(
        (item for item in record.refunds if item.reference == stripe_refund.id or item.key == stripe_refund.key), None
    )
    if refund is None:
        refund = Refund(
            payment=payment,
            status=status,
            amount=stripe_refund.amount,
            reason="It was made at Stripe.",
            reference=stripe_refund.id,
            error=error,
            created_at=stripe_refund.created_at,
        )
        add_refund(record, refund, performed_by=STRIPE)
    elif not refund.is_manual and (
        not refund.reference or _STATUS_ORDER.index(status) > _STATUS_ORDER.index(refund.status)
    ):
        refund.reference, refund.error = stripe_refund.id, error
        set_refund_status(record, refund, status, performed_by=STRIPE)
