"""The guard's decision, shared by the live guard, /sentinel/check and log replay. It runs no database query."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
from django.conf import settings

from argos_site.core.addresses import PRIVATE_NETWORKS, Address
from sentinel.bans.cache import BanStatus
from sentinel.rules.definitions import Action, Rule
from sentinel.rules.detection import ClientContext
from sentinel.windows.local import LocalWindows, RuleIncrement

BAN_HISTORY_SECONDS = 7 * 86_400


class GuardRequest(msgspec.Struct, gc=False):
    address: Address
    at: float
    method: str
    path: str
    ban_status: BanStatus
    idempotency_key: str = ""
    may_be_cross_site: bool = False  # another site may have made a browser send it, so it cannot cause a ban
    is_invalid: bool = False  # it was evaluated on arrival, and then answered with one of INVALID_REQUEST_STATUSES


class Decision(msgspec.Struct, frozen=True, gc=False):
    retry_after_seconds: float = 0  # 0 if the request is to be served
    violations: Sequence[RuleIncrement] = ()  # for the caller to record, and to ban for


SERVE = Decision()


def evaluate_requests(
    requests: Sequence[GuardRequest], *, rules: Mapping[str, Rule], windows: LocalWindows
) -> list[Decision]:
    """Count the requests in `windows`, in one call, and decide for each whether to serve it."""
    increment_lists = [_count_request(request, rules) for request in requests]
    windows.add([increment for increments in increment_lists for increment in increments])
    decisions, throttled_violations = [], []
    for request, increments in zip(requests, increment_lists, strict=True):
        violations = [increment for increment in increments if increment.retry_after_seconds]
        if violations and not request.may_be_cross_site and any(map(_escalates_to_ban, violations)):
            throttled_violations.append((violations, _get_context(request, rules).count_throttled_request()))
        decisions.append(_decide(request, violations))
    if throttled_violations:
        windows.add([increment for _, increments in throttled_violations for increment in increments])
        for violations, increments in throttled_violations:
            violations += [increment for increment in increments if increment.retry_after_seconds]
    return decisions


def _get_context(request: GuardRequest, rules: Mapping[str, Rule]) -> ClientContext:
    return ClientContext(rules, request.address, request.at, request.ban_status.ends_at)


def _count_request(request: GuardRequest, rules: Mapping[str, Rule]) -> list[RuleIncrement]:
    if request.ban_status.ends_at > request.at or request.ban_status.is_allowlisted:
        return []
    context = _get_context(request, rules)
    if request.is_invalid:
        return [] if request.may_be_cross_site else context.count_invalid_request(request.method, request.path)
    return context.count_request(request.method, request.path, request.idempotency_key)


def _escalates_to_ban(violation: RuleIncrement) -> bool:
    """Return whether the 429 counts for `throttled_flood`. It does not if the rule can never ban."""
    return violation.rule.throttles and Action.BAN in violation.rule.actions


def _decide(request: GuardRequest, violations: list[RuleIncrement]) -> Decision:
    if request.ban_status.ends_at > request.at:
        return Decision(request.ban_status.ends_at - request.at)
    if not violations:
        return SERVE
    delays = [violation.retry_after_seconds for violation in violations if requires_refusal(violation)]
    if request.may_be_cross_site:
        violations = [violation for violation in violations if not requires_ban(violation)]
    return Decision(max(delays, default=0), violations)


def requires_refusal(violation: RuleIncrement) -> bool:
    return (violation.rule.bans or violation.rule.throttles) and not is_possible_proxy(violation.address)


def requires_ban(violation: RuleIncrement) -> bool:
    return violation.rule.bans and requires_refusal(violation)


def is_possible_proxy(address: Address) -> bool:
    """Without ARGOS_TRUSTED_PROXIES a private address may be a proxy, and refusing it would refuse every client."""
    return settings.ARGOS_TRUSTED_PROXIES is None and address in PRIVATE_NETWORKS


def count_recent_bans(ban_start_times: Iterable[float], now: float) -> int:
    """Count the earlier bans that lengthen a ban starting at `now`."""
    return sum(started_at > now - BAN_HISTORY_SECONDS for started_at in ban_start_times)
