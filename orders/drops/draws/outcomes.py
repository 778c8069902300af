"""Closes entries, and emits the events from which their buyers are mailed."""

from collections.abc import Sequence

from argos_site.bus.order_events import EntryStep, EntryUpdated
from argos_site.bus.outbox import build_message, emit_messages
from orders.models import Cart, DrawEntry, Drop

Status = DrawEntry.Status

_RESULT_STATUSES = (Status.WON, Status.PAYMENT_FAILED, Status.NOT_DRAWN)


def close_entries(drop: Drop, entries: Sequence[DrawEntry], status: DrawEntry.Status) -> None:
    """A winner gets the order's confirmation. Any other mail goes only to an address that has had no result yet."""
    if not entries:
        return
    if status != Status.WON:
        # Filtered by `email` alone, because SQLite would otherwise prefer the index of the whole drop.
        rows = DrawEntry.objects.filter(email__in={entry.email for entry in entries})
        notified_emails = {
            email
            for email, drop_id, other_status in rows.values_list("email", "drop_id", "status")
            if drop_id == drop.pk and other_status in _RESULT_STATUSES
        }
        recipients = {entry.email: entry.pk for entry in entries if entry.email not in notified_emails}
        emit_entry_updates([EntryUpdated(EntryStep(status), pk, drop.name, email) for email, pk in recipients.items()])
    if status == Status.PAYMENT_FAILED:  # a failed payment unfreezes its cart, but this one cannot be paid again
        Cart.objects.filter(pk__in_integers=[entry.cart_id for entry in entries]).update(is_frozen=True)
    DrawEntry.objects.filter(pk__in_integers=[entry.pk for entry in entries]).update(status=status)


def emit_entry_updates(events: Sequence[EntryUpdated]) -> None:
    emit_messages([build_message(event, routing_key=f"entry.{event.step}") for event in events])
