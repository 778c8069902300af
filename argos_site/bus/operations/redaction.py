"""Rewrites the messages that Argos keeps: stored messages, pending copies and dead letters."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import msgspec

from argos_site.bus import pending, topology
from argos_site.bus.backends.registry import get_bus
from argos_site.bus.events import Event
from argos_site.bus.message_store import UNROUTABLE
from argos_site.bus.messages import Message
from argos_site.bus.models import PendingBatch, StoredMessage

type Redactor = Callable[[Message], Message]


def redact_messages(event_types: Collection[type[Event]], redact: Redactor) -> None:
    """Replace each kept message of the queues of `event_types`, and each unroutable one, with `redact(message)`."""
    queues = [queue for queue in topology.queues.values() if queue.event in event_types]
    queue_names = [queue.name for queue in queues]
    for row in StoredMessage.objects.filter(queue_name__in=[*queue_names, UNROUTABLE]).iterator():
        message = msgspec.msgpack.decode(row.message, type=Message)
        if (redacted := redact(message)) != message:
            StoredMessage.objects.filter(pk=row.pk).update(message=msgspec.msgpack.encode(redacted))
    for batch in PendingBatch.objects.filter(queue_name__in=queue_names).iterator(chunk_size=20):
        messages = pending.decode_batch(batch)
        if (redacted_batch := [redact(message) for message in messages]) != messages:
            PendingBatch.objects.filter(pk=batch.pk).update(messages=pending.encode_batch(redacted_batch))
    for queue in queues:
        get_bus(queue.broker).scan_dead_letters(queue, partial(_replace_dead_letters, queue, redact))


def _replace_dead_letters(queue: topology.Queue[Any], redact: Redactor, messages: list[Message]) -> list[Message]:
    """A broker cannot edit a message, so append the redacted copies, and return the originals for deletion."""
    pairs = [(message, redacted) for message in messages if (redacted := redact(message)) != message]
    if pairs:
        get_bus(queue.broker).send(queue.dead_letter_queue_name, [redacted for _, redacted in pairs])
    return [message for message, _ in pairs]
