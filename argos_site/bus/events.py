"""Event schemas and their field names on the wire.

The Java services discard a message with an unknown field, so the documented events have exactly the documented
fields. Additional data is sent in headers. Unknown fields from peers are ignored.
"""

from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, ClassVar, Self

import msgspec
from django.conf import settings
from msgspec import Meta, field

from argos_site.bus.messages import Message
from argos_site.core.ids import generate_id
from argos_site.core.limits import MAX_ID, MAX_INTEGER, PRICE_LIMIT

type Id = Annotated[int, Meta(ge=0, le=MAX_ID)]
type Quantity = Annotated[int, Meta(ge=1, le=MAX_INTEGER)]


def to_wire_time(timestamp: datetime) -> datetime:
    """Convert to naive time in ARGOS_EVENT_TIME_ZONE: the Java services reject a UTC offset."""
    return timestamp.astimezone(settings.ARGOS_EVENT_TIME_ZONE).replace(tzinfo=None)


class Event(msgspec.Struct, rename="camel", gc=False):
    exchange: ClassVar[str]
    routing_key: ClassVar[str]

    @classmethod
    def decode(cls, body: bytes) -> Self:
        return msgspec.json.decode(body, type=cls)

    def get_identity(self, message: Message) -> bytes:
        """Return the value that identifies duplicates: the message id, or else the body, which includes a timestamp."""
        return message.id.encode() if message.id else message.body

    def get_legacy_identity(self, message: Message) -> bytes | None:
        """Return the identity under which an earlier release may have recorded this message, if it differs."""
        return None


class TimedEvent(Event, kw_only=True):
    time_stamp: datetime

    def __post_init__(self) -> None:
        if not 1970 < self.time_stamp.year < 9000:
            raise ValueError(f"timeStamp is in the year {self.time_stamp.year}")

    @property
    def occurred_at(self) -> datetime:
        if self.time_stamp.tzinfo:
            return self.time_stamp.astimezone(UTC)
        return datetime.combine(self.time_stamp, self.time_stamp.time(), settings.ARGOS_EVENT_TIME_ZONE)


class ProductSold(TimedEvent):
    exchange = "shop.exchange"
    routing_key = "shop.event.sold"

    product_id: Id = field(name="productID")
    quantity: Quantity
    ip_address: str


class ProductDetails(msgspec.Struct, gc=False):
    id: Id = field(name="productID")
    name: Annotated[str, Meta(pattern=r"^[^\x00]*$")] = field(name="productName")
    price: Decimal = field(name="productPrice")
    stock: Annotated[int, Meta(ge=-MAX_INTEGER, le=MAX_INTEGER)] = field(name="productStock")

    def __post_init__(self) -> None:
        if not (self.price.is_finite() and self.price.copy_abs() < PRICE_LIMIT):
            raise ValueError("productPrice is out of range")


class ProductChange(StrEnum):
    CREATED = "shop.event.product.created"
    UPDATED = "shop.event.product.updated"
    DELETED = "shop.event.product.deleted"


class ProductChanged(Event):
    """A product was created, updated or deleted. The routing key is a `ProductChange`."""

    exchange = "shop.exchange"

    product: ProductDetails = field(name="response")

    @classmethod
    def decode(cls, body: bytes) -> Self:
        fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
        # The Java service documents the wrapper, and sends the product without it.
        return cls(msgspec.json.decode(fields.get("response", body), type=ProductDetails))

    def get_identity(self, message: Message) -> bytes:
        """Never deduplicate by body: a price that changes and changes back produces identical bodies."""
        return (message.id or generate_id()).encode()


class Severity(StrEnum):
    LOW = "LOW"
    MEDIUM = "MEDIUM"
    HIGH = "HIGH"
    CRITICAL = "CRITICAL"

    @property
    def level(self) -> int:
        """The rank for comparisons, from 0 for LOW. The database stores it, so the members' order must not change."""
        return list(Severity).index(self)


class AlertRaised(TimedEvent):
    exchange = "alert.exchange"

    type: str
    source_ip: str | None
    severity: str  # not a `Severity`, because a peer may send another value


class OrderItem(msgspec.Struct, rename="camel", gc=False):
    product_id: Id
    quantity: Quantity


class OrderEventType(StrEnum):
    PLACED = "placed"
    SHIPPED = "shipped"
    CANCELLED = "cancelled"


