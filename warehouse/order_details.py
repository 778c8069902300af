"""The addresses and SKUs of local orders, which arrive in `OrderUpdated` independently of their shipments."""

from collections.abc import Sequence

from django.db.models import Case, OuterRef, QuerySet, Subquery, When

from argos_site.bus.order_events import OrderSnapshot, OrderStep, OrderUpdated
from argos_site.core.json import encode_json
from argos_site.db.bulk import insert_rows
from warehouse.models import OrderDetails, Shipment


def apply_updates(updates: Sequence[OrderUpdated]) -> None:
    """An erasure leaves a row without an address, so that a delayed `placed` update cannot store it again."""
    placed = [update.order for update in updates if update.step == OrderStep.PLACED]
    # An unpaid order has no details here, and may still be placed with a new address.
    erased = [update.order for update in updates if update.step == OrderStep.ERASED and update.order.placed_at]
    _insert_details(placed, on_conflict="DO NOTHING")
    _insert_details(erased, on_conflict="DO UPDATE SET shipping_address = NULL")
    erased_ids = [order.order_id for order in erased]
    Shipment.objects.filter(is_local_order=True, order_id__in_integers=erased_ids).update(tracking=None)


def get_shipments() -> QuerySet[Shipment]:
    """Return shipments annotated with `shipping_address` and `skus`, which are None where there are no details."""
    details = OrderDetails.objects.filter(pk=OuterRef("order_id"))
    return Shipment.objects.annotate(
        **{
            name: Case(When(is_local_order=True, then=Subquery(details.values(name))))
            for name in ("shipping_address", "skus")
        }
    )


def _insert_details(orders: Sequence[OrderSnapshot], *, on_conflict: str) -> None:
    # Sorted by order_id, so that concurrent transactions cannot deadlock.
    rows = [
        (
            order_id,
            encode_json(order.shipping_address).decode() if order.shipping_address else None,
            encode_json({line.product_id: line.sku for line in order.lines}).decode(),
        )
        for order_id, order in sorted({order.order_id: order for order in orders}.items())
    ]
    insert_rows(OrderDetails, ["order_id", "shipping_address", "skus"], rows, on_conflict=f"(order_id) {on_conflict}")
