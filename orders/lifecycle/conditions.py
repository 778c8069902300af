"""Reports payments or refunds as a condition, for as long as any of them waits for an operator."""

from collections.abc import Callable

from django.db.models import QuerySet
from django.urls import reverse

from argos_site.bus.alerts import end_condition, report_condition
from orders.models import Payment, Refund


def report_waiting_rows[M: (Payment, Refund)](
    rows: QuerySet[M], *, alert_type: str, title: str, describe_latest: Callable[[M], str]
) -> None:
    """Report the count of `rows` with a link to the latest one's order, or end the condition if there is none."""
    if (latest := rows.last()) is None:
        end_condition(type=alert_type)
        return
    count, link = rows.count(), reverse("admin:orders_order_change", args=[latest.order_id])
    detail = f"{title}: {count}. The latest is {describe_latest(latest)}"
    report_condition(type=alert_type, detail=detail, link=link, item_count=count)