class OrderChanged(Event):
    """An order changed state. The routing key is `order.<region>.<event type>`."""

    exchange = "order.exchange"

    order_id: Id
    shopping_cart_id: Id
    items: list[OrderItem]

    def get_identity(self, message: Message) -> bytes:
        if is_local_message(message):
            return super().get_identity(message)
        # The items are included, because a peer reuses its ids after its counter is reset.
        items = sorted((item.product_id, item.quantity) for item in self.items)
        return f"{get_order_event_type(message)} {self.order_id} {self.shopping_cart_id} {items}".encode()

    def get_legacy_identity(self, message: Message) -> bytes | None:
        if is_local_message(message):
            return None
        return f"{get_order_event_type(message)} {self.order_id} {self.shopping_cart_id}".encode()


class CancellationRequested(OrderChanged):
    """Asks the warehouse not to ship a local order. It has the items, because it can overtake the placed order."""

    exchange = "argos.exchange"
    routing_key = "orders.cancellation.requested"


def build_order_routing_key(region: str, event_type: OrderEventType) -> str:
    return f"order.{region}.{event_type}"


def get_order_event_type(message: Message) -> str:
    """Return the routing key's last word, or PLACED for a message sent through the default exchange."""
    return message.routing_key.rpartition(".")[2].replace("\0", "") if message.exchange else OrderEventType.PLACED


class BuyerActivityType(StrEnum):
    APPROVED = "approved"
    DECLINED = "declined"
    HELD_STOCK = "held_stock"  # stock was reserved for a payment that failed
    IMPOSSIBLE_QUANTITY = "impossible_quantity"


class BuyerActivityRecorded(TimedEvent, omit_defaults=True):
    """Buyer activity that the sentinel's rules need and `ProductSold` does not include."""

    exchange = "argos.exchange"
    routing_key = "orders.buyer.acted"

    activity_type: BuyerActivityType = field(name="conduct")
    ip_address: str
    cart: str = ""
    card: str = ""  # the card's fingerprint
    product_id: Id = 0
    quantity: Quantity = 1
    stock_before: Id = 0
    more: list[BuyerActivityRecorded] = []  # activities of the same batch, since a message each would slow a sale


class CardBlockRequested(TimedEvent):
    """A sentinel rule asks checkout to refuse a card for `seconds` after `time_stamp`."""

    exchange = "argos.exchange"
    routing_key = "sentinel.card.block_requested"

    fingerprint: str
    seconds: Quantity
    reason: str


class CacheInvalidated(Event):
    exchange = "argos.broadcast"
    routing_key = ""

    name: str


class Header(StrEnum):
    """The headers that Argos adds to its own events."""

    EMITTED_AT = "argos-emitted-at"  # in Unix milliseconds; set on every message that Argos emits
    REQUEST_ID = "argos-request-id"  # of the HTTP request that caused it
    RESENT = "argos-resent"  # 1 on the copy of a message that the broker appears to have lost
    VERSION = "argos-version"  # of a product, rising with each edit
    PREVIOUS = "argos-previous"  # of an updated product: its ProductDetails before, as JSON
    STOCK_BEFORE = "argos-stock-before"  # of a sale; 0 if the product is untracked
    UNTRACKED = "argos-untracked"  # 1 on a product whose stock is not tracked, so that its 0 does not mean sold out
    CART = "argos-cart"
    CARD = "argos-card"  # the card's fingerprint
    DETAIL = "argos-detail"  # of an alert: what happened, and what Argos did
    LINK = "argos-link"  # of an alert: the admin page to look at
    SUBJECT = "argos-subject"  # of an alert: what is affected, such as a queue
    REGION = "argos-region"  # of an order
    AT = "argos-at"  # of an order event, in Unix milliseconds
    BY = "argos-by"  # who performed that order event
    HAS_ADDRESS = "argos-has-address"  # 1 on a placed order whose `OrderUpdated` carries a shipping address
    HAS_TRACKING = "argos-has-tracking"  # 1 on a shipped order for which a `ParcelShipped` is also emitted
    ORDER_IS_OURS = "argos-order-is-ours"  # 1 for a local order, 0 for another shop's order


def is_local_message(message: Message) -> bool:
    return Header.EMITTED_AT in message.headers


def is_local_order(message: Message) -> bool:
    """The local warehouse also reports on other shops' orders, so a local message is not always about a local order."""
    return bool(message.get_integer_header(Header.ORDER_IS_OURS))
