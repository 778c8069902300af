"""Retention of the history of staff actions, and of Django's admin log."""

import re
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.admin.models import LogEntry
from django.utils import timezone

from argos_site.core.addresses import parse_address
from argos_site.models import AuditEntry

RETENTION_PERIOD = timedelta(days=730)
BATCH_SIZE = 500

_IPV4_PATTERN = re.compile(r"\b\d{1,3}(?:\.\d{1,3}){3}\b")
_IPV6_PATTERN = re.compile(r"(?<![\w:])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}(?!\w)", re.IGNORECASE)


def delete_expired_entries() -> None:
    cutoff = timezone.now() - RETENTION_PERIOD
    AuditEntry.objects.filter(performed_at__lt=cutoff).delete()
    LogEntry.objects.filter(action_time__lt=cutoff).delete()


def erase_logged_addresses() -> None:
    cutoff = timezone.now() - timedelta(days=settings.ARGOS_ADDRESS_DAYS)
    unprocessed = AuditEntry.objects.filter(performed_at__lt=cutoff, may_contain_addresses=True)
    while batch := list(unprocessed[:BATCH_SIZE]):
        for entry in batch:
            entry.record_label, entry.may_contain_addresses = _erase_addresses(entry.record_label), False
            entry.old_values, entry.new_values = _erase_values(entry.old_values), _erase_values(entry.new_values)
        AuditEntry.objects.bulk_update(batch, ["record_label", "old_values", "new_values", "may_contain_addresses"])
    entries = LogEntry.objects.filter(action_time__lt=cutoff).values_list("pk", "object_repr", "change_message")
    for entry_id, *texts in entries:
        if (erased_texts := [_erase_addresses(text) for text in texts]) != texts:
            object_repr, change_message = erased_texts
            LogEntry.objects.filter(pk=entry_id).update(object_repr=object_repr, change_message=change_message)


def _erase_values(values: dict[str, Any]) -> dict[str, Any]:
    return {name: _erase_addresses(value) if isinstance(value, str) else value for name, value in values.items()}


def _erase_addresses(text: str) -> str:
    for pattern in (_IPV4_PATTERN, _IPV6_PATTERN):
        # The replacement is no longer than the shortest address, so `object_repr` still fits its column.
        text = pattern.sub(lambda match: "**" if parse_address(match[0]) else match[0], text)
    return text
