from django.conf import settings

from argos_site.bus import topology
from argos_site.bus.actors import actor
from argos_site.bus.events import CancellationRequested, Header, OrderChanged, ProductChange, ProductChanged
from argos_site.bus.messages import Received
from argos_site.bus.order_events import OrderUpdated
from warehouse import cancellations, catalogue, fulfilment, order_details


@actor(topology.PRODUCTS)
def copy_catalogue(batch: list[Received[ProductChanged]]) -> None:
    catalogue.apply_updates(
        [
            catalogue.ProductUpdate(
                received.event.product,
                is_deleted=received.message.routing_key == ProductChange.DELETED,
                version=received.message.get_integer_header(Header.VERSION) or None,
                tracks_stock=not received.message.get_integer_header(Header.UNTRACKED),
            )
            for received in batch
        ]
    )


@actor(topology.FULFILMENT, threads=settings.ARGOS_WAREHOUSE_THREADS, prefetch=settings.ARGOS_WAREHOUSE_PREFETCH)
def receive_orders(batch: list[Received[OrderChanged]]) -> None:
    fulfilment.receive_orders(batch)


@actor(topology.CANCELLATIONS, alone=True)  # one order per transaction keeps the lock order of the product totals
def cancel_refunded_orders(batch: list[Received[CancellationRequested]]) -> None:
    for request in batch:
        cancellations.cancel_refunded_order(request)


@actor(topology.ORDER_DETAILS)
def store_order_details(batch: list[Received[OrderUpdated]]) -> None:
    order_details.apply_updates([received.event for received in batch])
