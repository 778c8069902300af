"""Runs a closed draw: record the seed, rank the entries, charge winners in rounds, and close the other entries.

Each step is one transaction under the draw's row lock, so any process can continue after any other has died.
"""

import secrets
from datetime import timedelta
from decimal import Decimal

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from argos_site.bus.order_events import ShippingAddress
from argos_site.core.addresses import NO_ADDRESS
from argos_site.db.bulk import add_to_column
from argos_site.runtime.loops import Loop
from orders.checkout.buyers import Buyer
from orders.checkout.reservation import CheckoutRequest, Reservation, reserve_orders
from orders.drops.draws.outcomes import close_entries
from orders.drops.draws.selection import EntryRow, group_by_buyer, rank_entries, select_winners
from orders.errors import OutOfStockError
from orders.models import Cart, Draw, DrawEntry, Drop, Payment
from orders.payments.cards import PaymentMethod

Status = DrawEntry.Status

GRACE_PERIOD = timedelta(seconds=60)  # after `closes_at`, for cards that are still being saved
MAX_ROUND_SIZE = 250
CLOSE_BATCH_SIZE = 500


def advance_draws() -> bool:
    """Run the next step of each closed draw. Return whether any made progress."""
    drops = Drop.objects.filter(mode=Drop.Mode.DRAW, closes_at__lte=timezone.now(), draw_finished_at=None)
    return any([_advance_draw(Draw.objects.get_or_create(drop=drop)[0]) for drop in drops])  # noqa: C419


def _advance_draw(draw: Draw) -> bool:
    if not draw.seed:
        return _record_seed(draw)
    if not draw.ranked_at:
        return _record_ranks(draw)
    if _get_entries(draw, Status.CHARGING).exists():
        return _close_settled_entries(draw)
    if not settings.STRIPE_SECRET_KEY:  # the winners wait for it, instead of failing one after another
        return False
    if winner_ids := _select_next_winners(draw):
        return _start_round(draw, winner_ids)
    return _close_remaining_entries(draw)


def _get_entries(draw: Draw, *statuses: DrawEntry.Status) -> QuerySet[DrawEntry]:
    return DrawEntry.objects.filter(drop_id=draw.pk, status__in=statuses)


def _claim_step(draw: Draw) -> bool:
    """Lock the draw. Return False if another process has advanced the draw since `draw` was read."""
    return bool(Draw.objects.filter(pk=draw.pk, version=draw.version).update(version=draw.version + 1))


@transaction.atomic
def _record_seed(draw: Draw) -> bool:
    """The seed does not exist until no entry can be added, so nobody can choose entries to suit it."""
    if not _claim_step(draw):
        return False
    is_in_grace_period = Drop.objects.filter(pk=draw.pk, closes_at__gt=timezone.now() - GRACE_PERIOD).exists()
    unsaved_entries = _get_entries(draw, Status.SAVING_CARD)
    if is_in_grace_period and unsaved_entries.exists():
        return False
    Cart.objects.filter(pk__in=unsaved_entries.values("cart_id")).update(is_frozen=False)
    unsaved_entries.update(status=Status.CARD_NOT_SAVED, client_secret="", resume_at=None)
    Draw.objects.filter(pk=draw.pk).update(seed=secrets.token_hex(32))
    return True


def _record_ranks(draw: Draw) -> bool:
    rows = _get_entries(draw, Status.ENTERED).values_list("pk", "card_fingerprint", "identities")
    buyer_ids = group_by_buyer(EntryRow(*row, quantities=()) for row in rows)
    ranks = {entry_id: rank for rank, entry_id in enumerate(rank_entries(buyer_ids, seed=draw.seed), start=1)}
    with transaction.atomic():
        if _claim_step(draw):
            add_to_column(DrawEntry, "buyer_id", buyer_ids)
            add_to_column(DrawEntry, "rank", ranks)
            Draw.objects.filter(pk=draw.pk).update(ranked_at=timezone.now())
    return True


