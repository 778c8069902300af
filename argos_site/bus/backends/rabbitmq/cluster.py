"""The RabbitMQ backend for queues that must survive the loss of a node. It keeps dead letters in the database.

A classic dead-letter queue exists on one node only, and every declaration of it fails while that node is down.
A quorum queue is replicated, but each scan would reorder its messages.
"""

import time
from collections.abc import Sequence
from dataclasses import replace as replace_fields

from django.db.models import Count
from msgspec.structs import replace
from pika.exceptions import ChannelClosedByBroker
from pika.spec import NOT_FOUND

from argos_site.bus import topology
from argos_site.bus.backends.rabbitmq.backend import RabbitBus, close_on_exit, count_messages
from argos_site.bus.backends.rabbitmq.connection import translate_broker_errors
from argos_site.bus.backends.rabbitmq.properties import filter_copied_headers
from argos_site.bus.backends.rabbitmq.publisher import NACK_REASON
from argos_site.bus.base import MessageSelector, QueueStats
from argos_site.bus.events import Event
from argos_site.bus.message_store import scan_stored_messages, store_messages
from argos_site.bus.messages import Message
from argos_site.bus.models import StoredMessage

NACK_RETRY_SECONDS = (1, 3, 10)
NACK_RETRY_COOLDOWN_SECONDS = 60


class RabbitClusterBus(RabbitBus):
    stores_dead_letters = True

    def __init__(self, url: str, broker: str = topology.MAIN_BROKER) -> None:
        super().__init__(url, broker)
        self._absent_queue_names: set[str] = set()
        self._cooldown_ends_at = 0.0

    def publish(self, messages: Sequence[Message]) -> list[Message]:
        """Retry nacked messages, because a quorum queue can nack while it elects a leader.

        A full queue nacks the retries too. A cooldown without retries then keeps it from delaying every batch.
        """
        rejected = super().publish(messages)
        if time.monotonic() < self._cooldown_ends_at:
            return rejected
        for delay in NACK_RETRY_SECONDS:
            nacked = [replace(message, reason="", failed_at=0) for message in rejected if message.reason == NACK_REASON]
            if not nacked:
                return rejected
            time.sleep(delay)
            rejected = [message for message in rejected if message.reason != NACK_REASON] + super().publish(nacked)
        if any(message.reason == NACK_REASON for message in rejected):
            self._cooldown_ends_at = time.monotonic() + NACK_RETRY_COOLDOWN_SECONDS
        return rejected

    def send(self, queue_name: str, messages: Sequence[Message], *, delay: int = 0) -> None:
        if any(queue_name == queue.dead_letter_queue_name for queue in topology.queues.values()):
            copies = [replace(m, headers=filter_copied_headers(m), redelivered=False) for m in messages]
            store_messages(queue_name, copies)
        else:
            super().send(queue_name, messages, delay=delay)

    def get_queue_stats(self, queues: Sequence[topology.Queue[Event]]) -> dict[str, QueueStats]:
        stats = super().get_queue_stats(queues)
        stored = StoredMessage.objects.filter(queue_name__in=[queue.dead_letter_queue_name for queue in queues])
        counts = dict(stored.values_list("queue_name").annotate(Count("pk")))
        return {q.name: replace_fields(stats[q.name], dead=counts.get(q.dead_letter_queue_name, 0)) for q in queues}

    def scan_dead_letters(
        self, queue: topology.Queue[Event], selector: MessageSelector, *, limit: int | None = None
    ) -> None:
        scan_stored_messages(queue.dead_letter_queue_name, selector, limit=limit)

    def move_dead_letters_to_database(self, queue: topology.Queue[Event]) -> None:
        """Empty the broker's dead-letter queue of `queue`, if an earlier configuration declared one."""

        def store_page(messages: list[Message]) -> list[Message]:
            self.send(queue.dead_letter_queue_name, messages)
            return messages

        if self._count_broker_messages(queue.dead_letter_queue_name):
            super().scan_dead_letters(queue, store_page)

    def _count_broker_messages(self, queue_name: str) -> int:
        if queue_name in self._absent_queue_names:  # the broker logs an error for each lookup of an absent queue
            return 0
        with translate_broker_errors(), close_on_exit(self._get_control_connection().channel()) as channel:
            try:
                return count_messages(channel, queue_name)
            except ChannelClosedByBroker as error:
                if error.reply_code != NOT_FOUND:
                    raise
                if "no queue" in error.reply_text:  # otherwise its node is down
                    self._absent_queue_names.add(queue_name)
                return 0
