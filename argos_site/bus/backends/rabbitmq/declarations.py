"""Declares the topology on a broker. Declaration is idempotent, so it also restores deleted objects."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from pika import Connection
from pika.adapters.thread_safe_connection import Channel
from pika.exceptions import ChannelClosedByBroker
from pika.spec import PRECONDITION_FAILED

from argos_site.bus import topology

logger = logging.getLogger(__name__)

# The broker's reply for each queue or exchange whose latest declaration by this process was rejected.
argument_conflicts: dict[str, str] = {}


class Declarer:
    """Declares on a channel of its own, because the broker closes the channel of a conflicting declaration.

    A queue or exchange that exists with other arguments is used as it is, and recorded in `argument_conflicts`.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._channel = connection.channel()

    def declare_topology(self, broker: str) -> None:
        for exchange in topology.exchanges.values():
            if exchange.broker == broker:
                self._declare_exchange(exchange)
        for queue in topology.queues.values():
            if queue.broker == broker:
                self.declare_queue(queue)

    def declare_dead_letter_queues(self, broker: str) -> None:
        """They are classic, whatever the vhost's default: a quorum queue drops a message after 20 requeues."""
        for queue in topology.queues.values():
            if queue.broker == broker:
                self._declare_durable_queue(queue.dead_letter_queue_name, {"x-queue-type": "classic"})

    def declare_queue(self, queue: topology.Queue[Any]) -> None:
        self._declare_durable_queue(queue.name, get_queue_arguments(queue))
        for binding in queue.bindings:
            self._declare_exchange(binding.exchange)
            if binding.is_enabled:
                self._get_channel().queue_bind(queue.name, binding.exchange.name, binding.pattern)
            else:  # a binding is durable, so it outlives the setting that enabled it
                self._get_channel().queue_unbind(queue.name, binding.exchange.name, binding.pattern)
        for delay in settings.ARGOS_RETRY_SECONDS:
            if _build_retry_queue_name(queue.name, delay) in argument_conflicts:
                self.declare_retry_queue(queue.name, delay)  # clears a conflict that the operator has resolved

    def declare_retry_queue(self, queue_name: str, delay: int) -> str:
        """Declare a queue that forwards its messages to `queue_name` after `delay` seconds, and return its name.

        There is one queue per delay, because a message expires only at the head of its queue. If that queue exists
        with other arguments it may never forward them, so `queue_name` is returned and the retry has no delay.
        """
        name = _build_retry_queue_name(queue_name, delay)
        arguments = {
            "x-queue-type": "quorum",  # a classic queue can lose a message as it dead-letters it
            "x-message-ttl": delay * 1000,
            "x-overflow": "reject-publish",
            "x-dead-letter-strategy": "at-least-once",
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": queue_name,
        }
        self._declare_durable_queue(name, arguments)
        return queue_name if name in argument_conflicts else name

    def _declare_durable_queue(self, name: str, arguments: dict[str, Any] | None) -> None:
        with _record_conflict(name):
            self._get_channel().queue_declare(name, durable=True, arguments=arguments)

    def _declare_exchange(self, exchange: topology.Exchange) -> None:
        with _record_conflict(exchange.name):
            self._get_channel().exchange_declare(exchange.name, exchange.type, durable=exchange.durable)

    def _get_channel(self) -> Channel:
        if not self._channel.is_open:
            self._channel = self._connection.channel()
        return self._channel


def get_queue_arguments(queue: topology.Queue[Any]) -> dict[str, Any] | None:
    if settings.ARGOS_QUEUE_TYPE == "classic" or queue.name in settings.ARGOS_SKIP_QUEUES:
        return None  # The Java services declare these queues without arguments, and the broker rejects any difference.
    return {"x-queue-type": "quorum", "x-delivery-limit": 2**31 - 1}  # at the limit the broker drops a message


def _build_retry_queue_name(queue_name: str, delay: int) -> str:
    return f"{queue_name}.retry.{delay}s"


@contextmanager
def _record_conflict(name: str) -> Iterator[None]:
    try:
        yield
    except ChannelClosedByBroker as error:
        if error.reply_code != PRECONDITION_FAILED or "inequivalent arg" not in error.reply_text:
            raise
        if name not in argument_conflicts:
            logger.warning("%s exists with other arguments: %s", name, error.reply_text)
        argument_conflicts[name] = error.reply_text
    else:
        argument_conflicts.pop(name, None)
