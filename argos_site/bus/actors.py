"""Dramatiq actors bound to the topology's queues. An app declares its own in a module called `actors`."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import dramatiq
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connections

from argos_site.bus.base import EventBus
from argos_site.bus.delivery import BatchProcessor, Handler
from argos_site.bus.dramatiq_adapter import QueueBroker, Subscription
from argos_site.bus.events import Event
from argos_site.bus.messages import Message, Received
from argos_site.bus.topology import Queue

DEFAULT_PREFETCH = 2000
TIME_LIMIT_SECONDS = 300


class QueueActor(dramatiq.Actor[..., None]):
    """An actor whose one Dramatiq message is a batch of the plain JSON messages on its queue."""

    broker: QueueBroker

    def __init__(
        self,
        queue: Queue[Any],
        handler: Handler,
        *,
        threads: int = 1,
        prefetch: int = DEFAULT_PREFETCH,
        alone: bool = False,
        atomic: bool = True,
        time_limit_seconds: float = TIME_LIMIT_SECONDS,
    ) -> None:
        self.queue = queue
        self.handler = handler
        self.threads = threads
        self.prefetch = prefetch
        self.one_per_call = alone or not atomic
        self.atomic = atomic
        self._batch_start_times: dict[int, float] = {}  # by thread id
        super().__init__(
            self.deliver,
            broker=QueueBroker(),
            actor_name=queue.name,
            queue_name=queue.name,
            priority=0,
            options={"time_limit": time_limit_seconds * 1000},
        )

    def deliver(self, bus: EventBus, messages: Sequence[Message]) -> None:
        self._batch_start_times[threading.get_ident()] = time.monotonic()
        try:
            BatchProcessor(bus, self.queue, self.handler, self.one_per_call, self.atomic).run(messages)
        finally:
            self._batch_start_times.pop(threading.get_ident(), None)

    def get_batch_age(self) -> float:
        """Return the seconds for which this process's oldest batch in progress has run, or 0."""
        now = time.monotonic()
        return now - min(self._batch_start_times.copy().values(), default=now)


registry: dict[str, QueueActor] = {}


def actor[E: Event](
    queue: Queue[E], *, threads: int = 1, prefetch: int = DEFAULT_PREFETCH, alone: bool = False, atomic: bool = True
) -> Callable[[Callable[[list[Received[E]]], None]], QueueActor]:
    """Register the decorated function as the consumer of `queue`.

    The function receives a batch of messages. If it raises, the failing message is retried with backoff and then
    dead-lettered; the rest of the batch is handled.

    `threads` is the number of worker threads and `prefetch` the limit of unacknowledged messages.
    `alone` passes one message per call. `atomic` runs the call in the transaction that records its messages as
    handled. `atomic=False` implies `alone`, because a failed batch could not be rolled back.
    """

    def register(handler: Callable[[list[Received[E]]], None]) -> QueueActor:
        if queue.name in registry:
            raise ImproperlyConfigured(
                f"{queue.name} already has an actor. Add a separate queue with topology.add_queue()."
            )
        registry[queue.name] = QueueActor(
            queue, handler, threads=threads, prefetch=prefetch, alone=alone, atomic=atomic
        )
        return registry[queue.name]

    return register


def get_enabled_actors() -> list[QueueActor]:
    """Return the actors whose queue is not in ARGOS_SKIP_QUEUES."""
    return [actor for name, actor in registry.items() if name not in settings.ARGOS_SKIP_QUEUES]


@contextmanager
def run_workers(
    bus: EventBus, actors: Sequence[QueueActor], subscribe: Callable[[QueueActor], Subscription]
) -> Iterator[None]:
    """Run one Dramatiq worker for each of `actors`. On exit, wait for the batches in progress."""
    workers = [ExitStack() for _ in actors]
    try:
        for stack, actor in zip(workers, actors, strict=True):
            stack.enter_context(actor.broker.run_worker(bus, partial(subscribe, actor), threads=actor.threads))
        yield
    finally:
        with ThreadPoolExecutor(len(workers) + 1) as executor:  # in parallel: each takes up to a second
            list(executor.map(_stop_worker, workers))


def _stop_worker(worker: ExitStack) -> None:
    worker.close()
    connections.close_all()  # closing a subscription may have used the database on this thread
