from decimal import Decimal
from typing import Annotated

from django.http import HttpRequest
from ninja import Header, Router
from pydantic import BaseModel, Field, StrictBool, WithJsonSchema

from argos_site.api.auth import admin_key, get_caller_name
from argos_site.api.fields import NO_NUL, PathId
from argos_site.api.public_order import PublicOrder
from orders.lifecycle import refunds

router = Router(tags=["orders"], auth=admin_key)

RefundAmount = Annotated[
    Decimal, Field(gt=0, lt=10**12, decimal_places=2), WithJsonSchema({"type": "number", "minimum": 0.01})
]


class RefundIn(BaseModel):
    amount: RefundAmount | None = Field(None, description="By default, all that is left to refund.")
    restock: StrictBool = Field(False, description="Return all the order's units to stock.")


class RefundHeaders(BaseModel):
    idempotency_key: Annotated[str, NO_NUL] = Field(
        "", alias="Idempotency-Key", max_length=255, description="A repeat with the same one refunds nothing more."
    )


@router.post("/orders/orders/{order_id}/refund", response=PublicOrder)
def refund_order(request: HttpRequest, order_id: PathId, body: RefundIn, headers: Header[RefundHeaders]) -> PublicOrder:
    """The new refund is `due` in the response. Argos sends the refund of a Stripe payment in the background."""
    record = refunds.refund_order(
        order_id=order_id,
        amount=body.amount,
        restock=body.restock,
        idempotency_key=headers.idempotency_key,
        performed_by=get_caller_name(request),
    )
    return PublicOrder.from_snapshot(record.build_snapshot())


@router.post("/orders/orders/{order_id}/refunds/{refund_id}/mark-made", response=PublicOrder)
def mark_refund_made(request: HttpRequest, order_id: PathId, refund_id: PathId) -> PublicOrder:
    """Record that you returned the money outside Argos. The refund must be due on the authoriser, or have failed."""
    record = refunds.mark_refunds_made(order_id=order_id, refund_id=refund_id, performed_by=get_caller_name(request))
    return PublicOrder.from_snapshot(record.build_snapshot())
