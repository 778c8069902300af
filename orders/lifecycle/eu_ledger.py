"""The ledger of sales to EU countries."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from django.db.models import Case, Count, F, OuterRef, QuerySet, Subquery, Sum, When

from argos_site.bus.events import OrderChanged, OrderEventType, get_order_event_type, is_local_order
from argos_site.bus.messages import Received
from argos_site.core.csv_export import iter_csv_lines
from orders.lifecycle.history import get_occurred_at
from orders.models import EuSale, Order, Payment, Refund

_COLUMNS_BY_STEP = {
    OrderEventType.PLACED: ["country", "total", "currency", "sold_at"],
    OrderEventType.CANCELLED: ["is_cancelled"],
}


class CountrySales(NamedTuple):
    country: str
    currency: str
    orders: int
    total: Decimal  # net of `deducted_refunds`
    deducted_refunds: Decimal


def record_eu_sales(batch: Sequence[Received[OrderChanged]]) -> None:
    """Each step writes its own columns of the order's one row, so the steps may arrive in any order."""
    orders = Order.objects.in_bulk([received.event.order_id for received in batch if is_local_order(received.message)])
    for step, update_fields in _COLUMNS_BY_STEP.items():
        sales = [_build_sale(item, step, orders) for item in batch if get_order_event_type(item.message) == step]
        EuSale.objects.bulk_create(
            {(sale.order_id, sale.cart_id, sale.is_local): sale for sale in sales}.values(),
            update_conflicts=True,
            unique_fields=["order_id", "cart_id", "is_local"],
            update_fields=update_fields,
        )


def get_orders_without_country() -> QuerySet[Order]:
    """Return the paid orders that may be EU sales. Their messages have the region `world`, so no `EuSale` has them."""
    orders = Order.objects.filter(country="", status__in=[Order.Status.PLACED, Order.Status.SHIPPED])
    return orders.annotate(sold_at=F("placed_at"), refunded_amount=_build_refund_sum("pk"))


def annotate_refunded_amount(sales: QuerySet[EuSale]) -> QuerySet[EuSale]:
    """`is_local` is required, because another shop's `order_id` can equal that of a local order."""
    return sales.annotate(refunded_amount=Case(When(is_local=True, then=_build_refund_sum("order_id"))))


def get_sales_by_country(
    sales: QuerySet[EuSale], orders_without_country: QuerySet[Order] | None = None
) -> list[CountrySales]:
    """Exclude cancelled orders, and deduct each made refund in the period of its sale."""
    totals = _sum_by_country(annotate_refunded_amount(sales.filter(is_cancelled=False)), "order_id")
    return totals if orders_without_country is None else totals + _sum_by_country(orders_without_country, "pk")


def _sum_by_country(rows: QuerySet[Any], order_id_field: str) -> list[CountrySales]:
    # Only refunded orders run the subquery. Run for every row, its cost would trigger PostgreSQL's JIT compilation.
    groups = rows.order_by("country", "currency").values_list("country", "currency")
    refunded_groups = groups.filter(**{f"{order_id_field}__in": Refund.objects.values("order_id")})
    refund_rows = refunded_groups.annotate(refunded=Sum("refunded_amount", default=0))
    refunds = {(country, currency): amount for country, currency, amount in refund_rows}
    totals = []
    for country, currency, order_count, charged in groups.annotate(count=Count("pk"), charged=Sum("total", default=0)):
        refunded = refunds.get((country, currency), Decimal(0))
        net_total = round(charged - refunded, 2)
        totals.append(CountrySales(country or "unknown", currency, order_count, net_total, round(refunded, 2)))
    return totals


def export_sales_by_country(
    sales: QuerySet[EuSale], orders_without_country: QuerySet[Order] | None = None
) -> Iterator[str]:
    return iter_csv_lines(CountrySales._fields, get_sales_by_country(sales, orders_without_country))


def _build_refund_sum(order_id_field: str) -> Subquery:
    """An `approved_late` payment is not part of the order's total, so its refund is not deducted."""
    refunds = Refund.objects.filter(
        order_id=OuterRef(order_id_field), status=Refund.Status.MADE, payment__status=Payment.Status.APPROVED
    )
    return Subquery(refunds.order_by().values("order_id").annotate(sum=Sum("amount")).values("sum"))


def _build_sale(received: Received[OrderChanged], step: OrderEventType, orders: dict[int, Order]) -> EuSale:
    event = received.event
    sale = EuSale(order_id=event.order_id, cart_id=event.shopping_cart_id, is_local=is_local_order(received.message))
    if step == OrderEventType.CANCELLED:
        sale.is_cancelled = True
    elif sale.is_local and (order := orders.get(event.order_id)):
        sale.country, sale.total, sale.currency, sale.sold_at = (
            order.country,
            order.total,
            order.currency,
            order.placed_at,
        )
    else:
        sale.sold_at = get_occurred_at(received.message)
    return sale
