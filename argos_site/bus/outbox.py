"""The transactional outbox: an event is stored with the change that caused it, and relayed after the commit."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from argos_site.bus.actors import get_enabled_actors
from argos_site.bus.backends.registry import get_bus
from argos_site.bus.events import Event, Header
from argos_site.bus.message_store import UNROUTABLE, store_messages
from argos_site.bus.messages import MAX_REASON_LENGTH, Message
from argos_site.bus.models import OutboxMessage
from argos_site.bus.pending import track_published_messages
from argos_site.core.ids import generate_id
from argos_site.core.json import encode_json
from argos_site.core.logs import request_id
from argos_site.db.bulk import insert_rows
from argos_site.db.by_ids import delete_rows
from argos_site.db.locks import acquire_process_lock
from argos_site.db.pipeline import fetch_rows, pipeline_transaction
from argos_site.db.vendor import is_sqlite
from argos_site.runtime import counters
from argos_site.runtime.loops import Loop

logger = logging.getLogger(__name__)

BATCH_SIZE = 1000
POLL_SECONDS = 0.5
MIN_LINGER_SECONDS = 0.05
LINGER_SECONDS_PER_MESSAGE = 0.0005
MAX_LINGER_SECONDS = 0.25
SECONDARY_LINGER_SECONDS_PER_MESSAGE = 0.005

# Each hook is called with every published batch, in the transaction that deletes it from the outbox.
post_publish_hooks: list[Callable[[list[Message]], None]] = []

_FIELDS = ("message_id", "exchange", "routing_key", "body", "headers")


def build_message(event: Event, *, routing_key: str = "", headers: Mapping[str, str | int] | None = None) -> Message:
    standard_headers: dict[str, str | int] = {Header.EMITTED_AT: time.time_ns() // 1_000_000}
    if current_request_id := request_id.get():
        standard_headers[Header.REQUEST_ID] = current_request_id
    return Message(
        event.exchange,
        str(routing_key or event.routing_key),
        encode_json(event),
        generate_id(),
        {**standard_headers, **(headers or {})},
    )


def emit(event: Event, *, routing_key: str = "", headers: Mapping[str, str | int] | None = None) -> None:
    """Publish the event if, and only if, the current transaction commits."""
    emit_messages([build_message(event, routing_key=routing_key, headers=headers)])


def emit_messages(messages: Sequence[Message]) -> None:
    if messages:
        rows = [(m.id or "", m.exchange, m.routing_key, m.body, encode_json(m.headers).decode()) for m in messages]
        insert_rows(OutboxMessage, _FIELDS, rows, shared={"created_at": timezone.now()})
        transaction.on_commit(relay.wake)


def relay_batch() -> int:
    """Publish the oldest rows, delete them once the bus confirms, and return the row count.

    There is no cursor: every row in the table is unsent, so a row that commits late is never skipped.
    """
    with _claim_oldest_rows() as rows:
        if not rows:
            return 0
        messages = [
            Message(exchange, routing_key, bytes(body), message_id or None, msgspec.json.decode(headers))
            for _, message_id, exchange, routing_key, body, headers in rows
        ]
        bus = get_bus()
        unroutable = bus.publish(messages)
        with transaction.atomic(savepoint=False):
            # First, because a hook's savepoint would send the statements queued before it, and catch their errors.
            hook_failures = [message for hook in post_publish_hooks for message in _run_hook(hook, messages)]
            if bus.can_lose_messages:
                consumed_queue_names = {actor.queue.name for actor in get_enabled_actors()}
                unroutable = track_published_messages(messages, unroutable, consumed_queue_names)
            if failed := unroutable + hook_failures:
                logger.error("%d messages were kept as unroutable: %s", len(failed), failed[0].reason)
                store_messages(UNROUTABLE, failed)
            delete_rows(OutboxMessage, [row[0] for row in rows])
    counters.increment_counter(counters.PUBLISHED, amount=len(rows) - len(unroutable))
    return len(rows)


def _run_hook(hook: Callable[[list[Message]], None], messages: list[Message]) -> list[Message]:
    """Return the messages for which `hook` raises, each with its `reason` set. Bisection isolates them."""
    try:
        with transaction.atomic():
            hook(messages)
    except OperationalError, InterfaceError:
        raise
    except Exception as error:
        if middle := len(messages) // 2:
            return _run_hook(hook, messages[:middle]) + _run_hook(hook, messages[middle:])
        logger.exception("A post-publish hook failed for %r", messages[0])
        reason = f"It was published, but a post-publish hook raised {error!r}"[:MAX_REASON_LENGTH]
        return [msgspec.structs.replace(messages[0], reason=reason, failed_at=time.time())]
    return []


@contextmanager
def _claim_oldest_rows() -> Iterator[list[Any]]:
    """Yield the oldest rows, locked against other relays for the duration of the block."""
    select = f"SELECT id, {', '.join(_FIELDS)} FROM {OutboxMessage._meta.db_table} ORDER BY id LIMIT {BATCH_SIZE:d}"
    if not settings.ARGOS_BROKER_URL:  # no lock: the in-memory bus has one relay
        yield list(fetch_rows(select))
    elif is_sqlite():  # a transaction would block every sale until the broker confirmed
        with acquire_process_lock("relay", wait=False) as has_lock:
            yield list(fetch_rows(select)) if has_lock else []
    else:
        with pipeline_transaction():
            yield list(fetch_rows(f"{select} FOR UPDATE SKIP LOCKED"))


class _Relay(Loop):
    """Lingers between batches under load, to amortize the cost of a batch. A single event is never delayed.

    A large batch raises the p99 latency of requests, so the linger is long only at a high event rate.
    """

    is_secondary = False  # lingers longer, so that another process's relay publishes most rows

    def __init__(self) -> None:
        super().__init__("The relay", self._relay_and_linger, interval=POLL_SECONDS)

    def _relay_and_linger(self) -> bool:
        count = relay_batch()
        if 1 < count < BATCH_SIZE:
            if self.is_secondary:
                time.sleep(min(count * SECONDARY_LINGER_SECONDS_PER_MESSAGE, POLL_SECONDS))
            else:
                self._wait_for_arrivals(
                    min(MIN_LINGER_SECONDS + count * LINGER_SECONDS_PER_MESSAGE, MAX_LINGER_SECONDS)
                )
        return count > 1

    def _wait_for_arrivals(self, timeout: float) -> None:
        """Return early when a burst of this process's events ends. Other processes' events do not wake the relay."""
        deadline = time.monotonic() + timeout
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            had_arrivals = self._wake_event.is_set()
            self._wake_event.clear()
            time.sleep(min(remaining_seconds, MIN_LINGER_SECONDS))
            if had_arrivals and not self._wake_event.is_set():
                return


relay = _Relay()
