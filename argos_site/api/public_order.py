"""The public JSON form of a whole order. The order API, `export_orders` and order webhooks all send it."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from argos_site.api.fields import Money
from argos_site.bus.order_events import OrderSnapshot


class _Schema(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class PublicAddress(_Schema):
    name: str
    line1: str
    line2: str
    city: str
    region: str
    postal_code: str
    country: str


class PublicTracking(_Schema):
    carrier: str
    tracking_number: str
    tracking_url: str


class PublicLine(_Schema):
    product_id: int
    sku: str
    name: str
    price: Money
    quantity: int


class PublicRefund(_Schema):
    id: int
    status: str
    amount: Money


class PublicOrder(_Schema):
    """A whole order. `email`, `shipping_address` and `tracking` are null if they were never given, or were erased."""

    order_id: int
    status: str
    customer_id: int
    email: str | None = Field(repr=False)
    shipping_address: PublicAddress | None = Field(repr=False)
    country: str
    lines: list[PublicLine]
    total: Money
    currency: str
    payment_provider: str
    payment_reference: str = Field(description="The id of Stripe's PaymentIntent. Empty with the authoriser.")
    payment_key: str
    dispute_status: str = Field(description="The status of Stripe's Dispute. Empty if there is none.")
    card_last_four: str
    refund: str = Field(description="`none`, `due` while any refund is outstanding, or `made`.")
    refunds: list[PublicRefund]
    tracking: PublicTracking | None
    holds_stock: bool
    created_at: datetime
    placed_at: datetime | None

    @classmethod
    def from_snapshot(cls, order: OrderSnapshot) -> Self:
        """Convert `order`. Serialise the result with `encode_json(result.model_dump())`, which keeps amounts exact."""
        payment, refund_statuses = order.payments[-1], {refund.status for refund in order.refunds} - {"cancelled"}
        derived_fields = {
            "email": order.email or None,
            "payment_provider": payment.provider,
            "payment_reference": payment.reference,
            "payment_key": payment.key,
            "dispute_status": payment.dispute_status,
            "card_last_four": payment.card_last_four,
            "refund": "none" if not refund_statuses else "made" if refund_statuses == {"made"} else "due",
        }
        copied_fields = {name: getattr(order, name) for name in cls.model_fields if name not in derived_fields}
        return cls.model_validate(copied_fields | derived_fields)
