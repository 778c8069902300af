"""Reports the refunds and disputes that wait for an operator, for as long as any does."""

from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from orders.lifecycle.conditions import report_waiting_rows
from orders.models import Payment, Refund

OVERDUE_AFTER = timedelta(minutes=15)
UNANSWERED_DISPUTE_STATUSES = ("needs_response", "warning_needs_response", "appeal_needs_response")


def get_due_refunds() -> QuerySet[Refund]:
    """Exclude the refunds that Argos sends to Stripe itself, unless they are overdue."""
    is_automatic = Q(payment__provider=Payment.Provider.STRIPE, created_at__gt=timezone.now() - OVERDUE_AFTER)
    return Refund.objects.filter(status=Refund.Status.DUE).exclude(is_automatic)


def get_failed_refunds() -> QuerySet[Refund]:
    return Refund.objects.filter(status=Refund.Status.FAILED)


def get_disputed_payments() -> QuerySet[Payment]:
    disputed = Payment.objects.exclude(dispute_status="")  # matches the partial index
    return disputed.filter(dispute_status__in=UNANSWERED_DISPUTE_STATUSES)


def report_due_refunds() -> None:
    report_waiting_rows(
        get_due_refunds(), alert_type="Refund Due", title="Refunds that are due", describe_latest=_describe_refund
    )


def report_failed_refunds() -> None:
    report_waiting_rows(
        get_failed_refunds(),
        alert_type="Refund Failed",
        title="Refunds that failed at Stripe",
        describe_latest=_describe_refund,
    )


def report_disputes() -> None:
    report_waiting_rows(
        get_disputed_payments(),
        alert_type="Payment Disputed",
        title="Disputes that need a response",
        describe_latest=lambda payment: f"on order {payment.order_id} ({payment.reference}).",
    )


def _describe_refund(refund: Refund) -> str:
    return (
        f"{refund.amount} {refund.payment.currency} on order {refund.order_id}. {refund.reason} {refund.error}".strip()
    )
