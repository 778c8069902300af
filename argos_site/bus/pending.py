"""Keeps a copy of each local message until its queue has settled it, so that `resending` can replace a lost one.

A message is settled once it is handled, dead-lettered, or superseded by its retry, which is tracked in turn.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from compression import zstd
from datetime import timedelta
from functools import cache
from typing import Any

import msgspec
from django.utils import timezone

from argos_site.bus import inbox, topology
from argos_site.bus.events import Header, is_local_message
from argos_site.bus.messages import NO_ROUTE_REASON, Message, build_deduplication_key
from argos_site.bus.models import PendingBatch
from argos_site.db.bulk import insert_rows


def encode_batch(messages: Sequence[Message]) -> bytes:
    """A queue's messages are so alike that compressing them is cheaper than sending them to the database."""
    return zstd.compress(msgspec.msgpack.encode(messages), level=1)


def decode_batch(batch: PendingBatch) -> list[Message]:
    return msgspec.msgpack.decode(zstd.decompress(batch.messages), type=list[Message])


def track_published_messages(
    messages: Sequence[Message], rejected: Sequence[Message], queue_names: Collection[str]
) -> list[Message]:
    """Store one row for each of `queue_names` that `messages` are routed to.

    Return those of `rejected` that resending cannot deliver. The others lacked only a binding.
    """
    get_destinations = cache(topology.get_destination_queues)
    unsendable_ids = {message.id for message in rejected if message.reason != NO_ROUTE_REASON}
    by_queue: dict[str, list[Message]] = defaultdict(list)
    for message in messages:
        if message.id and message.id not in unsendable_ids:
            for name in get_destinations(message.exchange, message.routing_key):
                by_queue[name].append(message)
    rows = [
        (name, encode_batch(batch), _build_id_key(name, batch[-1]))
        for name, batch in by_queue.items()
        if name in queue_names
    ]
    now = timezone.now()
    shared = {"created_at": now, "enqueued_at": now, "is_suspected_lost": False}
    insert_rows(PendingBatch, ["queue_name", "messages", "last_key"], rows, shared=shared)

    def is_recoverable(message: Message) -> bool:
        destinations = get_destinations(message.exchange, message.routing_key)
        is_tracked = bool(message.id) and message.id not in unsendable_ids
        return is_tracked and bool(destinations) and all(name in queue_names for name in destinations)

    return [message for message in rejected if not is_recoverable(message)]


def track_sent_messages(queue_name: str, messages: Sequence[Message], *, delay: int = 0) -> None:
    """Track the local retries or replays among `messages`. They reach `queue_name` after `delay` seconds."""
    if local_messages := _filter_local_messages(messages):
        now = timezone.now()
        PendingBatch.objects.create(
            queue_name=queue_name,
            messages=encode_batch(local_messages),
            created_at=now,
            enqueued_at=now + timedelta(seconds=delay),
        )


def record_failed_attempts(queue_name: str, messages: Sequence[Message]) -> None:
    """Settle `messages`, whose retries or dead letters the broker has confirmed."""
    inbox.insert_keys([_build_attempt_key(queue_name, message) for message in messages if message.id])


def drop_superseded_copies(queue_name: str, messages: Sequence[Message]) -> Sequence[Message]:
    """Drop each resent or redelivered message of which another copy has failed. It would be dead-lettered twice."""
    keys = {
        index: _build_attempt_key(queue_name, message)
        for index, message in enumerate(messages)
        if Header.RESENT in message.headers or (message.redelivered and is_local_message(message))
    }
    if not keys:
        return messages
    unknown_keys = inbox.get_unknown_keys(list(keys.values()))
    return [message for index, message in enumerate(messages) if index not in keys or keys[index] in unknown_keys]


def get_unsettled_messages(queue: topology.Queue[Any], batches: Sequence[PendingBatch]) -> list[list[Message]]:
    """Return the unsettled messages of each of `batches`. One query suffices if all were handled."""
    remaining = [decode_batch(batch) for batch in batches]
    for build_key in (
        lambda message: _build_id_key(queue.name, message),
        lambda message: _build_attempt_key(queue.name, message),
        lambda message: _build_identity_key(queue, message),
    ):
        keyed = [[(build_key(message), message) for message in messages] for messages in remaining]
        unknown_keys = inbox.get_unknown_keys([key for pairs in keyed for key, _ in pairs])
        remaining = [[message for key, message in pairs if key in unknown_keys] for pairs in keyed]
    return remaining


def _filter_local_messages(messages: Sequence[Message]) -> list[Message]:
    """Other header types, such as the broker's `x-death` tables, are not sent again and may not be encodable."""
    return [
        msgspec.structs.replace(
            message,
            redelivered=False,
            headers={
                name: int(value) if isinstance(value, int) else value
                for name, value in message.headers.items()
                if isinstance(name, str) and isinstance(value, str | int)
            },
        )
        for message in messages
        if message.id and is_local_message(message)
    ]


def _build_id_key(queue_name: str, message: Message) -> bytes:
    return build_deduplication_key(queue_name, (message.id or "").encode())


def _build_attempt_key(queue_name: str, message: Message) -> bytes:
    """`failed_at` distinguishes a replay from the first attempt: both have `attempts` 0."""
    return build_deduplication_key(queue_name, f"{message.id} {message.attempts} {int(message.failed_at)}".encode())


def _build_identity_key(queue: topology.Queue[Any], message: Message) -> bytes:
    """Return the inbox key of an event that overrides `get_identity`."""
    try:
        return build_deduplication_key(queue.name, queue.decode(message).get_identity(message))
    except Exception:  # the consumer dead-letters it, which records the attempt key
        return _build_id_key(queue.name, message)
