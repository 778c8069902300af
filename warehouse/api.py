from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Router, Schema
from ninja.pagination import paginate
from pydantic import BaseModel

from argos_site.api.auth import KeyAuth, get_caller_name
from argos_site.api.fields import PathId
from argos_site.api.public_order import PublicAddress, PublicTracking
from argos_site.models import ApiKey
from warehouse import fulfilment
from warehouse.models import ProductTotal, Shipment
from warehouse.order_details import get_shipments
from warehouse.tracking import parse_tracking

router = Router(tags=["warehouse"], auth=KeyAuth(ApiKey.Scope.WAREHOUSE), by_alias=True)
read_key = KeyAuth(ApiKey.Scope.READ, ApiKey.Scope.WAREHOUSE)


class SummaryOut(Schema):
    orders: int
    quantities: dict[str, int]


class PickOut(Schema):
    product_id: int
    name: str | None
    to_pick: int


class ItemOut(Schema):
    product_id: int = Field(serialization_alias="productId")
    quantity: int
    sku: str | None


class TrackingIn(BaseModel):
    carrier: str | None = None
    tracking_number: str | None = None
    tracking_url: str | None = Field(None, description="An http or https URL.")


class ShipmentOut(Schema):
    id: int
    order_id: int
    is_local_order: bool = Field(serialization_alias="is_ours")
    status: str
    items: list[ItemOut]
    shipping_address: PublicAddress | None
    is_address_pending: bool = Field(description="The order has an address that has not arrived. Shipping answers 409.")
    tracking: PublicTracking | None
    received_at: datetime

    @staticmethod
    def resolve_items(shipment: Shipment) -> list[ItemOut]:
        return [
            ItemOut(product_id=item.product_id, quantity=item.quantity, sku=shipment.get_sku(item.product_id))
            for item in fulfilment.get_items(shipment)
        ]


@router.get("/warehouse/summary", response=SummaryOut)
def get_summary(request: HttpRequest) -> SummaryOut:
    """Return the number of received orders and their quantities by product, excluding cancelled orders."""
    totals = ProductTotal.objects.filter(ordered__gt=0).values_list("product_id", "ordered")
    return SummaryOut(
        orders=Shipment.objects.exclude(status=Shipment.Status.CANCELLED).count(),
        quantities={str(product_id): units for product_id, units in totals},
    )


@router.get("/warehouse/pick-list", response=list[PickOut])
@paginate
def get_pick_list(request: HttpRequest) -> QuerySet[ProductTotal]:
    return fulfilment.get_pick_list()


@router.get("/warehouse/shipments", auth=read_key, response=list[ShipmentOut])
@paginate
def list_shipments(
    request: HttpRequest, status: Shipment.Status | None = None, order_id: PathId | None = None
) -> QuerySet[Shipment]:
    """List shipments, oldest first. Each has its own `id`, because `order_id` is not unique across shops."""
    filters = {"status": status, "order_id": order_id}
    return (
        get_shipments().filter(**{name: value for name, value in filters.items() if value is not None}).order_by("pk")
    )


@router.post("/warehouse/shipments/{shipment_id}/ship", response=ShipmentOut)
def ship_order(request: HttpRequest, shipment_id: PathId, body: TrackingIn | None = None) -> Shipment:
    """The body is optional. A repeated call has no effect, and answers 409 if its tracking differs."""
    tracking = parse_tracking(**body.model_dump(exclude_none=True)) if body else None
    return fulfilment.ship_order(shipment_id=shipment_id, tracking=tracking, performed_by=get_caller_name(request))


@router.post("/warehouse/shipments/{shipment_id}/cancel", response=ShipmentOut)
def cancel_order(request: HttpRequest, shipment_id: PathId) -> Shipment:
    """Cancel the shipment. If the order was placed in this shop, release its stock and refund what is left."""
    return fulfilment.cancel_order(shipment_id=shipment_id, performed_by=get_caller_name(request))
