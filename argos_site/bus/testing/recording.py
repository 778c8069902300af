"""The bus behind the `event_bus` fixture."""

import threading
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from django.utils import timezone
from msgspec.structs import replace

from argos_site.bus import topology
from argos_site.bus.actors import QueueActor, get_enabled_actors
from argos_site.bus.backends.memory import MemoryBus
from argos_site.bus.events import Event
from argos_site.bus.message_store import scan_stored_messages, store_messages
from argos_site.bus.messages import Message
from argos_site.bus.models import OutboxMessage
from argos_site.bus.outbox import relay_batch
from argos_site.core.json import encode_json


class RecordingBus(MemoryBus):
    """Records published messages, and calls the actors inside `publish`.

    A failed message fails the test, unless `expects_failures` is set.
    """

    def __init__(self) -> None:
        super().__init__()
        self.attach(get_enabled_actors())
        self.published: list[Message] = []
        self.failures: list[Message] = []
        self.expects_failures = False
        self._lock = threading.RLock()
        self._is_relay_paused = False
        self._is_publishing = False

    def publish(self, messages: Sequence[Message]) -> list[Message]:
        """Publish `messages`. Events that actors emit are relayed afterwards, not recursively."""
        with self._lock:
            self.published += messages
            was_publishing, self._is_publishing = self._is_publishing, True
            try:
                return super().publish(messages)
            finally:
                self._is_publishing = was_publishing
                self.drain()

    def send(self, queue_name: str, messages: Sequence[Message], *, delay: int = 0) -> None:
        self.failures += [message for message in messages if message.reason]
        super().send(queue_name, messages, delay=delay)

    def attach(self, actors: Sequence[QueueActor]) -> None:
        """Deliver to `actors` only. The messages of other queues are stored."""
        self._actors = {actor.queue.name: actor for actor in actors}

    def pause_relay(self) -> None:
        """Leave emitted events in the outbox, as during a broker outage."""
        self._is_relay_paused = True

    def drain(self) -> None:
        """Relay the outbox until it is empty."""
        with self._lock:
            if self._is_publishing or self._is_relay_paused:
                return
            self._is_publishing = True
            try:
                while OutboxMessage.objects.exists():
                    relay_batch()
            finally:
                self._is_publishing = False

    def events[E: Event](self, queue: topology.Queue[E]) -> list[E]:
        """The events published so far that were routed to the queue."""
        return [
            queue.decode(message)
            for message in self.published
            if queue.name in topology.get_destination_queues(message.exchange, message.routing_key)
        ]

    def publish_as_peer(self, exchange: str, routing_key: str, *bodies: bytes | dict[str, Any]) -> None:
        """Publish as another service does: JSON, with no id and no headers."""
        encoded = [body if isinstance(body, bytes) else encode_json(body) for body in bodies]
        self.publish([Message(exchange, routing_key, body) for body in encoded])

    def retry_now(self) -> None:
        """Deliver once each message that is waiting for a retry."""
        for name, actor in self._actors.items():
            scan_stored_messages(name, partial(self._redeliver, actor), due_by=timezone.now() + timedelta(days=1))

    def _redeliver(self, actor: QueueActor, messages: list[Message]) -> list[Message]:
        actor(self, [replace(message, redelivered=True) for message in messages])
        return messages

    def _enqueue_batches(self, batches: dict[str, list[Message]]) -> None:
        for name, batch in batches.items():
            if name in self._actors:
                self._actors[name](self, [replace(message) for message in batch])  # `decode` may change a message
            else:
                store_messages(name, batch)

    def _has_consumer(self, queue_name: str) -> bool:
        return queue_name in self._actors
