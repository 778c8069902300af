"""Adds and removes allowlist entries."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from argos_site.audit import get_values, record_action, record_expiry
from argos_site.core.addresses import parse_target
from argos_site.core.errors import ConflictError, InvalidInputError, NotFoundError
from sentinel.bans.cache import ban_cache
from sentinel.bans.overlaps import resolve_stored_target
from sentinel.models import MAX_REASON_LENGTH, AllowedAddress


@transaction.atomic
def add_to_allowlist(*, target: str, performed_by: str, seconds: int | None = None, reason: str = "") -> AllowedAddress:
    """Create an entry, which is permanent without `seconds`. Raise ConflictError if `target` has a longer one."""
    target = parse_target(target)
    if len(reason) > MAX_REASON_LENGTH:
        raise InvalidInputError(f"The reason has {len(reason)} characters, and the limit is {MAX_REASON_LENGTH}.")
    ban_cache.begin_change()
    expires_at = timezone.now() + timedelta(seconds=seconds) if seconds else None
    entries = AllowedAddress.objects.filter(target=target)
    if expires_at and (longer_entry := entries.exclude(expires_at__lte=expires_at).first()):
        period = f"until {longer_entry.expires_at:%Y-%m-%d %H:%M} UTC" if longer_entry.expires_at else "permanently"
        raise ConflictError(f"{target} is already allowed {period}. To shorten that entry, remove it first.")
    record_expiry("Replaced", entries)
    entries.delete()
    entry = AllowedAddress.objects.create(target=target, reason=reason, expires_at=expires_at, created_by=performed_by)
    record_action("Allowed", entry, new=get_values(entry, ["expires_at"]))
    return entry


@transaction.atomic
def remove_from_allowlist(*, target: str) -> None:
    ban_cache.begin_change()
    target = resolve_stored_target(target, AllowedAddress.objects.all())
    entries = AllowedAddress.objects.filter(target=target)
    record_expiry("Removed", entries)
    if not entries.delete()[0]:
        raise NotFoundError(f"{target} is not on the allowlist.")
