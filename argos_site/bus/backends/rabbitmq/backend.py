import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

from msgspec.structs import replace
from pika import Connection
from pika.adapters.thread_safe_connection import Channel

from argos_site.bus import topology
from argos_site.bus.actors import QueueActor, run_workers
from argos_site.bus.backends.rabbitmq import properties
from argos_site.bus.backends.rabbitmq.connection import (
    build_connection_parameters,
    connect,
    disconnect,
    translate_broker_errors,
)
from argos_site.bus.backends.rabbitmq.declarations import Declarer
from argos_site.bus.backends.rabbitmq.publisher import NACK_REASON, Publication, Publisher
from argos_site.bus.backends.rabbitmq.subscription import RabbitSubscription
from argos_site.bus.base import BusUnavailableError, EventBus, MessageSelector, QueueStats
from argos_site.bus.delivery import MAX_MESSAGE_BYTES
from argos_site.bus.events import Event
from argos_site.bus.message_store import PAGE_SIZE
from argos_site.bus.messages import Message
from argos_site.core.environment.urls import parse_url_list
from argos_site.runtime.loops import Loop

REDECLARE_INTERVAL_SECONDS = 20


class RabbitBus(EventBus):
    """Connects when first used, and again after any failure."""

    stores_dead_letters = False

    def __init__(self, url: str, broker: str = topology.MAIN_BROKER) -> None:
        self.url = url
        self.broker = broker
        self._publisher_lock = threading.Lock()
        self._publisher: Publisher | None = None
        self._control_lock = threading.Lock()
        self._control: Connection | None = None  # Never publishes, so a disk alarm does not block it.
        self._stats_lock = threading.Lock()
        self._stats_channel: Channel | None = None
        self._broadcast_channel: Channel | None = None
        self._redeclare_at = 0.0

    @cached_property
    def _frame_max(self) -> int:
        return min(build_connection_parameters(url, "publisher").frame_max for url in parse_url_list(self.url))

    def publish(self, messages: Sequence[Message]) -> list[Message]:
        publications = [
            Publication(
                message.exchange,
                message.routing_key,
                message.body,
                properties.build_properties(message),
                mandatory=topology.needs_subscriber(message.exchange),
                failure_reason=_get_validation_error(message, self._frame_max),
            )
            for message in messages
        ]
        with self._acquire_publisher() as publisher:
            publisher.publish([item for item in publications if not item.failure_reason])
            if any(item.failure_reason == NACK_REASON for item in publications):
                self._close_publisher()  # a channel that found a quorum queue without a leader can nack indefinitely
        return [
            replace(message, reason=item.failure_reason, failed_at=time.time())
            for message, item in zip(messages, publications, strict=True)
            if item.failure_reason
        ]

    def send(self, queue_name: str, messages: Sequence[Message], *, delay: int = 0) -> None:
        with self._acquire_publisher() as publisher:
            if delay:
                queue_name = self._publisher_declarer.declare_retry_queue(queue_name, delay)
            publications = [
                Publication("", queue_name, m.body, properties.build_failure_properties(m, self._frame_max))
                for m in messages
            ]
            publisher.publish(publications)
            if failure_reason := next((item.failure_reason for item in publications if item.failure_reason), None):
                raise BusUnavailableError(f"Cannot put a message on {queue_name}: {failure_reason}")

    @contextmanager
    def run_consumers(self, actors: Sequence[QueueActor], *, on_broadcast: Callable[[], None]) -> Iterator[None]:
        def subscribe(actor: QueueActor) -> RabbitSubscription:
            republish = partial(self.send, actor.queue.name)
            return RabbitSubscription(
                self.url, actor.queue, prefetch=actor.prefetch, threads=actor.threads, republish=republish
            )

        maintenance = Loop("Topology maintenance", partial(self._maintain_topology, on_broadcast), interval=1)
        with run_workers(self, actors, subscribe), maintenance:
            yield

    def get_queue_stats(self, queues: Sequence[topology.Queue[Event]]) -> dict[str, QueueStats]:
        with self._stats_lock, translate_broker_errors():
            # The channel is reused, because closing one takes pika 50 ms.
            if self._stats_channel is None or not self._stats_channel.is_open:
                self._stats_channel = self._get_control_connection().channel()
            return {queue.name: self._read_queue_stats(self._stats_channel, queue) for queue in queues}

    def count_delayed_messages(self, queue_name: str, delay: int) -> int:
        with self._acquire_publisher() as publisher:
            name = self._publisher_declarer.declare_retry_queue(queue_name, delay)
            return count_messages(publisher.channel, name)

    def scan_dead_letters(
        self, queue: topology.Queue[Event], selector: MessageSelector, *, limit: int | None = None
    ) -> None:
        with translate_broker_errors(), close_on_exit(self._get_control_connection().channel()) as channel:
            # Closing the channel requeues the unacknowledged messages in order.
            remaining_count = count_messages(channel, queue.dead_letter_queue_name)
            remaining_count = remaining_count if limit is None else min(remaining_count, limit)
            while page := _fetch_messages(channel, queue.dead_letter_queue_name, min(remaining_count, PAGE_SIZE)):
                remaining_count -= len(page)
                for message in selector(page):
                    channel.basic_ack(message.tag)

    def close(self) -> None:
        with self._publisher_lock:
            self._close_publisher()
        with self._control_lock:
            if self._control:
                disconnect(self._control)
                self._control = None

    def _read_queue_stats(self, channel: Channel, queue: topology.Queue[Event]) -> QueueStats:
        live = channel.queue_declare(queue.name, passive=True).method
        dead_count = 0 if self.stores_dead_letters else count_messages(channel, queue.dead_letter_queue_name)
        return QueueStats(live.message_count or 0, dead_count, live.consumer_count or 0)

    def _get_control_connection(self) -> Connection:
        with self._control_lock:
            if self._control is None or not self._control.is_open:
                self._control = connect(self.url, "control")
                try:
                    self._declare_topology(Declarer(self._control))
                except BaseException:
                    disconnect(self._control)
                    raise
            return self._control

    def _declare_topology(self, declarer: Declarer) -> None:
        declarer.declare_topology(self.broker)
        if not self.stores_dead_letters:
            declarer.declare_dead_letter_queues(self.broker)

    def _maintain_topology(self, on_broadcast: Callable[[], None]) -> None:
        """Keep the broadcast subscription open, and redeclare deleted exchanges, queues and bindings."""
        with translate_broker_errors():
            if self._broadcast_channel is None or not self._broadcast_channel.is_open:
                self._maintenance_declarer = Declarer(connection := self._get_control_connection())
                self._broadcast_channel = connection.channel()
                self._broadcast_queue = self._broadcast_channel.queue_declare(
                    "", exclusive=True, auto_delete=True
                ).method.queue
                self._broadcast_channel.basic_consume(self._broadcast_queue, lambda *_: on_broadcast(), auto_ack=True)
            elif time.monotonic() < self._redeclare_at:
                return
            self._declare_topology(self._maintenance_declarer)
            if self.broker == topology.BROADCAST.broker:
                self._broadcast_channel.queue_bind(self._broadcast_queue, topology.BROADCAST.name)
            self._redeclare_at = time.monotonic() + REDECLARE_INTERVAL_SECONDS

    @contextmanager
    def _acquire_publisher(self) -> Iterator[Publisher]:
        with self._publisher_lock:
            if self._publisher and self._publisher.is_blocked:
                raise BusUnavailableError("RabbitMQ has a disk or memory alarm, and is blocking publishers")
            try:
                with translate_broker_errors():
                    if self._publisher is None or not self._publisher.is_open:
                        self._close_publisher()
                        self._publisher = self._open_publisher()
                    yield self._publisher
            except BusUnavailableError:
                # A blocked connection is kept: each new one would leave another copy in the broker's buffers.
                if not (self._publisher and self._publisher.is_blocked):
                    self._close_publisher()
                raise

    def _open_publisher(self) -> Publisher:
        connection = connect(self.url, "publisher")
        try:
            publisher = Publisher(connection)
            self._publisher_declarer = Declarer(connection)
            self._declare_topology(self._publisher_declarer)
        except BaseException:
            disconnect(connection)
            raise
        return publisher

    def _close_publisher(self) -> None:
        if self._publisher:
            disconnect(self._publisher.connection)
            self._publisher = None


def _get_validation_error(message: Message, frame_max: int) -> str:
    """Return why `message` cannot be published, or "".

    The broker would close the channel for such a message, which would block all later messages.
    """
    if message.exchange and message.exchange not in topology.exchanges:
        return f"Exchange {message.exchange!r} is not in the topology"
    if len(message.body) > 8 * MAX_MESSAGE_BYTES:
        return f"Body of {len(message.body)} bytes exceeds the publish limit of {8 * MAX_MESSAGE_BYTES} bytes"
    if properties.has_oversized_headers(message, frame_max):
        return f"Headers exceed the AMQP frame_max of {frame_max} bytes"
    return ""


@contextmanager
def close_on_exit(channel: Channel) -> Iterator[Channel]:
    try:
        yield channel
    finally:
        if channel.is_open:
            channel.close()


def count_messages(channel: Channel, queue_name: str) -> int:
    return channel.queue_declare(queue_name, passive=True).method.message_count or 0


def _fetch_messages(channel: Channel, queue_name: str, count: int) -> list[Message]:
    messages: list[Message] = []
    while len(messages) < count:
        method, props, body = channel.basic_get(queue_name)
        if method is None:
            break
        messages.append(properties.parse_message(method, props, body))
    return messages