def _select_next_winners(draw: Draw) -> list[int]:
    stock = dict(draw.drop.products.filter(stock__gt=0, is_draft=False).values_list("pk", "stock"))
    if not stock or _get_entries(draw, Status.NOT_DRAWN).exists():  # once losers are told, the result is final
        return []
    entries = _get_entries(draw, Status.ENTERED, Status.WON).order_by("rank")
    rows = entries.values_list("pk", "card_fingerprint", "identities", "quantities", "buyer_id", "status")
    entry_rows = [EntryRow(*row[:5], holds_stock=row[5] == Status.WON) for row in rows]
    return select_winners(
        entry_rows, stock=stock, limit_per_buyer=draw.drop.limit_per_buyer, max_count=_get_round_size()
    )


def _get_round_size() -> int:
    """A payment that is not sent within ARGOS_HOLD_SECONDS fails, so a round takes a quarter of that at most."""
    payments_per_second = min(settings.ARGOS_STRIPE_RATE_LIMIT / 2, settings.ARGOS_STRIPE_ENDPOINT_RATE_LIMIT)
    return max(1, min(MAX_ROUND_SIZE, int(payments_per_second * settings.ARGOS_HOLD_SECONDS / 4)))


@transaction.atomic
def _start_round(draw: Draw, winner_ids: list[int]) -> bool:
    """Reserve the winners' stock. `resume_stripe_payments` then charges them, as it does any pending payment."""
    if not _claim_step(draw):
        return False
    entries = list(_get_entries(draw, Status.ENTERED).filter(pk__in=winner_ids).order_by("rank"))
    cart_ids = dict(Cart.objects.filter(pk__in=[entry.cart_id for entry in entries]).values_list("pk", "secret"))
    outcomes = reserve_orders([_build_checkout_request(entry, cart_ids[entry.cart_id]) for entry in entries])
    refused_entries = []
    for entry, outcome in zip(entries, outcomes, strict=True):
        if isinstance(outcome, Reservation):
            entry.payment = Payment.objects.get(order_id=outcome.order_id, key=outcome.payment_key)
            entry.payment.stripe_customer, entry.payment.resume_at = entry.stripe_customer, timezone.now()
            entry.payment.save(update_fields=["stripe_customer", "resume_at"])
            entry.status = Status.CHARGING
            entry.save(update_fields=["payment", "status"])
        elif not isinstance(outcome, OutOfStockError):  # if the stock was edited, the next round selects again
            refused_entries.append(entry)
    close_entries(draw.drop, refused_entries, Status.PAYMENT_FAILED)
    return True


def _build_checkout_request(entry: DrawEntry, cart_id: int) -> CheckoutRequest:
    address = msgspec.convert(entry.shipping_address, ShippingAddress)
    card, buyer = PaymentMethod(entry.payment_method), Buyer(entry.email, address, address.country)
    accepted_total = entry.total if entry.currency == settings.ARGOS_CURRENCY else Decimal(0)
    return CheckoutRequest(cart_id, card, buyer, NO_ADDRESS, accepted_total, is_draw_winner=True)


def _close_settled_entries(draw: Draw) -> bool:
    """The next round waits for the whole of this one, so the order of Stripe's responses cannot change the winners."""
    settled_entries = _get_entries(draw, Status.CHARGING).exclude(payment__status__in=Payment.UNSETTLED)
    if not settled_entries.exists():
        return False
    with transaction.atomic():
        if not _claim_step(draw):
            return False
        # The order's status alone is not enough: after a decline, its cart can pay for other products.
        is_paid = Q(payment__status=Payment.Status.APPROVED, payment__order__placed_at__isnull=False)
        entries = list(settled_entries.annotate(is_paid=is_paid))
        close_entries(draw.drop, [entry for entry in entries if entry.is_paid], Status.WON)
        close_entries(draw.drop, [entry for entry in entries if not entry.is_paid], Status.PAYMENT_FAILED)
    return True


@transaction.atomic
def _close_remaining_entries(draw: Draw) -> bool:
    if not _claim_step(draw):
        return False
    entries = list(_get_entries(draw, Status.ENTERED)[:CLOSE_BATCH_SIZE])
    close_entries(draw.drop, entries, Status.NOT_DRAWN)
    if len(entries) < CLOSE_BATCH_SIZE:
        Drop.objects.filter(pk=draw.pk, draw_finished_at=None).update(draw_finished_at=timezone.now())
    return True


draw_runner = Loop("draw runner", advance_draws, interval=1)
