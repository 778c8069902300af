"""Enforces violations: records a detection, raises an alert and, if the rule requires it, bans the client."""

import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import attrgetter
from typing import Any

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from argos_site.bus.alerts import raise_alert, report_condition
from argos_site.bus.events import CardBlockRequested
from argos_site.bus.outbox import emit
from argos_site.core.addresses import Address
from argos_site.core.durations import format_duration
from sentinel.bans.cache import ban_cache
from sentinel.bans.service import add_ban
from sentinel.geo import find_origin
from sentinel.models import Ban, Detection
from sentinel.rules.cache import rule_cache
from sentinel.rules.decision import count_recent_bans, is_possible_proxy, requires_ban
from sentinel.rules.definitions import Action, Mode
from sentinel.rules.detection import ClientContext
from sentinel.windows.local import RuleIncrement
from sentinel.windows.store import get_limiter_state, get_windows

SENTINEL = "sentinel"
SUPPRESSION_SECONDS = 600
MAX_EVIDENCE_TIMESTAMPS = 60
MAX_SUPPRESSION_COUNT = 50_000


def get_client_context(address: Address, at: float, evidence: str) -> ClientContext | None:
    """Return None if the client is allowlisted, or if `at` is no later than the end of its last ban."""
    status = ban_cache.get_status(address, time.time())
    if status.is_allowlisted or at <= status.ends_at:
        return None
    return ClientContext(rule_cache.rules, address, at, status.ends_at, evidence)


def needs_enforcement(violation: RuleIncrement) -> bool:
    """Return whether `violation` is neither already banned nor suppressed. Runs no query."""
    if requires_ban(violation):
        return ban_cache.get_status(violation.address, now := time.time()).ends_at <= now
    return get_limiter_state().suppressed_until.get(_get_suppression_key(violation), 0) < time.monotonic()


def enforce_violations(violations: Iterable[RuleIncrement]) -> None:
    """Enforce the latest violation of each rule and subject."""
    by_time = sorted(violations, key=attrgetter("at"))
    for violation in {(violation.rule.name, violation.subject): violation for violation in by_time}.values():
        if needs_enforcement(violation):
            _enforce_violation(violation)


def ban_if_not_banned(
    address: Address, *, rule: str, reason: str, get_ban_seconds: Callable[[int], int], evidence: dict[str, Any]
) -> Ban | None:
    """Ban the client and return the ban, or None if it has one. `get_ban_seconds` takes the earlier ban count."""
    ban_cache.begin_change()  # serializes concurrent bans, and refreshes a stale cache at commit
    if Ban.objects.filter(target=address.client).active().exists():
        return None
    earlier_ban_count = _count_earlier_bans(address)
    evidence = {"address": address.text, "earlier_bans": earlier_ban_count, **evidence}
    return add_ban(
        target=address.client,
        seconds=get_ban_seconds(earlier_ban_count),
        rule=rule,
        reason=reason,
        performed_by=SENTINEL,
        evidence=evidence,
    )


def _count_earlier_bans(address: Address) -> int:
    bans = Ban.objects.filter(target=address.client, created_by=SENTINEL, lifted_by="")
    start_times = bans.values_list("created_at", flat=True)
    return count_recent_bans((started_at.timestamp() for started_at in start_times), time.time())


def _is_older_than_ban(violation: RuleIncrement) -> bool:
    """Return whether a ban that had started at `violation.at` would have expired by now."""
    rule, age_seconds = violation.rule, time.time() - violation.at
    return age_seconds > rule.ban_seconds and age_seconds > rule.get_ban_seconds(_count_earlier_bans(violation.address))


