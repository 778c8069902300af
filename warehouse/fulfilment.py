"""Receives orders and closes their shipments. Only the warehouse marks an order as shipped or cancelled."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from argos_site.audit import record_action
from argos_site.bus.events import (
    Header,
    OrderChanged,
    OrderEventType,
    OrderItem,
    build_order_routing_key,
    is_local_order,
)
from argos_site.bus.messages import Message, Received
from argos_site.bus.order_events import ParcelShipped, Tracking
from argos_site.bus.outbox import emit
from argos_site.core.errors import ConflictError, NotFoundError
from argos_site.core.json import encode_json
from argos_site.db.bulk import insert_rows
from warehouse.models import CatalogueItem, ProductTotal, Shipment
from warehouse.order_details import get_shipments


def receive_orders(batch: Sequence[Received[OrderChanged]]) -> None:
    """Create a shipment for each new order.

    The inbox has already deduplicated external orders. A local order is also deduplicated here, by `order_id`.
    """
    external_orders, local_orders = [], {}
    for received in batch:
        if is_local_order(received.message):
            local_orders[received.event.order_id] = received
        else:
            external_orders.append(received)
    _insert_shipments(external_orders, is_local_order=False)
    inserted_ids = _insert_shipments(
        list(local_orders.values()), is_local_order=True, on_conflict="DO NOTHING", returning="order_id"
    )
    new_orders = external_orders + [local_orders[order_id] for (order_id,) in inserted_ids]
    _add_to_totals((item for received in new_orders for item in received.event.items), ordered=1, to_pick=1)


def ship_order(*, shipment_id: int, performed_by: str, tracking: Tracking | None = None) -> Shipment:
    return _close_shipment(shipment_id, OrderEventType.SHIPPED, performed_by, tracking)


def cancel_order(*, shipment_id: int, performed_by: str) -> Shipment:
    return _close_shipment(shipment_id, OrderEventType.CANCELLED, performed_by)


def get_pick_list() -> QuerySet[ProductTotal]:
    """Return the quantity to pick for each product. `name` is None for a product that is not in the catalogue."""
    name = CatalogueItem.objects.filter(pk=OuterRef("pk")).values("name")
    return ProductTotal.objects.filter(to_pick__gt=0).annotate(name=Subquery(name)).order_by("pk")


def get_items(shipment: Shipment) -> list[OrderItem]:
    return msgspec.convert(shipment.items, list[OrderItem])


@transaction.atomic
def _close_shipment(
    shipment_id: int, event_type: OrderEventType, performed_by: str, tracking: Tracking | None = None
) -> Shipment:
    shipment = get_shipments().select_for_update().filter(pk=shipment_id).first()
    if shipment is None:
        raise NotFoundError(f"Shipment {shipment_id} does not exist.")
    if shipment.status == event_type:
        if tracking and shipment.tracking != msgspec.to_builtins(tracking):
            raise ConflictError(f"{shipment} is already shipped, with different tracking.")
        return shipment
    if shipment.status != Shipment.Status.WAITING:
        raise ConflictError(f"{shipment} is already {shipment.status}.")
    if event_type == OrderEventType.SHIPPED and shipment.is_address_pending:
        raise ConflictError(f"{shipment} cannot be shipped until the warehouse has received its shipping address.")
    now, items = timezone.now(), get_items(shipment)
    shipment.status, shipment.closed_at, shipment.closed_by = event_type.value, now, performed_by
    shipment.tracking = msgspec.to_builtins(tracking)
    shipment.save()
    record_action(
        event_type.capitalize(), shipment, old={"status": Shipment.Status.WAITING}, new={"status": event_type}
    )
    if tracking and shipment.is_local_order:
        emit(ParcelShipped(shipment.order_id, now, performed_by, tracking))
    _add_to_totals(items, ordered=-1 if event_type == OrderEventType.CANCELLED else 0, to_pick=-1)
    emit(
        OrderChanged(shipment.order_id, shipment.cart_id, items),
        routing_key=build_order_routing_key(shipment.region, event_type),
        headers={
            Header.ORDER_IS_OURS: int(shipment.is_local_order),
            Header.AT: int(now.timestamp() * 1000),
            Header.BY: performed_by,
            Header.HAS_TRACKING: int(bool(tracking and shipment.is_local_order)),
        },
    )
    return shipment


def _insert_shipments(
    batch: Sequence[Received[OrderChanged]], *, is_local_order: bool, on_conflict: str = "", returning: str = ""
) -> Iterator[tuple[int]]:
    return insert_rows(
        Shipment,
        ["order_id", "cart_id", "region", "items", "has_address"],
        [
            (
                received.event.order_id,
                received.event.shopping_cart_id,
                _get_region(received.message),
                encode_json(received.event.items).decode(),
                is_local_order and bool(received.message.get_integer_header(Header.HAS_ADDRESS)),
            )
            for received in batch
        ],
        shared={"is_local_order": is_local_order, "status": Shipment.Status.WAITING, "received_at": timezone.now()},
        on_conflict=on_conflict,
        returning=returning,
    )


def _get_region(message: Message) -> str:
    return (
        "eu" if message.routing_key.startswith("order.eu.") or message.headers.get(Header.REGION) == "eu" else "world"
    )


def _add_to_totals(items: Iterable[OrderItem], *, ordered: int, to_pick: int) -> None:
    quantities: Counter[int] = Counter()
    for item in items:
        quantities[item.product_id] += item.quantity
    # Sorted by product_id, so that concurrent transactions lock the rows in the same order and cannot deadlock.
    insert_rows(
        ProductTotal,
        ["product_id", "ordered", "to_pick"],
        [(product_id, quantity * ordered, quantity * to_pick) for product_id, quantity in sorted(quantities.items())],
        on_conflict="(product_id) DO UPDATE SET ordered = warehouse_producttotal.ordered + excluded.ordered,"
        " to_pick = warehouse_producttotal.to_pick + excluded.to_pick",
    )
