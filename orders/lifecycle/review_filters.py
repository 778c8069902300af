"""The orders that need manual review, for the dashboard, the admin's filter and `argos doctor`."""

from collections.abc import Callable
from typing import NamedTuple

from django.db.models import QuerySet

from orders.models import Order
from orders.refunds.conditions import get_disputed_payments, get_due_refunds, get_failed_refunds


class ReviewFilter(NamedTuple):
    title: str
    get_orders: Callable[[], QuerySet[Order]]
    fix: str
    is_fault: bool = True


REVIEW_FILTERS = {  # by the value of the order list's `attention` parameter
    "unknown": ReviewFilter(
        "Payment unknown", lambda: Order.objects.filter(status=Order.Status.UNKNOWN), "Settle them"
    ),
    "refund": ReviewFilter(
        "Refund due",
        lambda: Order.objects.filter(pk__in=get_due_refunds().values("order_id")),
        "Refund them, and mark the refunds as made",
        is_fault=False,
    ),
    "refund_failed": ReviewFilter(
        "Refund failed",
        lambda: Order.objects.filter(pk__in=get_failed_refunds().values("order_id")),
        "Refund them another way",
    ),
    "disputed": ReviewFilter(
        "Payment disputed",
        lambda: Order.objects.filter(pk__in=get_disputed_payments().values("order_id")),
        "Respond to the disputes at Stripe",
        is_fault=False,
    ),
}
