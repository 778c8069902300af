"""The event that carries a whole order of ours. The documented order and sale messages are projections for peers."""

from datetime import datetime
from decimal import Decimal
from enum import StrEnum

import msgspec
from msgspec.structs import replace

from argos_site.bus.events import Event


class OrderStep(StrEnum):
    PAYMENT_UNKNOWN = "payment_unknown"
    DECLINED = "declined"
    NOT_CHARGED = "not_charged"
    RESERVATION_EXPIRED = "reservation_expired"
    PLACED = "placed"
    SHIPPED = "shipped"
    CANCELLED = "cancelled"
    REFUND_DUE = "refund_due"
    REFUNDED = "refunded"
    REFUND_FAILED = "refund_failed"
    DISPUTE_UPDATED = "dispute_updated"
    # The buyer's personal data was erased, on request or by retention. Each consumer erases its copies for this
    # order, and must not store them again if an earlier update is delivered afterwards. A later update can have new
    # personal data only if the order was unpaid, and its buyer checked out again.
    ERASED = "erased"


class ShippingAddress(msgspec.Struct, gc=False, kw_only=True):
    name: str
    line1: str
    line2: str = ""
    city: str
    region: str = ""
    postal_code: str = ""
    country: str

    def __repr__(self) -> str:
        return f"<ShippingAddress in {self.country}>"  # personal data stays out of logs


class Tracking(msgspec.Struct, gc=False):
    carrier: str = ""
    tracking_number: str = ""
    tracking_url: str = ""


class LineSnapshot(msgspec.Struct, gc=False):
    product_id: int
    name: str
    price: Decimal
    quantity: int
    sku: str = ""


class PaymentSnapshot(msgspec.Struct, gc=False):
    key: str
    status: str
    amount: Decimal
    card_last_four: str
    provider: str = "authorizer"
    reference: str = ""
    dispute_status: str = ""


class RefundSnapshot(msgspec.Struct, gc=False):
    id: int
    status: str
    amount: Decimal


class OrderSnapshot(msgspec.Struct, gc=False):
    order_id: int
    customer_id: int
    status: str
    total: Decimal
    currency: str
    country: str
    created_at: datetime
    placed_at: datetime | None
    lines: list[LineSnapshot]
    payments: list[PaymentSnapshot]
    refunds: list[RefundSnapshot]
    email: str = ""
    shipping_address: ShippingAddress | None = None
    tracking: Tracking | None = None
    holds_stock: bool = True

    def __repr__(self) -> str:
        return f"<OrderSnapshot {self.order_id}>"  # personal data stays out of logs


class OrderUpdated(Event, rename=None):
    """Its routing key is `order.<step>`. `order` is the state after that step."""

    exchange = "argos.orders.exchange"

    step: OrderStep
    occurred_at: datetime
    performed_by: str
    order: OrderSnapshot
    refund: RefundSnapshot | None = None  # the subject of a `refund_due`, `refunded` or `refund_failed` step

    def omit_personal_data(self) -> OrderUpdated:
        """Return a copy without the buyer's e-mail address, shipping address and tracking."""
        return replace(self, order=replace(self.order, email="", shipping_address=None, tracking=None))


class EntryStep(StrEnum):
    NOT_DRAWN = "not_drawn"
    PAYMENT_FAILED = "payment_failed"
    ERASED = "erased"


class EntryUpdated(Event, rename=None):
    """An entry in a draw ended without a paid order, or was erased. Its routing key is `entry.<step>`."""

    exchange = "argos.draws.exchange"

    step: EntryStep
    entry_id: int
    drop_name: str = ""
    email: str = ""

    def __repr__(self) -> str:
        return f"<EntryUpdated {self.entry_id}>"  # personal data stays out of logs


class ParcelShipped(Event, rename=None):
    """The warehouse shipped a local order with `tracking`, which the documented message cannot carry."""

    exchange = "argos.exchange"
    routing_key = "warehouse.parcel.shipped"

    order_id: int
    occurred_at: datetime
    performed_by: str
    tracking: Tracking
