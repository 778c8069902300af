"""The in-memory backend: the embedded default."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from django.db import transaction
from django.db.models import Count
from django.utils import timezone
from msgspec.structs import replace

from argos_site.bus import topology
from argos_site.bus.actors import QueueActor, run_workers
from argos_site.bus.backends.memory_subscription import MemorySubscription
from argos_site.bus.base import EventBus, MessageSelector, QueueStats
from argos_site.bus.events import Event
from argos_site.bus.message_store import scan_stored_messages, store_messages
from argos_site.bus.messages import NO_ROUTE_REASON, Message
from argos_site.bus.models import StoredMessage


class MemoryBus(EventBus):
    """Routes inside the process, and keeps every queue in the database, so a crash loses nothing."""

    can_lose_messages = False

    def __init__(self) -> None:
        self._wake_events: dict[str, threading.Event] = {}  # by the name of each queue that has a consumer
        self._on_broadcast: Callable[[], None] = lambda: None

    def publish(self, messages: Sequence[Message]) -> list[Message]:
        routes: dict[tuple[str, str], list[str]] = {}
        by_queue: dict[str, list[Message]] = defaultdict(list)
        unroutable = []
        for message in messages:
            route = message.exchange, message.routing_key
            if route not in routes:
                routes[route] = topology.get_destination_queues(*route)
            for name in routes[route]:
                by_queue[name].append(message)
            if not routes[route] and topology.needs_subscriber(message.exchange):
                unroutable.append(replace(message, reason=NO_ROUTE_REASON, failed_at=time.time()))
        if any(exchange == topology.BROADCAST.name for exchange, _ in routes):
            self._on_broadcast()
        self._enqueue_batches(by_queue)
        return unroutable

    def send(self, queue_name: str, messages: Sequence[Message], *, delay: int = 0) -> None:
        store_messages(queue_name, messages, delay=delay)
        self._wake_consumer(queue_name)

    @contextmanager
    def run_consumers(self, actors: Sequence[QueueActor], *, on_broadcast: Callable[[], None]) -> Iterator[None]:
        self._on_broadcast = on_broadcast
        self._wake_events = {actor.queue.name: threading.Event() for actor in actors}

        def subscribe(actor: QueueActor) -> MemorySubscription:
            name = actor.queue.name
            return MemorySubscription(name, self._wake_events[name], prefetch=actor.prefetch, threads=actor.threads)

        try:
            with run_workers(self, actors, subscribe):
                yield
        finally:
            self._wake_events = {}

    def get_queue_stats(self, queues: Sequence[topology.Queue[Event]]) -> dict[str, QueueStats]:
        due = StoredMessage.objects.filter(due_at__lte=timezone.now())
        counts = Counter(dict(due.values_list("queue_name").annotate(Count("pk"))))
        return {
            q.name: QueueStats(counts[q.name], counts[q.dead_letter_queue_name], int(self._has_consumer(q.name)))
            for q in queues
        }

    def scan_dead_letters(
        self, queue: topology.Queue[Event], selector: MessageSelector, *, limit: int | None = None
    ) -> None:
        scan_stored_messages(queue.dead_letter_queue_name, selector, limit=limit)

    def _enqueue_batches(self, batches: dict[str, list[Message]]) -> None:
        with transaction.atomic():
            for name, batch in batches.items():
                store_messages(name, batch)
                self._wake_consumer(name)

    def _has_consumer(self, queue_name: str) -> bool:
        return queue_name in self._wake_events

    def _wake_consumer(self, queue_name: str) -> None:
        if wake_event := self._wake_events.get(queue_name):
            transaction.on_commit(wake_event.set)
