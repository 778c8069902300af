"""The registry of exchanges, queues and bindings. Both backends, the checks and the docs read it."""

from dataclasses import dataclass
from functools import lru_cache

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from msgspec.structs import replace

from argos_site.bus import events
from argos_site.bus.messages import Message
from argos_site.bus.order_events import EntryUpdated, OrderUpdated, ParcelShipped

MAIN_BROKER = "main"


@dataclass(frozen=True)
class Exchange:
    name: str
    type: str = "topic"
    durable: bool = True
    needs_subscriber: bool = True  # a message that no queue accepts is stored as unroutable
    broker: str = MAIN_BROKER


@dataclass(frozen=True)
class Binding:
    exchange: Exchange
    pattern: str
    enabling_settings: tuple[str, ...] = ()  # if any are named, the binding exists only while one of them is set

    @property
    def is_enabled(self) -> bool:
        return not self.enabling_settings or any(getattr(settings, name) for name in self.enabling_settings)

    def matches(self, exchange: str, routing_key: str) -> bool:
        return exchange == self.exchange.name and topic_matches(self.pattern, routing_key) and self.is_enabled


@dataclass(frozen=True)
class Queue[E: events.Event]:
    name: str
    event: type[E]
    bindings: tuple[Binding, ...]
    purpose: str

    @property
    def dead_letter_queue_name(self) -> str:
        return f"{self.name}.dlq"

    @property
    def broker(self) -> str:
        return self.bindings[0].exchange.broker

    def decode(self, message: Message) -> E:
        """Decode the body of `message`. Raises ValueError if it is invalid."""
        return self.event.decode(message.body)

    def prepare_replay(self, message: Message) -> Message:
        return replace(message, attempts=0, reason="")


exchanges: dict[str, Exchange] = {}
queues: dict[str, Queue[events.Event]] = {}


def add_exchange(exchange: Exchange) -> Exchange:
    return exchanges.setdefault(exchange.name, exchange)


def add_queue[E: events.Event](name: str, event: type[E], exchange: Exchange, *patterns: str, purpose: str) -> Queue[E]:
    queue = Queue(name, event, tuple(Binding(exchange, pattern) for pattern in patterns), purpose)
    register_queue(queue)
    return queue


def register_queue(queue: Queue[events.Event]) -> None:
    """Add `queue` to the topology. Registering an equal queue again has no effect."""
    if queues.setdefault(queue.name, queue) != queue:
        raise ImproperlyConfigured(f"A different queue named {queue.name!r} already exists. Choose another name.")


SHOP = add_exchange(Exchange("shop.exchange"))
ALERT = add_exchange(Exchange("alert.exchange"))
ORDER = add_exchange(Exchange("order.exchange"))
INTERNAL = add_exchange(Exchange("argos.exchange"))
ORDER_UPDATES = add_exchange(Exchange(OrderUpdated.exchange, needs_subscriber=False))
ENTRY_UPDATES = add_exchange(Exchange(EntryUpdated.exchange, needs_subscriber=False))
BROADCAST = add_exchange(Exchange("argos.broadcast", "fanout", needs_subscriber=False))

SALES = add_queue("argos.sales.queue", events.ProductSold, SHOP, "shop.event.sold", purpose="sentinel: evaluates sales")
PRODUCTS = add_queue(
    "argos.products.mgmt.queue",
    events.ProductChanged,
    SHOP,
    "shop.event.product.#",
    purpose="warehouse: copies the catalogue",
)
ALERTS = add_queue(
    "argos.alert.queue", events.AlertRaised, ALERT, "argos.alert.#", purpose="notify: archives and pages"
)
FULFILMENT = add_queue(
    "order_queue", events.OrderChanged, ORDER, "order.*.placed", purpose="warehouse: creates shipments"
)
AUDIT = add_queue(
    "argos.orders.audit.queue", events.OrderChanged, ORDER, "order.*.*", purpose="orders: records order history"
)
EU_ORDERS = add_queue(
    "argos.orders.eu.queue", events.OrderChanged, ORDER, "order.eu.*", purpose="orders: EU sales ledger"
)
CANCELLATIONS = add_queue(
    "argos.warehouse.cancellations.queue",
    events.CancellationRequested,
    INTERNAL,
    events.CancellationRequested.routing_key,
    purpose="warehouse: cancels refunded orders",
)
ORDER_DETAILS = add_queue(
    "argos.warehouse.details.queue",
    OrderUpdated,
    ORDER_UPDATES,
    "order.placed",
    "order.erased",
    purpose="warehouse: stores addresses and SKUs",
)
TRACKING = add_queue(
    "argos.orders.tracking.queue",
    ParcelShipped,
    INTERNAL,
    ParcelShipped.routing_key,
    purpose="orders: records tracking",
)
ERASURES = add_queue(
    "argos.orders.erasure.queue", OrderUpdated, ORDER_UPDATES, "order.erased", purpose="orders: redacts stored messages"
)
CARD_BLOCKS = add_queue(
    "argos.orders.card_blocks.queue",
    events.CardBlockRequested,
    INTERNAL,
    events.CardBlockRequested.routing_key,
    purpose="orders: blocks cards",
)
ENTRY_RESULTS = add_queue(
    "argos.notify.entries.queue", EntryUpdated, ENTRY_UPDATES, "entry.*", purpose="notify: mails the results of draws"
)
ENTRY_ERASURES = add_queue(
    "argos.orders.entries.queue", EntryUpdated, ENTRY_UPDATES, "entry.erased", purpose="orders: redacts stored messages"
)
BUYER_ACTIVITY = add_queue(
    "argos.sentinel.conduct.queue",
    events.BuyerActivityRecorded,
    INTERNAL,
    events.BuyerActivityRecorded.routing_key,
    purpose="sentinel: evaluates declines and reservations",
)


def get_destination_queues(exchange: str, routing_key: str) -> list[str]:
    """Return the names of the queues that receive a message with this route."""
    if not exchange:
        return [routing_key] if routing_key in queues else []
    return [
        queue.name
        for queue in queues.values()
        if any(binding.matches(exchange, routing_key) for binding in queue.bindings)
    ]


def needs_subscriber(exchange: str) -> bool:
    return exchange not in exchanges or exchanges[exchange].needs_subscriber


@lru_cache(maxsize=1024)
def topic_matches(pattern: str, routing_key: str) -> bool:
    """As RabbitMQ matches: `*` is one word, `#` is any number, and the empty key has no words."""
    words = routing_key.split(".") if routing_key else []
    consumed = {0}  # the possible numbers of words matched so far
    for part in pattern.split(".") if pattern else []:
        if part == "#":
            consumed = set(range(min(consumed, default=len(words) + 1), len(words) + 1))
        else:
            consumed = {count + 1 for count in consumed if count < len(words) and part in ("*", words[count])}
    return len(words) in consumed
