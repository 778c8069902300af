"""Erases the personal data of closed entries. Their ranks stay, so a draw can still be checked against its seed."""

from collections.abc import Collection
from functools import partial
from itertools import batched

from django.db import transaction
from django.db.models import QuerySet
from msgspec.structs import replace

from argos_site.bus.messages import Message
from argos_site.bus.operations.redaction import redact_messages
from argos_site.bus.order_events import EntryStep, EntryUpdated
from argos_site.core.json import encode_json
from orders.drops.draws.outcomes import emit_entry_updates
from orders.models import DrawEntry

BATCH_SIZE = 500


def erase_closed_entries(entries: QuerySet[DrawEntry]) -> list[int]:
    """Return the ids of the entries that were erased."""
    entry_ids = list(entries.exclude(status__in=DrawEntry.OPEN).exclude(email="").values_list("pk", flat=True))
    for batch in batched(entry_ids, BATCH_SIZE, strict=False):
        with transaction.atomic():
            DrawEntry.objects.filter(pk__in_integers=batch).update(
                email="", shipping_address=None, identities=[], payment_method="", stripe_customer="", setup_intent=""
            )
            emit_entry_updates([EntryUpdated(EntryStep.ERASED, entry_id) for entry_id in batch])
    return entry_ids


def redact_entry_messages(entry_ids: Collection[int]) -> None:
    redact_messages([EntryUpdated], partial(_redact_message, entry_ids))


def _redact_message(entry_ids: Collection[int], message: Message) -> Message:
    try:
        if message.exchange == EntryUpdated.exchange:
            event = EntryUpdated.decode(message.body)
            if event.entry_id in entry_ids:
                return replace(message, body=encode_json(replace(event, email="")))
    except ValueError:
        pass  # a malformed dead letter, which Argos did not emit
    return message
