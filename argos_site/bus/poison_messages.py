"""Detects poison messages: those that crash the process or time out, and would be redelivered indefinitely."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db.models import F
from django.utils import timezone

from argos_site.bus.messages import Message, build_deduplication_key
from argos_site.bus.models import DeliveryAttempt
from argos_site.db.bulk import insert_rows

MAX_CRASH_COUNT = 3
MAX_LOCK_SECONDS = 2

# Keys whose crash_count was incremented for an attempt that ended in an outage, not in a crash.
_keys_to_decrement: set[bytes] = set()
_decrement_lock = threading.Lock()


class _RedeliveryLock:
    """Serializes redeliveries; otherwise a crash would also count against messages on other queues.

    It expires after MAX_LOCK_SECONDS, so that a slow or hung handler does not block the other queues.
    """

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._expires_at = 0.0

    @contextmanager
    def acquire(self) -> Iterator[None]:
        with self._condition:
            while (remaining_seconds := self._expires_at - time.monotonic()) > 0:
                self._condition.wait(remaining_seconds)
            self._expires_at = expires_at = time.monotonic() + MAX_LOCK_SECONDS
        try:
            yield
        finally:
            with self._condition:
                if self._expires_at == expires_at:
                    self._expires_at = 0
                    self._condition.notify_all()


_redelivery_lock = _RedeliveryLock()


def _build_key(queue_name: str, message: Message) -> bytes:
    return build_deduplication_key(queue_name, (message.id or "").encode() + message.body)


def get_crash_counts(queue_name: str, messages: Sequence[Message]) -> list[int]:
    with _decrement_lock:
        DeliveryAttempt.objects.filter(key__in=_keys_to_decrement).update(crash_count=F("crash_count") - 1)
        _keys_to_decrement.clear()
    keys = [_build_key(queue_name, message) for message in messages]
    crash_counts = {
        bytes(key): crash_count
        for key, crash_count in DeliveryAttempt.objects.filter(key__in=keys).values_list("key", "crash_count")
    }
    return [crash_counts.get(key, 0) for key in keys]


@contextmanager
def track_delivery_attempt(queue_name: str, messages: Sequence[Message]) -> Iterator[None]:
    """Increment each message's crash_count before the block, and delete its row if the block completes."""
    keys = {_build_key(queue_name, message) for message in messages}
    with _redelivery_lock.acquire():
        insert_rows(
            DeliveryAttempt,
            ["key"],
            [(key,) for key in sorted(keys)],
            shared={"crash_count": 1, "first_attempted_at": timezone.now()},
            on_conflict='("key") DO UPDATE SET crash_count = bus_deliveryattempt.crash_count + 1',
        )
        try:
            yield
            DeliveryAttempt.objects.filter(key__in=keys).delete()
        except Exception:  # TimeLimitExceeded is a BaseException, so a timeout stays counted
            with _decrement_lock:
                _keys_to_decrement.update(keys)
            raise
