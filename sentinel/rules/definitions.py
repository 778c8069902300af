"""The rules and their default settings. `detection` builds the increments for each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import TextChoices

from argos_site.bus.events import Severity

MAX_ESCALATED_BAN_SECONDS = 86_400


class Mode(TextChoices):
    ENFORCING = "enforcing"
    SHADOW = "shadow", "Shadow: only record what it would do"
    OFF = "off"


class Action(TextChoices):
    BAN = "ban", "Ban, and alert"
    THROTTLE = "throttle", "Answer 429, and alert"
    ALERT = "alert", "Only alert"
    BLOCK_CARD = "block_card", "Block the card, and alert"


@dataclass(frozen=True)
class Rule:
    """Violated when one subject's total exceeds `threshold` within any `window` seconds."""

    name: str
    unit: str
    alert_type: str
    severity: Severity
    threshold: int
    window: int
    action: str = Action.BAN
    mode: str = Mode.ENFORCING
    ban_seconds: int = 600
    actions: tuple[Action, ...] = (Action.BAN, Action.ALERT)  # only the guard can throttle
    max_delay_seconds: int = 300  # how many seconds out of order its events may arrive
    merge_seconds: float = 0  # increments this close share one entry, so that a high threshold costs no more time
    revision: int = 0  # changes with each edit or reset

    @cached_property
    def is_enabled(self) -> bool:
        return self.mode != Mode.OFF

    @cached_property
    def bans(self) -> bool:
        return self.mode == Mode.ENFORCING and self.action == Action.BAN

    @cached_property
    def throttles(self) -> bool:
        return self.mode == Mode.ENFORCING and self.action == Action.THROTTLE

    def get_ban_seconds(self, earlier_ban_count: int) -> int:
        """Multiply `ban_seconds` by 4 for each earlier ban, up to MAX_ESCALATED_BAN_SECONDS."""
        return min(self.ban_seconds * 4 ** min(earlier_ban_count, 10), max(self.ban_seconds, MAX_ESCALATED_BAN_SECONDS))


_DDOS, _RATE = "DDoS Attack", "Rate Limit Exceeded"
_PATTERN, _STOCK = "Suspicious Purchase Pattern", "Inventory Manipulation"
_CRITICAL, _HIGH, _MEDIUM = Severity.CRITICAL, Severity.HIGH, Severity.MEDIUM
_ANY, _ALERT = (Action.BAN, Action.THROTTLE, Action.ALERT), Action.ALERT
_FOR_CARDS = (Action.BAN, Action.BLOCK_CARD, Action.ALERT)
_SHARED_ADDRESS_LIMIT: dict[str, Any] = {
    "action": Action.THROTTLE,
    "actions": (Action.THROTTLE, Action.ALERT),
    "max_delay_seconds": 0,
    "merge_seconds": 1,
}

DEFAULTS = {
    rule.name: rule
    for rule in [
        Rule("purchase_flood", "purchase attempts", _DDOS, _CRITICAL, 50, 10, actions=_ANY),
        Rule("request_rate", "requests", _RATE, _MEDIUM, 300, 10, Action.THROTTLE, actions=_ANY, max_delay_seconds=0),
        Rule("throttled_flood", "requests that got 429", _DDOS, _CRITICAL, 300, 10, max_delay_seconds=0),
        Rule("cart_rate", "cart requests", _RATE, _MEDIUM, 10_000, 10, **_SHARED_ADDRESS_LIMIT),
        Rule("new_carts", "new carts", _RATE, _MEDIUM, 1000, 60, **_SHARED_ADDRESS_LIMIT),
        Rule("cart_errors", "invalid cart requests", _DDOS, _CRITICAL, 300, 10, max_delay_seconds=0),
        Rule("credential_guessing", "wrong passwords or keys", _RATE, _HIGH, 10, 300, max_delay_seconds=0),
        Rule("client_declines", "declines beyond its approvals", _PATTERN, _HIGH, 15, 600),
        Rule("cart_declines", "cards declined on one cart", _PATTERN, _HIGH, 4, 600),
        Rule("card_declines", "carts declined on one card", _PATTERN, _HIGH, 4, 600, actions=_FOR_CARDS),
        Rule(
            "shop_declines", "declines beyond approvals, shop-wide", _PATTERN, _HIGH, 50, 600, _ALERT, actions=(_ALERT,)
        ),
        Rule("client_scalping", "units of one product over several orders", _PATTERN, _MEDIUM, 50, 3600, _ALERT),
        Rule(
            "card_scalping", "units of one product on one card", _PATTERN, _MEDIUM, 10, 3600, _ALERT, actions=_FOR_CARDS
        ),
        Rule("stock_share", "per cent of one product's stock", _STOCK, _MEDIUM, 30, 600, _ALERT),
        Rule("impossible_quantities", "impossible quantities", _STOCK, _HIGH, 20, 60),
        Rule(
            "network_surge", "buying clients", "Network Surge", _MEDIUM, 100, 60, _ALERT, Mode.SHADOW, actions=(_ALERT,)
        ),
    ]
}
