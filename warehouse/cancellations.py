"""Cancels the shipments of wholly refunded orders."""

from django.conf import settings

from argos_site.bus import topology
from argos_site.bus.alerts import raise_alert
from argos_site.bus.events import CancellationRequested, Header, OrderChanged, Severity
from argos_site.bus.messages import Received
from argos_site.core.errors import ConflictError
from warehouse import fulfilment
from warehouse.models import Shipment


def cancel_refunded_order(request: Received[CancellationRequested]) -> None:
    order_id = request.event.order_id
    if topology.FULFILMENT.name in settings.ARGOS_SKIP_QUEUES:
        _raise_not_cancelled_alert(order_id, cause=f"another service consumes {topology.FULFILMENT.name}")
        return
    placed_order = Received[OrderChanged](request.event, request.message, request.key)
    fulfilment.receive_orders([placed_order])  # has no effect if the placed order arrived first
    shipment = Shipment.objects.get(order_id=order_id, is_local_order=True)
    try:
        fulfilment.cancel_order(shipment_id=shipment.pk, performed_by=request.message.get_text_header(Header.BY))
    except ConflictError:
        _raise_not_cancelled_alert(order_id, cause="it had already shipped")


def _raise_not_cancelled_alert(order_id: int, *, cause: str) -> None:
    raise_alert(
        type="Refunded Order Not Cancelled",
        severity=Severity.HIGH,
        detail=f"Order {order_id} was wholly refunded, but was not cancelled or restocked, because {cause}.",
        link=f"/admin/orders/order/{order_id}/change/",
    )
