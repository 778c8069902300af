from typing import Annotated

from django.http import HttpRequest
from ninja import Query, Router
from pydantic import BaseModel, Field, StrictBool

from argos_site.api.auth import KeyAuth, admin_key, get_caller_name
from argos_site.api.fields import PathId, Text, UtcDatetime
from argos_site.api.pagination import Page, PageQuery, get_page
from argos_site.api.public_order import PublicOrder
from argos_site.models import ApiKey
from orders.checkout.settlement import resolve_payment_manually
from orders.lifecycle import erasure
from orders.lifecycle.queries import filter_orders, get_order
from orders.lifecycle.records import load_records
from orders.models import Order

router = Router(tags=["orders"], auth=admin_key)
read_key = KeyAuth(ApiKey.Scope.READ)


class OrderQuery(PageQuery):
    status: Order.Status | None = None
    since: UtcDatetime | None = Field(None, description="Created at or after this time.")
    until: UtcDatetime | None = Field(None, description="Created before this time.")
    email: Text | None = Field(None, description="Compared without regard to case.")
    customer_id: PathId | None = None
    product_id: PathId | None = None
    country: Annotated[str, Field(pattern="^[A-Za-z]{2}$")] | None = None
    payment_reference: Text | None = None


class ErasureIn(BaseModel):
    email: Text


class ErasureOut(BaseModel):
    erased_order_ids: list[int]
    open_order_ids: list[int] = Field(description="Not erased. Repeat the call once they are shipped or cancelled.")
    erased_entry_ids: list[int]
    open_entry_ids: list[int] = Field(description="Not erased. Repeat the call once their draw is over.")


class SettlementIn(BaseModel):
    was_charged: StrictBool


@router.get("/orders/orders", auth=read_key, response=Page[PublicOrder])
def list_orders(request: HttpRequest, query: Query[OrderQuery]) -> dict[str, object]:
    """Newest first. `status=unknown` lists the payments that wait for an operator."""
    orders = filter_orders(**query.model_dump(exclude={"limit", "offset"}))
    page, count = get_page(orders.order_by("-pk"), query)
    items = [PublicOrder.from_snapshot(record.build_snapshot()) for record in load_records(page).values()]
    return {"items": items, "count": count}


@router.get("/orders/orders/{order_id}", auth=read_key, response=PublicOrder)
def read_order(request: HttpRequest, order_id: PathId) -> PublicOrder:
    return PublicOrder.from_snapshot(get_order(order_id).build_snapshot())


@router.post("/orders/orders/{order_id}/settle", response=PublicOrder)
def settle_order(request: HttpRequest, order_id: PathId, body: SettlementIn) -> PublicOrder:
    """Say what the authoriser's own records show for a payment whose outcome is unknown."""
    record = resolve_payment_manually(
        order_id=order_id, was_charged=body.was_charged, performed_by=get_caller_name(request)
    )
    return PublicOrder.from_snapshot(record.build_snapshot())


@router.post("/orders/buyers/erase", response=ErasureOut)
def erase_buyer(request: HttpRequest, body: ErasureIn) -> dict[str, list[int]]:
    """Erase the personal data of every closed order with this e-mail address. It cannot be undone."""
    return erasure.erase_buyer(email=body.email, performed_by=get_caller_name(request))._asdict()
