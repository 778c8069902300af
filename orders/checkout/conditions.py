"""Reports the payments that wait for an operator, for as long as any does."""

from orders.lifecycle.conditions import report_waiting_rows
from orders.models import Order, Payment


def report_unknown_payments() -> None:
    report_waiting_rows(
        Payment.objects.filter(order__status=Order.Status.UNKNOWN, status=Payment.Status.UNKNOWN),
        alert_type="Payment Outcome Unknown",
        title="Orders that may or may not be paid, and will not be charged again",
        describe_latest=_describe_payment,
    )


def _describe_payment(payment: Payment) -> str:
    if payment.provider == Payment.Provider.STRIPE:
        return f"order {payment.order_id}. Stripe has not reported its outcome. It settles as soon as Stripe responds."
    return f"order {payment.order_id}. Look up key {payment.key} at the authoriser, then settle the order."
