"""Runs the guard's decision offline, with bans and counters in memory."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from argos_site.core.addresses import Address, NetworkMap
from sentinel.bans.cache import ALLOWLISTED, NOT_BANNED, BanStatus
from sentinel.rules.decision import GuardRequest, count_recent_bans, evaluate_requests, requires_ban, requires_refusal
from sentinel.rules.definitions import Action, Mode, Rule
from sentinel.rules.detection import ClientContext
from sentinel.rules.request_types import (
    INVALID_REQUEST_STATUSES,
    LOGIN_PATH,
    STATIC_PREFIX,
    PurchaseType,
    get_purchase_type,
    is_asset,
    normalize_path,
)
from sentinel.windows.local import LocalWindows, RuleIncrement

ASSET_EXTENSIONS = (
    *(".css", ".js", ".map", ".woff2", ".woff", ".ttf"),
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".svg", ".ico"),
)
ASSET_STATUSES = ("200", "206", "304")


@dataclass
class SimulatedAction:
    target: str
    rule: str
    action: str
    at: float  # the time of the first violation
    times: int = 1


class RuleSimulator:
    """Treats rules in shadow mode as enforcing, to show what enforcing them would do."""

    def __init__(self, rules: Mapping[str, Rule], allowlist: NetworkMap[bool] | None = None) -> None:
        self._rules = {
            name: replace(rule, mode=Mode.ENFORCING) if rule.is_enabled else rule for name, rule in rules.items()
        }
        self._allowlist = allowlist
        self._windows = LocalWindows()
        self._ban_statuses: dict[str, BanStatus] = {}
        self._ban_start_times: dict[str, list[float]] = defaultdict(list)
        self.bans: list[SimulatedAction] = []
        self.non_ban_actions: dict[tuple[str, str], SimulatedAction] = {}
        self.refused_count = 0

    def simulate_request(self, address: Address, at: float, method: str, path: str) -> ClientContext | None:
        """Return the context in which to count the request's outcome, or None if it is refused or allowlisted."""
        ban_status = self._get_ban_status(address)
        request = GuardRequest(address, at, method, path, ban_status)
        [decision] = evaluate_requests([request], rules=self._rules, windows=self._windows)
        self._record_violations(decision.violations)
        if decision.retry_after_seconds:
            self.refused_count += 1
            return None
        return None if ban_status.is_allowlisted else ClientContext(self._rules, address, at, ban_status.ends_at)

    def add_increments(self, increments: list[RuleIncrement]) -> None:
        self._record_violations(self._windows.add(increments))

    def replay_log_line(self, at: float, address: Address, method: str, path: str, status: str) -> None:
        """A log has no bodies or headers, so the only outcomes counted are those that `status` shows."""
        method, path, is_asset_request = _normalize_request(method, path, status)
        if is_asset_request and self._get_ban_status(address).ends_at <= at:
            return  # no rule counts it, and assets are most of a typical log
        if (context := self.simulate_request(address, at, method, path)) is None:
            return
        if int(status) in INVALID_REQUEST_STATUSES:
            self.add_increments(context.count_invalid_request(method, path))
        elif path == LOGIN_PATH and method == "POST" and status == "200":
            self.add_increments(context.count_auth_failure())
        elif get_purchase_type(method, path) is PurchaseType.CHECKOUT:
            if status == "402":  # the card is not logged, so each cart is assumed to use a different one
                self.add_increments(context.count_decline(path, card=path.rpartition("/")[0][-16:]))
            elif status == "200":
                self.add_increments(context.count_approval(path))

    def _get_ban_status(self, address: Address) -> BanStatus:
        if self._allowlist and address in self._allowlist:
            return ALLOWLISTED
        return self._ban_statuses.get(address.client, NOT_BANNED)

    def _record_violations(self, violations: Iterable[RuleIncrement]) -> None:
        for violation in violations:
            rule, client, at = violation.rule, violation.address.client, violation.at
            if not requires_ban(violation):
                action = Action.THROTTLE if requires_refusal(violation) else Action.ALERT
                initial = SimulatedAction(violation.subject, rule.name, action, at, times=0)
                self.non_ban_actions.setdefault((rule.name, violation.subject), initial).times += 1
            elif self._get_ban_status(violation.address).ends_at <= at:
                start_times = self._ban_start_times[client]
                self._ban_statuses[client] = BanStatus(at + rule.get_ban_seconds(count_recent_bans(start_times, at)))
                start_times.append(at)
                self.bans.append(SimulatedAction(client, rule.name, rule.action, at))


@lru_cache(maxsize=16_384)
def _normalize_request(method: str, path: str, status: str) -> tuple[str, str, bool]:
    """Return the method and path as the guard sees them, and whether the request is for an asset."""
    method, path = method.upper(), normalize_path(path)
    if method in ("GET", "HEAD") and status in ASSET_STATUSES and path.endswith(ASSET_EXTENSIONS):
        path = STATIC_PREFIX  # another application's asset: Argos serves no such path outside STATIC_PREFIX
    return method, path, is_asset(method, path)
