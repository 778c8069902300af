"""One queue's consumer on the in-memory bus. A message stays in the database until it is acknowledged."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error as DatabaseError
from django.db import close_old_connections
from django.db.models import Max
from django.utils import timezone

from argos_site.bus.base import BusUnavailableError
from argos_site.bus.message_store import decode_stored_message, get_stored_messages
from argos_site.bus.messages import Message

MAX_BATCH_SIZE = 1000


class MemorySubscription:
    """`ack` and `requeue` cannot fail: they leave the database work to the next `fetch_batch`."""

    def __init__(self, queue_name: str, wake_event: threading.Event, *, prefetch: int, threads: int) -> None:
        self._rows = get_stored_messages(queue_name)
        self._wake_event = wake_event
        self._batch_size = min(MAX_BATCH_SIZE, max(1, prefetch // threads))
        self._lock = threading.Lock()
        self._delivered_ids: set[int] = set()  # until their rows are deleted
        self._acked_ids: set[int] = set()
        self._requeued_ids: set[int] = set()
        with _translate_database_errors():
            # The previous subscription may have ended in a crash while it handled any of the existing rows.
            self._last_inherited_id = self._rows.aggregate(last_id=Max("pk", default=0))["last_id"]

    def fetch_batch(self, timeout: float) -> list[Message]:
        self._wake_event.clear()
        with _translate_database_errors():
            self._delete_acked_rows()
            batch = self._read_due_messages()
        if not batch:
            self._wake_event.wait(timeout)
        return batch

    def ack(self, messages: list[Message]) -> None:
        with self._lock:
            self._acked_ids.update(message.tag for message in messages)
        self._wake_event.set()

    def requeue(self, messages: list[Message]) -> None:
        with self._lock:
            self._requeued_ids.update(message.tag for message in messages)
            self._delivered_ids.difference_update(message.tag for message in messages)
        self._wake_event.set()

    def close(self) -> None:
        with suppress(DatabaseError):  # the rows are then redelivered, and deduplicated
            self._delete_acked_rows()

    def _delete_acked_rows(self) -> None:
        with self._lock:
            acked_ids = self._acked_ids.copy()
        if acked_ids:
            self._rows.filter(pk__in_integers=acked_ids).delete()
        with self._lock:
            for ids in (self._acked_ids, self._delivered_ids, self._requeued_ids):
                ids.difference_update(acked_ids)

    def _read_due_messages(self) -> list[Message]:
        with self._lock:
            delivered_ids = self._delivered_ids.copy()
        due = self._rows.filter(due_at__lte=timezone.now()).exclude(pk__in_integers=delivered_ids)
        rows = due.order_by("due_at", "pk").values_list("pk", "message")[: self._batch_size]
        batch = [decode_stored_message(row_id, encoded) for row_id, encoded in rows]
        with self._lock:
            for message in batch:
                message.redelivered = message.tag <= self._last_inherited_id or message.tag in self._requeued_ids
                self._delivered_ids.add(message.tag)
        return batch


@contextmanager
def _translate_database_errors() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        raise BusUnavailableError(f"The in-memory bus cannot use the database: {error}") from error
    finally:
        close_old_connections()
