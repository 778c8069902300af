"""Whole orders as CSV or JSON Lines, read in batches."""

from collections.abc import Iterator
from itertools import batched

from django.db.models import QuerySet

from argos_site.api.public_order import PublicAddress, PublicLine, PublicOrder, PublicTracking
from argos_site.core.csv_export import iter_csv_lines
from argos_site.core.json import encode_json
from orders.lifecycle.records import load_records
from orders.models import Order, Refund

BATCH_SIZE = 1000
_ORDER_COLUMNS = [
    *("order_id", "status", "created_at", "placed_at", "customer_id", "email", "country", "total", "currency"),
    *("payment_provider", "payment_reference", "payment_key", "refund"),
]
CSV_HEADER = [
    *_ORDER_COLUMNS,
    "refunded_amount",
    *(f"shipping_{name}" for name in PublicAddress.model_fields),
    *PublicTracking.model_fields,
    *(f"line_{name}" for name in PublicLine.model_fields),
]


def export_csv(orders: QuerySet[Order]) -> Iterator[str]:
    """Yield one row for each order line. The order's columns are repeated on each of its rows."""
    return iter_csv_lines(CSV_HEADER, (row for order in _iter_orders(orders) for row in _build_rows(order)))


def export_json_lines(orders: QuerySet[Order]) -> Iterator[str]:
    return (f"{encode_json(order.model_dump()).decode()}\n" for order in _iter_orders(orders))


EXPORT_FORMATS = {"csv": export_csv, "jsonl": export_json_lines}


def _iter_orders(orders: QuerySet[Order]) -> Iterator[PublicOrder]:
    for order_ids in batched(orders.order_by("pk").values_list("pk", flat=True), BATCH_SIZE, strict=False):
        for record in load_records(Order.objects.filter(pk__in_integers=order_ids).order_by("pk")).values():
            yield PublicOrder.from_snapshot(record.build_snapshot())


def _build_rows(order: PublicOrder) -> list[list[object]]:
    cells = [
        *(getattr(order, name) for name in _ORDER_COLUMNS),
        sum(refund.amount for refund in order.refunds if refund.status == Refund.Status.MADE),
        *(getattr(order.shipping_address, name, "") for name in PublicAddress.model_fields),
        *(getattr(order.tracking, name, "") for name in PublicTracking.model_fields),
    ]
    return [[*cells, *line.model_dump().values()] for line in order.lines]
