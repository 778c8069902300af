"""Publishing with pipelined confirms: send the whole batch, then wait for every confirm."""

import struct
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import takewhile

from pika import BasicProperties, Connection
from pika.adapters.thread_safe_connection import Channel
from pika.exceptions import ShortStringTooLong, UnsupportedAMQPFieldException
from pika.frame import Method
from pika.spec import Basic

from argos_site.bus.base import BusUnavailableError
from argos_site.bus.messages import NO_ROUTE_REASON

CONFIRM_TIMEOUT_SECONDS = 10
NACK_REASON = "The broker sent a nack: a queue is full or unavailable"


@dataclass(slots=True)
class Publication:
    exchange: str
    routing_key: str
    body: bytes
    properties: BasicProperties
    mandatory: bool = True
    failure_reason: str = ""  # empty if a queue accepted the message


class Publisher:
    """One channel in confirm mode. It is not thread-safe, and must be discarded after an error."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.channel = connection.channel()
        self._confirm_condition = threading.Condition()
        self._unconfirmed: dict[int, Publication] = {}
        self._sender_lock = threading.Lock()
        self._last_tag = 0
        self._last_progress_at = 0.0
        self._is_blocked = False
        connection.add_on_connection_blocked_callback(lambda *_: self._set_blocked(True))
        connection.add_on_connection_unblocked_callback(lambda *_: self._set_blocked(False))
        self.channel.add_on_return_callback(self._on_return)
        self.channel.confirm_delivery(self._on_confirm)

    @property
    def is_open(self) -> bool:
        return self.connection.is_open and self.channel.is_open

    @property
    def is_blocked(self) -> bool:
        """The broker has a disk or memory alarm, and has stopped reading from this connection."""
        return self._is_blocked and self.connection.is_open

    def publish(self, publications: Sequence[Publication]) -> None:
        """Raise BusUnavailableError on a resource alarm, or after CONFIRM_TIMEOUT_SECONDS without a confirm."""
        # `basic_publish` has no timeout while the socket's buffer is full, so it runs on another thread.
        sent, is_cancelled = Future[None](), threading.Event()
        threading.Thread(
            target=self._run_sender, args=(publications, sent, is_cancelled), name="publisher", daemon=True
        ).start()
        try:
            self._wait_for_confirms(sent)
        finally:
            is_cancelled.set()

    def _wait_for_confirms(self, sent: Future[None]) -> None:
        with self._confirm_condition:
            self._last_progress_at = time.monotonic()
            # No callback fires when the broker closes the channel, so poll its state.
            while not self._confirm_condition.wait_for(lambda: sent.done() and not self._unconfirmed, timeout=0.1):
                if sent.done():
                    sent.result()
                if self.is_blocked:
                    raise BusUnavailableError("RabbitMQ has a disk or memory alarm, and is blocking publishers")
                if not self.is_open or time.monotonic() > self._last_progress_at + CONFIRM_TIMEOUT_SECONDS:
                    raise BusUnavailableError("RabbitMQ did not confirm a publish")
        sent.result()

    def _run_sender(
        self, publications: Sequence[Publication], sent: Future[None], is_cancelled: threading.Event
    ) -> None:
        try:
            with self._sender_lock:  # a cancelled sender may still be inside `basic_publish`
                for item in takewhile(lambda _: not is_cancelled.is_set(), publications):
                    self._send_publication(item)
        except Exception as error:
            sent.set_exception(error)
        else:
            sent.set_result(None)
        with self._confirm_condition:
            self._confirm_condition.notify_all()

    def _send_publication(self, item: Publication) -> None:
        with self._confirm_condition:
            self._unconfirmed[self._last_tag + 1] = item
        try:
            self.channel.basic_publish(item.exchange, item.routing_key, item.body, item.properties, item.mandatory)
        except (ShortStringTooLong, UnsupportedAMQPFieldException, struct.error, UnicodeError) as error:
            item.failure_reason = f"Cannot encode the message as AMQP: {type(error).__name__}"
            with self._confirm_condition:
                del self._unconfirmed[self._last_tag + 1]
        else:
            self._last_tag += 1

    def _set_blocked(self, is_blocked: bool) -> None:
        self._is_blocked = is_blocked

    def _on_return(self, channel: Channel, method: Basic.Return, properties: BasicProperties, body: bytes) -> None:
        """Match a returned message by content: `basic.return` precedes the confirm and has no delivery tag."""
        returned = (properties.message_id, method.exchange, method.routing_key, body)
        with self._confirm_condition:
            for item in self._unconfirmed.values():
                if (
                    not item.failure_reason
                    and (item.properties.message_id, item.exchange, item.routing_key, item.body) == returned
                ):
                    item.failure_reason = NO_ROUTE_REASON
                    return

    def _on_confirm(self, frame: Method[Basic.Ack] | Method[Basic.Nack]) -> None:
        method = frame.method
        last_tag = method.delivery_tag
        with self._confirm_condition:
            self._last_progress_at = time.monotonic()
            for tag in [tag for tag in self._unconfirmed if tag <= last_tag] if method.multiple else [last_tag]:
                item = self._unconfirmed.pop(tag, None)
                if item and isinstance(method, Basic.Nack):
                    item.failure_reason = NACK_REASON
            if not self._unconfirmed:
                self._confirm_condition.notify_all()
