"""Creates and lifts bans."""

import secrets
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from argos_site.audit import get_values, record_action, record_expiry
from argos_site.core.addresses import parse_target
from argos_site.core.errors import ConflictError, NotFoundError
from sentinel.bans.cache import ban_cache
from sentinel.bans.overlaps import get_covering_bans, resolve_stored_target
from sentinel.geo import find_origin
from sentinel.models import Ban


@transaction.atomic
def add_ban(
    *,
    target: str,
    seconds: int,
    performed_by: str,
    reason: str = "",
    rule: str = "manual",
    evidence: dict[str, Any] | None = None,
) -> Ban:
    """Create a ban, replacing a shorter ban on `target`. Raise ConflictError if it has a longer one."""
    target, revision = parse_target(target), ban_cache.begin_change()
    expires_at = timezone.now() + timedelta(seconds=seconds)
    if longer_ban := Ban.objects.filter(target=target, expires_at__gt=expires_at).first():
        raise ConflictError(
            f"{target} is already banned until {longer_ban.expires_at:%Y-%m-%d %H:%M} UTC. "
            "To shorten that ban, lift it first."
        )
    _expire_bans(target, performed_by, revision)
    ban = Ban.objects.create(
        target=target,
        rule=rule,
        reference=secrets.token_hex(5).upper(),
        reason=reason,
        evidence=evidence or {},
        created_by=performed_by,
        expires_at=expires_at,
        revision=revision,
        **find_origin(target)._asdict(),
    )
    record_action("Banned", ban, new=get_values(ban, ["expires_at"]))
    return ban


@transaction.atomic
def lift_ban(*, target: str, performed_by: str) -> Ban:
    """Expire and return the active ban on `target`. This also resets its counters."""
    revision = ban_cache.begin_change()
    target = resolve_stored_target(target, Ban.objects.active())
    if not _expire_bans(target, performed_by, revision):
        raise NotFoundError(f"There is no active ban on {target}.{_describe_covering_ban(target)}")
    return Ban.objects.filter(target=target)[0]


def _expire_bans(target: str, performed_by: str, revision: int) -> int:
    bans = Ban.objects.active().filter(target=target)
    record_expiry("Lifted", bans)
    return bans.update(expires_at=timezone.now(), lifted_by=performed_by, revision=revision)


def _describe_covering_ban(target: str) -> str:
    if not (covering_ban := get_covering_bans(target).first()):
        return ""
    return f" It is in the banned range {covering_ban.target}: lift that ban, or allowlist the address."
