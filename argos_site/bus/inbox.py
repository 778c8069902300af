"""Deduplicates messages, so that at-least-once delivery has each effect exactly once."""

from collections.abc import Sequence

from django.db import Error, close_old_connections, transaction
from django.utils import timezone

from argos_site.bus.events import Event
from argos_site.bus.messages import Received, build_deduplication_key
from argos_site.bus.models import HandledMessage
from argos_site.db.bulk import get_missing_values, insert_rows


def insert_keys(keys: Sequence[bytes]) -> set[bytes]:
    """Return the keys that were new. Inserts are sorted, so that concurrent consumers cannot deadlock."""
    rows = insert_rows(
        HandledMessage,
        ["key"],
        [(key,) for key in sorted(keys)],
        shared={"handled_at": timezone.now()},
        on_conflict="DO NOTHING",
        returning='"key"',
    )
    return {bytes(key) for (key,) in rows}


def get_unknown_keys(keys: Sequence[bytes]) -> set[bytes]:
    return {bytes(key) for key in get_missing_values(HandledMessage, "key", keys)} if keys else set()


def claim_messages[E](batch: Sequence[Received[E]]) -> list[Received[E]]:
    """Record `batch` as handled in the current transaction, and return the messages not handled before."""
    first_copies: dict[bytes, Received[E]] = {}
    for received in batch:
        first_copies.setdefault(received.key, received)
    new_keys = insert_keys(list(first_copies))
    return [received for key, received in first_copies.items() if key in new_keys]


def drop_legacy_duplicates[E: Event](queue_name: str, batch: list[Received[E]]) -> list[Received[E]]:
    """Drop the messages that an earlier release recorded as handled, under their legacy identity."""
    identities = [received.event.get_legacy_identity(received.message) for received in batch]
    keys = [identity and build_deduplication_key(queue_name, identity) for identity in identities]
    unknown_keys = get_unknown_keys([key for key in keys if key])
    return [received for received, key in zip(batch, keys, strict=True) if not key or key in unknown_keys]


def is_handled[E](received: Received[E]) -> bool:
    return HandledMessage.objects.filter(key=received.key).exists()


def is_database_writable() -> bool:
    """Probe with a write, to distinguish an outage, full disk or read-only replica from a message's own error."""
    close_old_connections()
    try:
        with transaction.atomic():
            insert_keys([b"probe"])
            transaction.set_rollback(True)
    except Error:
        return False
    return True
