"""Decides which payment attempts reach a gateway. The plain authoriser and Stripe share these checks.

The queries that every checkout batch runs are raw SQL, because the ORM compiles them more slowly than they run.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta

from django.utils import timezone

from argos_site.db.bulk import adapt_values
from argos_site.db.locks import acquire_transaction_lock
from argos_site.db.lookups import build_in_condition
from argos_site.db.pipeline import Row, fetch_rows
from orders.checkout.card_testing import CardTestingThrottle
from orders.errors import CardBlockedError, PaymentThrottledError
from orders.models import BlockedCard, Order, Payment

MAX_DECLINES = 5
DECLINE_PERIOD = timedelta(hours=1)
IN_FLIGHT_RETRY_SECONDS = 2


def build_decline_limit_error(subject: str) -> PaymentThrottledError:
    message = f"This {subject} has been declined too often. Try again in an hour."
    return PaymentThrottledError(message, retry_after=int(DECLINE_PERIOD.total_seconds()))


class CardAdmission:
    """The limits for one batch. Its transaction must store each admitted attempt as a pending payment.

    A pending payment counts toward MAX_DECLINES, and a lock serialises the batches of all processes, so concurrent
    attempts cannot exceed it. The authoriser's batches lock products before this lock, and Stripe's after it, so a lock
    shared by both providers could deadlock.
    """

    def __init__(
        self,
        provider: Payment.Provider,
        fingerprints_by_cart: Collection[tuple[int, str]],
        orders: Iterable[Order] = (),
    ) -> None:
        # A `PaymentMethod` has no fingerprint until Stripe has been asked, so its card is checked in a later batch.
        attempts = [(cart_pk, fingerprint) for cart_pk, fingerprint in fingerprints_by_cart if fingerprint]
        if fingerprints := {fingerprint for _, fingerprint in attempts}:
            acquire_transaction_lock(f"card admission {provider}")
        cart_pks = {order.pk: order.cart_id for order in orders}
        card_payments = _select_counted_payments("card_fingerprint", fingerprints)
        order_payments = _select_counted_payments("order_id", cart_pks)
        blocks = _select_active_blocks(fingerprints)
        self._throttle = CardTestingThrottle.load_if_active(attempts) if attempts else None
        self._blocked_fingerprints = {fingerprint for (fingerprint,) in blocks}
        self._statuses: dict[int | str, list[str]] = defaultdict(list)  # by cart and by card fingerprint
        for fingerprint, status in card_payments:
            self._statuses[fingerprint].append(status)
        for order_id, status in order_payments:
            self._statuses[cart_pks[order_id]].append(status)

    def check_cart(self, cart_pk: int) -> None:
        self._check_decline_limit("cart", cart_pk)

    def check_card(self, cart_pk: int, fingerprint: str, *, is_saved_card: bool = False) -> None:
        if not fingerprint:
            return
        if fingerprint in self._blocked_fingerprints:
            raise CardBlockedError
        self._check_decline_limit("card", fingerprint)
        if self._throttle and not is_saved_card:  # a draw's winner is absent, and cannot try again
            self._throttle.check_attempt(cart_pk, fingerprint)

    def add_pending_payment(self, fingerprint: str) -> None:
        self._statuses[fingerprint].append(Payment.Status.PENDING)
        if self._throttle and fingerprint:
            self._throttle.add_attempt()

    def _check_decline_limit(self, subject: str, key: int | str) -> None:
        if len(statuses := self._statuses[key]) < MAX_DECLINES:
            return
        if statuses.count(Payment.Status.DECLINED) >= MAX_DECLINES:
            raise build_decline_limit_error(subject)
        raise PaymentThrottledError(
            f"This {subject} has other payments in progress. Nothing was charged; try again shortly.",
            retry_after=IN_FLIGHT_RETRY_SECONDS,
        )


def _select_counted_payments(column: str, keys: Collection[int] | Collection[str]) -> Iterator[Row]:
    """Return `column` and the status of each payment that counts toward MAX_DECLINES."""
    if not keys:
        return iter(())
    condition, key_parameter = build_in_condition(column, keys)
    return fetch_rows(
        f"SELECT {column}, status FROM {Payment._meta.db_table} "
        f"WHERE {condition} AND status IN ('{Payment.Status.DECLINED}', '{Payment.Status.PENDING}') "
        "AND created_at > %s",
        [key_parameter, *adapt_values(Payment, created_at=timezone.now() - DECLINE_PERIOD)],
    )


def _select_active_blocks(fingerprints: Collection[str]) -> Iterator[Row]:
    if not fingerprints:
        return iter(())
    condition, fingerprint_parameter = build_in_condition("fingerprint", fingerprints)
    return fetch_rows(
        f"SELECT fingerprint FROM {BlockedCard._meta.db_table} "
        f"WHERE {condition} AND (expires_at IS NULL OR expires_at > %s)",
        [fingerprint_parameter, *adapt_values(BlockedCard, expires_at=timezone.now())],
    )
