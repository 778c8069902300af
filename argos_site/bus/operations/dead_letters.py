"""Lists, replays and discards dead letters. `queue_name` is the name of the source queue, or UNROUTABLE."""

import hashlib
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from argos_site.audit import record_action
from argos_site.bus import pending, topology
from argos_site.bus.backends.registry import get_bus
from argos_site.bus.base import MessageSelector
from argos_site.bus.message_store import UNROUTABLE, scan_stored_messages
from argos_site.bus.messages import Message
from argos_site.bus.models import DeadLetter
from argos_site.bus.operations.status import get_bus_status
from argos_site.bus.outbox import emit_messages
from argos_site.core.errors import ConflictError, NotFoundError, UnavailableError
from argos_site.db.locks import acquire_process_lock

PAGE_SIZE = 100
LOCK_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class DeadLetterEntry:
    id: str
    queue_name: str
    message: Message

    @property
    def failed_at(self) -> datetime | None:
        return datetime.fromtimestamp(int(self.message.failed_at), UTC) if self.message.failed_at else None

    @property
    def route(self) -> str:
        return f"{self.message.exchange or '(default exchange)'} {self.message.routing_key}"

    @property
    def reason(self) -> str:
        return self.message.reason or "Dead-lettered by the broker or another service"

    @property
    def text(self) -> str:
        return self.message.body.decode(errors="backslashreplace")


@dataclass(frozen=True)
class Snapshot:
    """Identifies the dead letters that a page counted, which can be too many for a form to list."""

    count: int
    first_page_digest: str
    taken_at: float


@dataclass(frozen=True)
class DeadLetterPage:
    counts: dict[str, int]  # by queue name, without the empty queues
    queue_name: str
    entries: list[DeadLetterEntry]
    snapshot: Snapshot


type Selection = Collection[str] | Snapshot | None  # entry ids, what a page counted, or None for all


def get_queue_names() -> list[str]:
    return [*topology.queues, UNROUTABLE]


def list_dead_letters(
    queue_name: str, *, limit: int | None = None, ids: Collection[str] | None = None
) -> list[DeadLetterEntry]:
    """Return the dead letters of `queue_name`, oldest first. `limit` is applied before the `ids` filter."""
    with _acquire_scan_lock():
        return _read_entries(queue_name, limit=limit, ids=ids)


def get_first_page(queue_name: str) -> DeadLetterPage:
    """Return the oldest dead letters of `queue_name` or, if it has none, of the first queue that has some."""
    with _acquire_scan_lock():
        status = get_bus_status().require_main_broker()
        counts = {name: stats.dead for name, stats in status.queues.items()} | {UNROUTABLE: status.unroutable}
        counts = {name: count for name, count in counts.items() if count}
        queue_name = queue_name if queue_name in counts else next(iter(counts), "")
        count = counts.get(queue_name, 0)
        entries = _read_entries(queue_name, limit=min(count, PAGE_SIZE)) if count else []
    return DeadLetterPage(counts, queue_name, entries, Snapshot(count, _compute_digest(entries), time.time()))


@contextmanager
def _acquire_scan_lock() -> Iterator[None]:
    """Serialise scans: RabbitMQ hides the messages that one holds from other scans and from the queue's count."""
    with acquire_process_lock("dead-letters", wait=True, timeout_seconds=LOCK_TIMEOUT_SECONDS) as is_acquired:
        if not is_acquired:
            raise UnavailableError(
                f"Another request or command held the dead-letter lock for {LOCK_TIMEOUT_SECONDS} seconds, "
                "so nothing was done. Try again when it has finished."
            )
        yield


def _read_entries(queue_name: str, *, limit: int | None, ids: Collection[str] | None = None) -> list[DeadLetterEntry]:
    entries: list[DeadLetterEntry] = []

    def collect_entries(messages: list[Message]) -> list[Message]:
        entries.extend(
            DeadLetterEntry(_build_entry_id(message), queue_name, message)
            for message in _filter_messages(messages, ids)
        )
        return []

    _scan_dead_letters(queue_name, collect_entries, limit)
    return entries


def replay_dead_letters(queue_name: str, selection: Selection) -> int:
    """Resend the dead letters in `selection` to `queue_name` only, with their retry count reset."""
    return _remove_dead_letters(
        "Replayed",
        queue_name,
        selection,
        emit_messages if queue_name == UNROUTABLE else partial(_requeue_messages, queue_name),
    )


def discard_dead_letters(queue_name: str, selection: Selection) -> int:
    return _remove_dead_letters("Discarded", queue_name, selection, lambda messages: None)


def _requeue_messages(queue_name: str, messages: list[Message]) -> None:
    queue = topology.queues[queue_name]
    bus, replays = get_bus(queue.broker), [queue.prepare_replay(message) for message in messages]
    bus.send(queue_name, replays)
    if bus.can_lose_messages:
        pending.track_sent_messages(queue_name, replays)


def _remove_dead_letters(
    action: str, queue_name: str, selection: Selection, before_removal: Callable[[list[Message]], None]
) -> int:
    removed_count = 0

    def select_messages(messages: list[Message]) -> list[Message]:
        nonlocal removed_count
        if selected := _filter_messages(messages, selection):
            before_removal(selected)
        removed_count += len(selected)
        return selected

    try:
        with _acquire_scan_lock():
            limit = None
            if isinstance(selection, Snapshot):
                _check_snapshot(queue_name, selection)
                limit = selection.count
            _scan_dead_letters(queue_name, select_messages, limit)
    finally:  # the broker has no rollback, so a scan that fails may have removed some
        if removed_count:
            record_action(action, DeadLetter, label=queue_name, new={"count": removed_count})
    return removed_count


def _scan_dead_letters(queue_name: str, selector: MessageSelector, limit: int | None) -> None:
    if queue_name == UNROUTABLE:
        scan_stored_messages(UNROUTABLE, selector, limit=limit)
    elif queue := topology.queues.get(queue_name):
        get_bus(queue.broker).scan_dead_letters(queue, selector, limit=limit)
    else:
        raise NotFoundError(f"Unknown queue {queue_name!r}. Choose from {', '.join(get_queue_names())}.")


def _check_snapshot(queue_name: str, snapshot: Snapshot) -> None:
    entries = _read_entries(queue_name, limit=min(snapshot.count, PAGE_SIZE))
    if _compute_digest(entries) != snapshot.first_page_digest:
        raise ConflictError(
            f"Dead letters were removed from {queue_name} after you opened the page, so nothing was done. "
            "Check the list, and try again."
        )


def _compute_digest(entries: list[DeadLetterEntry]) -> str:
    return hashlib.sha256("".join(entry.id for entry in entries).encode()).hexdigest()


def _filter_messages(messages: list[Message], selection: Selection) -> list[Message]:
    if isinstance(selection, Snapshot):
        # A removal after the first page leaves the digest unchanged, and moves a newer message into the first `count`.
        return [message for message in messages if int(message.failed_at or 0) <= selection.taken_at]
    return [message for message in messages if selection is None or _build_entry_id(message) in selection]


def _build_entry_id(message: Message) -> str:
    """Derive an id from the content, because the broker assigns none to a queued message."""
    return hashlib.sha256(f"{message.id} {message.failed_at}".encode() + message.body).hexdigest()[:12]
