"""Runs Dramatiq's standard worker on queues of plain JSON. Dramatiq's message format stays inside this module."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import dramatiq
from django.db import close_old_connections, connections
from dramatiq.middleware import Middleware, TimeLimit
from dramatiq.middleware.time_limit import TimeLimitExceeded

from argos_site.bus.base import BusUnavailableError, EventBus
from argos_site.bus.messages import Message

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5


class Subscription(Protocol):
    def fetch_batch(self, timeout: float) -> list[Message]:
        """Return the buffered messages, or wait up to `timeout` seconds for some.

        Raises `BusUnavailableError` if the subscription has ended.
        """

    def ack(self, messages: list[Message]) -> None: ...

    def requeue(self, messages: list[Message]) -> None:
        """Return `messages` to the queue for redelivery."""

    def close(self) -> None: ...


class _Batch(dramatiq.MessageProxy):
    def __init__(self, queue_name: str, bus: EventBus, source: Subscription, messages: list[Message]) -> None:
        super().__init__(dramatiq.Message(queue_name, queue_name, (bus, messages), {}, {}, message_id="batch"))
        self.source = source  # delivery tags are valid only on the subscription that issued them
        self.messages = messages
        self.succeeded = False
        self.timed_out = False

    def __str__(self) -> str:
        return f"{len(self.messages)} messages from {self.queue_name}"


class _BatchConsumer(dramatiq.Consumer):
    """Yields a batch only when a thread is free, so batch size grows with load and adds no latency."""

    def __init__(self, queue_name: str, bus: EventBus, subscribe: Callable[[], Subscription], threads: int) -> None:
        self._queue_name = queue_name
        self._bus = bus
        self._subscribe = subscribe
        self._subscription: Subscription | None = None
        self._free_threads = threading.Semaphore(threads)
        self._failed_batches: deque[_Batch] = deque()
        self._is_disconnected = False

    def __next__(self) -> _Batch | None:
        if not self._free_threads.acquire(timeout=POLL_SECONDS):
            return None
        batch = None
        try:
            batch = self._get_next_batch()
        except BusUnavailableError as error:
            if not self._is_disconnected:
                logger.warning("The consumer of %s is waiting for the broker: %s", self._queue_name, error)
            self._is_disconnected = True
            self.close()
            time.sleep(POLL_SECONDS)
        finally:
            if batch is None:
                self._free_threads.release()
        return batch

    def _get_next_batch(self) -> _Batch | None:
        if self._subscription is None:
            self._subscription = self._subscribe()
            self._is_disconnected = False
        while self._failed_batches:
            failed = self._failed_batches.popleft()
            if failed.source is self._subscription:
                return _Batch(self._queue_name, self._bus, failed.source, failed.messages)
        messages = self._subscription.fetch_batch(POLL_SECONDS)
        return _Batch(self._queue_name, self._bus, self._subscription, messages) if messages else None

    def ack(self, message: dramatiq.MessageProxy) -> None:
        assert isinstance(message, _Batch)
        if not message.succeeded:  # without its Retries middleware, Dramatiq also acks a message whose actor raised
            self.nack(message)
            return
        message.source.ack(message.messages)
        self._free_threads.release()

    def nack(self, message: dramatiq.MessageProxy) -> None:
        """Called when the batch exceeded its time limit or hit an outage. Handler errors never reach this method."""
        assert isinstance(message, _Batch)
        if message.timed_out:
            message.source.requeue(message.messages)  # the redelivery is tracked by poison_messages
        else:
            time.sleep(1)
            self._failed_batches.append(message)
        self._free_threads.release()

    def close(self) -> None:
        if subscription := self._subscription:
            self._subscription = None
            subscription.close()


class _ReleaseDatabaseConnection(Middleware):
    def after_process_message(self, broker: dramatiq.Broker, message: dramatiq.MessageProxy, **outcome: object) -> None:
        close_old_connections()

    def before_worker_thread_shutdown(self, broker: dramatiq.Broker, thread: threading.Thread) -> None:
        connections.close_all()

    def before_consumer_thread_shutdown(self, broker: dramatiq.Broker, thread: threading.Thread) -> None:
        connections.close_all()


class _RecordOutcome(Middleware):
    def after_process_message(
        self,
        broker: dramatiq.Broker,
        message: dramatiq.MessageProxy,
        *,
        result: object = None,
        exception: BaseException | None = None,
    ) -> None:
        assert isinstance(message, _Batch)
        message.succeeded = exception is None
        message.timed_out = isinstance(exception, TimeLimitExceeded)


class QueueBroker(dramatiq.Broker):
    """The Dramatiq broker of one actor. Each has its own worker, so that a slow queue cannot starve another."""

    def __init__(self) -> None:
        self._queue_names: set[str] = set()
        self._is_booted = False
        time_limit = TimeLimit(interval=int(POLL_SECONDS * 1000))  # each actor sets its own time_limit
        super().__init__(middleware=[_ReleaseDatabaseConnection(), _RecordOutcome(), time_limit])

    def declare_queue(self, queue_name: str) -> None:
        self._queue_names.add(queue_name)

    def get_declared_queues(self) -> set[str]:
        return self._queue_names.copy()

    def enqueue(self, message: dramatiq.Message[None], *, delay: int | None = None) -> dramatiq.Message[None]:
        raise TypeError("Actors consume events only: call argos_site.bus.outbox.emit().")

    def consume(self, queue_name: str, prefetch: int = 1, timeout: int = 0) -> dramatiq.Consumer:
        return self._consumer

    @contextmanager
    def run_worker(self, bus: EventBus, subscribe: Callable[[], Subscription], *, threads: int) -> Iterator[None]:
        (queue_name,) = self._queue_names
        self._consumer = _BatchConsumer(queue_name, bus, subscribe, threads)
        if not self._is_booted:
            self.emit_after("process_boot")  # starts TimeLimit's thread, which can be started only once
            self._is_booted = True
        worker = dramatiq.Worker(self, worker_threads=threads, worker_timeout=int(POLL_SECONDS * 1000))
        worker.start()
        try:
            yield
        finally:
            worker.stop(timeout=30_000)
