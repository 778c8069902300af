"""Builds each rule's increments, for the guard, the consumers, log replay and the simulation. No I/O."""

import hashlib
from collections.abc import Mapping

import msgspec

from argos_site.core.addresses import Address
from sentinel.rules.definitions import Rule
from sentinel.rules.request_types import (
    CART_PREFIX,
    NEW_CART_PATH,
    PurchaseType,
    get_cart_suffix,
    get_purchase_type,
    is_asset,
    is_cart_request,
)
from sentinel.windows.local import RuleIncrement

MIN_STOCK = 50  # smaller stock is rounded up to this, so that buying the last units is no violation
MIN_SHARE_PERCENT = 0.01


class ClientContext(msgspec.Struct, gc=False):
    """One client at one time. Each `count_*` method returns the increments for one action, without storing them."""

    rules: Mapping[str, Rule]
    address: Address
    at: float
    counts_reset_at: float = 0  # the end of the client's last ban
    evidence: str = ""

    def count_request(self, method: str, path: str, idempotency_key: str = "") -> list[RuleIncrement]:
        if is_asset(method, path):
            return []
        if is_cart_request(method, path):
            increments = self._count_cart_request(method, path)
        else:
            increments = self._build_increments("request_rate", self.address.client)
        if get_purchase_type(method, path) is PurchaseType.SALE:
            is_retryable = idempotency_key and path.endswith("/sell")
            key = _hash_text(f"{path} {idempotency_key}") if is_retryable else ""
            increments += self._build_increments("purchase_flood", self.address.client, 1, key)
        return increments

    def count_invalid_request(self, method: str, path: str) -> list[RuleIncrement]:
        """Count a request that was answered with one of INVALID_REQUEST_STATUSES. One cart's checkouts count once."""
        increments = self._build_increments("cart_errors", self.address.client) if is_cart_request(method, path) else []
        if get_purchase_type(method, path) is PurchaseType.CHECKOUT:
            increments += self._build_increments("purchase_flood", self.address.client, 1, _hash_text(path))
        return increments

    def count_throttled_request(self) -> list[RuleIncrement]:
        return self._build_increments("throttled_flood", self.address.client)

    def count_external_purchase(self, deduplication_key: str) -> list[RuleIncrement]:
        """Count a purchase made through another service, which the guard did not see."""
        return self._build_increments("purchase_flood", self.address.client, 1, deduplication_key)

    def count_units_bought(
        self, product_id: int, quantity: int, deduplication_key: str, card: str = ""
    ) -> list[RuleIncrement]:
        increments = self._count_capped_units(
            "client_scalping", f"{self.address.client}, product {product_id}", quantity, deduplication_key
        )
        if card:
            subject = f"card {card[:16]}, product {product_id}"
            increments += self._count_capped_units("card_scalping", subject, quantity, deduplication_key, card)
        return increments

    def count_stock_share(
        self, product_id: int, quantity: int, stock_before: int, deduplication_key: str
    ) -> list[RuleIncrement]:
        if not stock_before:  # the product is untracked
            return []
        share = 100 * quantity / max(stock_before, MIN_STOCK)
        if share < MIN_SHARE_PERCENT:
            return []
        return self._build_increments(
            "stock_share", f"{self.address.client}, product {product_id}", share, deduplication_key
        )

    def count_decline(self, cart: str, card: str) -> list[RuleIncrement]:
        """Repeated declines of one card on one cart count once."""
        attempt = f"{cart} {card}"
        return [
            *self._build_increments("client_declines", self.address.client, 1, attempt),
            *self._build_increments("cart_declines", f"cart {cart}", 1, card),
            *self._build_increments("card_declines", f"card {card[:16]}", 1, cart, card),
            *self._build_increments("shop_declines", "the shop", 1, attempt),
        ]

    def count_approval(self, cart: str) -> list[RuleIncrement]:
        """Approvals offset declines, so that a shared address or a busy sale is not flagged as card testing."""
        increments = self._build_increments("client_declines", self.address.client, -1, cart)
        return increments + self._build_increments("shop_declines", "the shop", -1, cart)

    def count_network_client(self, network: str) -> list[RuleIncrement]:
        """Each client counts once. The window is shared, so the end of one client's ban does not reset it."""
        rule = self.rules["network_surge"]
        if not network or not rule.is_enabled:
            return []
        return [RuleIncrement(rule, network, self.at, self.address, deduplication_key=self.address.client)]

    def count_invalid_quantity(self, deduplication_key: str) -> list[RuleIncrement]:
        return self._build_increments("impossible_quantities", self.address.client, 1, deduplication_key)

    def count_auth_failure(self, secret: str = "") -> list[RuleIncrement]:
        """Repeats of one `secret`, such as a revoked API key, count once."""
        return self._build_increments("credential_guessing", self.address.client, 1, secret and _hash_text(secret))

    def _count_cart_request(self, method: str, path: str) -> list[RuleIncrement]:
        """Hundreds of buyers can share an address, so `request_rate` applies to each cart instead."""
        client = self.address.client
        increments = self._build_increments("cart_rate", client)
        if path.startswith(CART_PREFIX):
            increments += self._build_increments("request_rate", f"{client}, cart {get_cart_suffix(path)}")
        elif path == NEW_CART_PATH and method == "POST":
            increments += self._build_increments("new_carts", client)
        return increments

    def _count_capped_units(
        self, rule_name: str, subject: str, quantity: int, deduplication_key: str, card: str = ""
    ) -> list[RuleIncrement]:
        # An order's weight is capped at half the threshold, so a violation needs at least three orders.
        return self._build_increments(
            rule_name, subject, min(quantity, self.rules[rule_name].threshold / 2), deduplication_key, card
        )

    def _build_increments(
        self, rule_name: str, subject: str, weight: float = 1, deduplication_key: str = "", card: str = ""
    ) -> list[RuleIncrement]:
        rule = self.rules[rule_name]
        if not rule.is_enabled:
            return []
        increment = RuleIncrement(
            rule, subject, self.at, self.address, weight, deduplication_key, self.counts_reset_at, self.evidence, card
        )
        return [increment]


def _hash_text(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=8).hexdigest()
