"""Matches each configured URL to its Channel row by fingerprint, so that its index in the setting is irrelevant."""

import re
from itertools import count

from django.db import transaction
from django.db.models import QuerySet

from notify.channels.transports import Transport, get_fingerprints, get_transports
from notify.models import Channel


def get_channels() -> QuerySet[Channel]:
    """Return the configured channels, creating or reassigning rows when the settings have changed."""
    fingerprints = get_fingerprints()
    configured = Channel.objects.filter(fingerprint__in=fingerprints.values(), is_removed=False).order_by("name")
    if configured.count() < len(fingerprints):
        _assign_rows(fingerprints)
    return configured


def get_transport(channel: Channel) -> Transport:
    default_names = {fingerprint: name for name, fingerprint in get_fingerprints().items()}
    return get_transports()[default_names[channel.fingerprint]]


@transaction.atomic
def _assign_rows(fingerprints: dict[str, str]) -> None:
    rows = {row.name: row for row in Channel.objects.select_for_update(no_key=True).order_by("name")}
    known_fingerprints = {row.fingerprint for row in rows.values()}
    Channel.objects.filter(fingerprint__in=fingerprints.values()).update(is_removed=False)
    for default_name, fingerprint in fingerprints.items():
        if fingerprint in known_fingerprints:
            continue
        scheme = _get_scheme(default_name)
        # A URL that replaces one of the same scheme is an edit, such as a new token: it keeps the row.
        replaced_rows = [
            row
            for row in rows.values()
            if _get_scheme(row.name) == scheme and not row.is_removed and row.fingerprint not in fingerprints.values()
        ]
        if replaced_rows:
            row = min(replaced_rows, key=lambda row: row.name != default_name)
            if row.fingerprint:  # empty for a row of release 0.1.0, whose URL is presumably unchanged
                row.last_sent_at = None
            row.fingerprint = fingerprint
            row.save(update_fields=["fingerprint", "last_sent_at"])
        else:
            names = (scheme if number == 1 else f"{scheme}-{number}" for number in count(1))
            row = Channel(name=next(name for name in names if name not in rows), fingerprint=fingerprint)
            rows[row.name] = row
            Channel.objects.bulk_create([row], ignore_conflicts=True)  # another process may insert it concurrently


def _get_scheme(name: str) -> str:
    return re.sub(r"-\d+$", "", name)