@transaction.atomic
def _enforce_violation(violation: RuleIncrement) -> None:
    rule = violation.rule
    summary = f"{violation.subject} exceeded {rule.threshold} {rule.unit} in {format_duration(rule.window)}."
    if requires_ban(violation) and not _is_older_than_ban(violation):
        _ban_client(violation, summary)
        return
    blocks_card = rule.action == Action.BLOCK_CARD
    suppression_seconds = rule.ban_seconds if blocks_card else max(SUPPRESSION_SECONDS, rule.window)
    transaction.on_commit(partial(_suppress_alerts, violation, suppression_seconds))
    recent_detections = Detection.objects.filter(
        subject=violation.subject,
        rule=rule.name,
        rule_revision=rule.revision,
        created_at__gt=timezone.now() - timedelta(seconds=suppression_seconds),
    )
    if rule.mode == Mode.SHADOW:
        if not recent_detections.exists():
            _record_detection(
                violation, f"{summary} The rule is in shadow mode, so no action was taken.", was_enforced=False
            )
    elif blocks_card:
        if not recent_detections.filter(was_enforced=True).exists():
            _request_card_block(violation, summary)
    elif requires_ban(violation):
        if not recent_detections.exists():
            detail = f"{summary} The events arrived after the ban would have expired, so no action was taken."
            _record_detection(violation, detail, was_enforced=False)
    elif rule.action != Action.ALERT and is_possible_proxy(violation.address):
        _report_possible_proxy(violation, summary)
    elif not recent_detections.filter(was_enforced=True).exists():
        outcome = "Its requests over the limit get 429." if rule.throttles else "No client was blocked."
        _record_and_alert(violation, f"{summary} {outcome}")


def _ban_client(violation: RuleIncrement, summary: str) -> None:
    offsets = [round(violation.at - at, 3) for at in get_windows().get_timestamps(violation)[-MAX_EVIDENCE_TIMESTAMPS:]]
    evidence = {"last_seen": violation.evidence, "seconds_before_that": offsets}
    if ban := ban_if_not_banned(
        violation.address,
        rule=violation.rule.name,
        reason=summary,
        get_ban_seconds=violation.rule.get_ban_seconds,
        evidence=evidence,
    ):
        duration = format_duration(violation.rule.get_ban_seconds(ban.evidence["earlier_bans"]))
        detail = f"{summary} {ban.target} is banned for {duration} (reference {ban.reference})."
        _record_detection(violation, detail, was_enforced=True)
        _raise_rule_alert(violation, detail, reverse("admin:sentinel_ban_change", args=[ban.pk]))


def _request_card_block(violation: RuleIncrement, summary: str) -> None:
    seconds, violated_at = violation.rule.ban_seconds, datetime.fromtimestamp(violation.at, UTC)
    emit(CardBlockRequested(violation.card_fingerprint, seconds, summary, time_stamp=violated_at))
    detail = f"{summary} The card is blocked for {format_duration(seconds)} from the time of that event."
    _record_and_alert(violation, detail)


def _record_and_alert(violation: RuleIncrement, detail: str) -> None:
    detection = _record_detection(violation, detail, was_enforced=True)
    _raise_rule_alert(violation, detail, reverse("admin:sentinel_detection_change", args=[detection.pk]))


def _report_possible_proxy(violation: RuleIncrement, summary: str) -> None:
    detail = f"{summary} It may be your proxy, so it was not refused. Set ARGOS_TRUSTED_PROXIES."
    report_condition(type="Set ARGOS_TRUSTED_PROXIES", detail=detail, source_ip=violation.address.text)


def _record_detection(violation: RuleIncrement, detail: str, *, was_enforced: bool) -> Detection:
    return Detection.objects.create(
        rule=violation.rule.name,
        rule_revision=violation.rule.revision,
        subject=violation.subject,
        address=violation.address.text,
        action=violation.rule.action,
        was_enforced=was_enforced,
        detail=detail,
        **find_origin(violation.address.text)._asdict(),
    )


def _raise_rule_alert(violation: RuleIncrement, detail: str, link: str) -> None:
    raise_alert(
        type=violation.rule.alert_type,
        severity=violation.rule.severity,
        source_ip=violation.address.text,
        detail=detail,
        link=link,
    )


def _suppress_alerts(violation: RuleIncrement, seconds: int) -> None:
    suppressed_until = get_limiter_state().suppressed_until
    if len(suppressed_until) > MAX_SUPPRESSION_COUNT:
        suppressed_until.clear()  # safe: this only saves a query, and the Detection table is authoritative
    suppressed_until[_get_suppression_key(violation)] = time.monotonic() + seconds


def _get_suppression_key(violation: RuleIncrement) -> tuple[str, int, str]:
    """Include the rule's revision, so that a change to the rule ends its suppressions."""
    return violation.rule.name, violation.rule.revision, violation.subject
