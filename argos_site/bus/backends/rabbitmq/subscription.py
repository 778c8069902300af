"""One queue's consumer, on a connection that never publishes and so keeps working under a disk alarm."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import pika
from pika.channel import Channel
from pika.spec import Basic

from argos_site.bus.backends.rabbitmq.connection import (
    build_connection_parameters,
    connect_to_first_node,
    disconnect,
    translate_broker_errors,
)
from argos_site.bus.backends.rabbitmq.declarations import Declarer
from argos_site.bus.backends.rabbitmq.properties import parse_message
from argos_site.bus.base import BusUnavailableError
from argos_site.bus.messages import Message
from argos_site.bus.topology import Queue
from argos_site.runtime import counters

logger = logging.getLogger(__name__)

MAX_BATCH_SIZE = 1000
REPUBLISH_DELIVERY_COUNT = 10  # RabbitMQ 4 deletes a message from a quorum queue after 20 redeliveries by default
CLOSE_TIMEOUT_SECONDS = 2
ARRIVAL_GAP_SECONDS = 0.15  # so that the relay's small batches merge
MAX_LINGER_SECONDS = 0.45


class RabbitSubscription:
    """Runs a `SelectConnection` on its own I/O thread, the only thread that may use the channel.

    `pika.Connection` would pass every delivery through a work queue to a second thread, which costs more CPU time.
    """

    _channel: Channel

    def __init__(
        self, url: str, queue: Queue[Any], *, prefetch: int, threads: int, republish: Callable[[list[Message]], None]
    ) -> None:
        node_url = _ensure_queue_exists(url, queue)
        self._republish = republish
        self._near_delivery_limit: deque[Message] = deque()
        self._queue_name = queue.name
        self._prefetch = prefetch
        # The extra batch is prefetched while all threads are busy.
        self._batch_size = min(MAX_BATCH_SIZE, max(1, prefetch // (threads + 1)))
        self._buffer: deque[Message] = deque()
        self._has_messages = threading.Event()
        self._has_full_batch = threading.Event()
        self._next_tag = 1
        self._close_reason: object = None
        self._lock = threading.Lock()
        self._unacked_batch_tags: set[int] = set()  # the first delivery tag of each batch in progress
        self._connection = pika.SelectConnection(
            build_connection_parameters(node_url, queue.name),
            on_open_callback=self._open_channel,
            on_open_error_callback=self._stop_io_loop,
            on_close_callback=self._stop_io_loop,
        )
        self._io_thread = threading.Thread(target=self._run_io_loop, name=f"{queue.name} I/O", daemon=True)
        self._io_thread.start()

    def fetch_batch(self, timeout: float) -> list[Message]:
        self._has_messages.clear()
        if not (self._buffer or self._near_delivery_limit):
            self._has_messages.wait(timeout)
        self._wait_for_arrivals()
        if self._close_reason or not self._io_thread.is_alive():
            raise BusUnavailableError(f"RabbitMQ ended the subscription: {self._close_reason!r}")
        # Read the size first: a multiple ack of this batch must not cover a message that is still to be republished.
        batch_size = min(len(self._buffer), self._batch_size)
        try:
            self._reset_delivery_counts()
        except BusUnavailableError as error:  # not propagated, because a reconnect would count as another delivery
            logger.warning("Cannot republish messages near the delivery limit of %s: %s", self._queue_name, error)
            time.sleep(1)
            return []
        batch = [self._buffer.popleft() for _ in range(batch_size)]
        if batch:
            with self._lock:
                self._unacked_batch_tags.add(batch[0].tag)
        return batch

    def ack(self, messages: list[Message]) -> None:
        with self._lock:
            is_oldest = messages[0].tag == min(self._unacked_batch_tags)
            self._unacked_batch_tags.remove(messages[0].tag)
            # A multiple ack covers every earlier tag too, including those of a batch that may yet fail.
            send_ack = partial(self._channel.basic_ack, multiple=is_oldest)
            self._connection.ioloop.add_callback_threadsafe(
                partial(self._settle_messages, send_ack, messages[-1:] if is_oldest else messages)
            )

    def requeue(self, messages: list[Message]) -> None:
        with self._lock:
            self._unacked_batch_tags.remove(messages[0].tag)
            send_nack = partial(self._channel.basic_nack, requeue=True)
            self._connection.ioloop.add_callback_threadsafe(partial(self._settle_messages, send_nack, messages))

    def close(self) -> None:
        self._connection.ioloop.add_callback_threadsafe(self._close_connection)
        self._io_thread.join(CLOSE_TIMEOUT_SECONDS)

    def _wait_for_arrivals(self) -> None:
        """Collect a burst into one batch, and so into one transaction. A lone message is never delayed."""
        self._has_full_batch.clear()
        deadline, length = time.monotonic() + MAX_LINGER_SECONDS, 1
        while length < len(self._buffer) < self._batch_size and time.monotonic() < deadline:
            length = len(self._buffer)
            self._has_full_batch.wait(ARRIVAL_GAP_SECONDS)

    def _reset_delivery_counts(self) -> None:
        """Replace each message that is near the delivery limit with a copy at the tail of the queue.

        A queue that is declared without arguments gets the vhost's default type, and that type's delivery limit.
        """
        if messages := list(self._near_delivery_limit.copy()):
            self._republish(messages)
            for _ in messages:
                self._near_delivery_limit.popleft()
            self._connection.ioloop.add_callback_threadsafe(
                partial(self._settle_messages, self._channel.basic_ack, messages)
            )

    def _run_io_loop(self) -> None:
        _io_thread_state.on_rejected_delivery = self._count_rejected_delivery
        with closing(self._connection.ioloop) as io_loop:
            io_loop.start()

    def _count_rejected_delivery(self) -> None:
        counters.increment_counter(counters.DISCARDED, self._queue_name)
        self._next_tag += 1

    def _stop_io_loop(self, connection: object, reason: BaseException) -> None:
        self._record_close_reason(reason)
        self._connection.ioloop.stop()

    def _open_channel(self, connection: object) -> None:
        self._connection.channel(on_open_callback=self._start_consuming)

    def _start_consuming(self, channel: Channel) -> None:
        self._channel = channel
        channel.add_on_close_callback(lambda _, reason: self._record_close_reason(reason))
        channel.add_on_cancel_callback(self._record_close_reason)
        channel.basic_qos(prefetch_count=self._prefetch)
        channel.basic_consume(self._queue_name, self._on_message)

    def _on_message(
        self, channel: Channel, method: Basic.Deliver, properties: pika.BasicProperties, body: bytes
    ) -> None:
        message = parse_message(method, properties, body)
        if message.tag != self._next_tag:
            # pika rejected a delivery, and the logging configuration suppressed its record.
            counters.increment_counter(counters.DISCARDED, self._queue_name, message.tag - self._next_tag)
        self._next_tag = message.tag + 1
        if message.redelivered and (message.get_integer_header("x-delivery-count") or 0) >= REPUBLISH_DELIVERY_COUNT:
            self._near_delivery_limit.append(message)
        else:
            self._buffer.append(message)
        if not self._has_messages.is_set():  # set() takes a lock
            self._has_messages.set()
        if len(self._buffer) == self._batch_size:
            self._has_full_batch.set()

    def _settle_messages(self, send_method: Callable[[int], None], messages: list[Message]) -> None:
        if self._channel.is_open:  # otherwise the broker redelivers them
            for message in messages:
                send_method(message.tag)

    def _record_close_reason(self, reason: object) -> None:
        self._close_reason = self._close_reason or reason
        self._has_messages.set()

    def _close_connection(self) -> None:
        if not (self._connection.is_closing or self._connection.is_closed):
            self._connection.close()


def _ensure_queue_exists(url: str, queue: Queue[Any]) -> str:
    """Return the URL of the node that accepted the declaration."""
    connection, node_url = connect_to_first_node(url, f"declaring {queue.name}")
    try:
        with translate_broker_errors():
            Declarer(connection).declare_queue(queue)
    finally:
        disconnect(connection)
    return node_url


def _detect_rejected_delivery(record: logging.LogRecord) -> bool:
    """A logging filter. pika rejects a delivery whose headers nest over 32 deep, and reports that only in its log."""
    callback = getattr(_io_thread_state, "on_rejected_delivery", None)
    if callback and record.levelno >= logging.ERROR and "nest more than" in record.getMessage():
        callback()
    return True


_io_thread_state = threading.local()
logging.getLogger("pika.channel").addFilter(_detect_rejected_delivery)
