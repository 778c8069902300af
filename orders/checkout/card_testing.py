"""The shop-wide limit against card testing from many addresses, where no cart, card or address repeats."""

from collections.abc import Collection
from datetime import timedelta
from typing import Self

from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from argos_site.db.bulk import adapt_values
from argos_site.db.pipeline import fetch_rows
from orders.errors import PaymentThrottledError
from orders.models import Cart, Order, Payment

DECLINE_THRESHOLD = 60  # above the sentinel's `shop_declines`, so that its alert comes first
DETECTION_PERIOD = timedelta(minutes=10)
THROTTLE_SECONDS = 10
MAX_THROTTLED_ATTEMPTS = 5  # per THROTTLE_SECONDS; an attempt stops counting when it is approved


class CardTestingThrottle:
    """Admits a card that has paid before. Others need a cart older than THROTTLE_SECONDS, and share a rate limit."""

    def __init__(self, attempts: Collection[tuple[int, str]], recent_payments: QuerySet[Payment]) -> None:
        cutoff = timezone.now() - timedelta(seconds=THROTTLE_SECONDS)
        cart_pks, fingerprints = zip(*attempts, strict=True)
        approvals = Payment.objects.filter(card_fingerprint__in=fingerprints, status=Payment.Status.APPROVED)
        self._approved_fingerprints = set(approvals.order_by().values_list("card_fingerprint", flat=True).distinct())
        carts = Cart.objects.filter(pk__in_integers=cart_pks, updated_at__lte=cutoff)
        # A refused Stripe payment updates its cart, so an early retry would otherwise restart the delay.
        orders = Order.objects.filter(cart_id__in_integers=cart_pks, created_at__lte=cutoff)
        self._eligible_cart_pks = {*carts.values_list("pk", flat=True), *orders.values_list("cart_id", flat=True)}
        self._attempt_count = (
            recent_payments.alias(started_at=Coalesce("sent_at", "created_at"))
            .filter(started_at__gt=cutoff, status__in=[Payment.Status.DECLINED, *Payment.UNSETTLED])
            .exclude(card_fingerprint="")
            .count()
        )

    @classmethod
    def load_if_active(cls, attempts: Collection[tuple[int, str]]) -> Self | None:
        """It is active while the last DECLINE_THRESHOLD declines are recent, and outnumber the approvals since.

        `attempts` has the cart's primary key and the card's fingerprint for each attempt in the batch.
        """
        declines = fetch_rows(  # every checkout batch runs this, and the ORM is slow to compile it
            f"SELECT id FROM {Payment._meta.db_table} WHERE status = '{Payment.Status.DECLINED}' "
            f"AND created_at > %s ORDER BY created_at DESC LIMIT {DECLINE_THRESHOLD:d}",
            adapt_values(Payment, created_at=timezone.now() - DETECTION_PERIOD),
        )
        decline_ids = [pk for (pk,) in declines]
        if len(decline_ids) < DECLINE_THRESHOLD:
            return None
        recent_payments = Payment.objects.filter(pk__gte=min(decline_ids)).order_by()
        # An open 3-D Secure challenge counts as an approval, because a decline settles minutes sooner than it does.
        is_challenged = Q(status=Payment.Status.PENDING) & ~Q(client_secret="")
        approvals = recent_payments.filter(Q(status=Payment.Status.APPROVED) | is_challenged)
        return cls(attempts, recent_payments) if approvals[:DECLINE_THRESHOLD].count() < DECLINE_THRESHOLD else None

    def check_attempt(self, cart_pk: int, fingerprint: str) -> None:
        if fingerprint in self._approved_fingerprints:
            return
        if cart_pk not in self._eligible_cart_pks or self._attempt_count >= MAX_THROTTLED_ATTEMPTS:
            raise PaymentThrottledError(
                f"Payments with new cards are rate-limited. Nothing was charged; try again in {THROTTLE_SECONDS} s.",
                retry_after=THROTTLE_SECONDS,
            )

    def add_attempt(self) -> None:
        self._attempt_count += 1
