"""The transactions of an entry: start it, and record whether its card was saved. They reserve no stock."""

import secrets
from collections.abc import Collection
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

import msgspec
from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from argos_site.core.errors import ArgosError, ConflictError, InvalidInputError
from argos_site.db.by_ids import RowLock
from argos_site.db.writer import collect_outcomes
from orders.checkout.card_admission import DECLINE_PERIOD, MAX_DECLINES, build_decline_limit_error
from orders.checkout.cart_rows import CartRow, CartSet, LineRow
from orders.checkout.reservation import CheckoutRequest, check_total
from orders.drops.availability import check_on_sale
from orders.drops.draws.stripe_setup import CardSetup
from orders.drops.drops import get_drops
from orders.drops.errors import BuyerLimitError
from orders.drops.identity import build_identity
from orders.drops.refusals import count_refusals
from orders.errors import (
    CardBlockedError,
    PaymentDeclinedError,
    ProductNotFoundError,
)
from orders.models import BlockedCard, Cart, CartLine, Draw, DrawEntry, Drop
from orders.payments.cards import PaymentMethod
from orders.payments.stripe_client import to_minor_units
from orders.stock.ledger import ProductRow, check_order_limit, get_products

Status = DrawEntry.Status

RESUME_INTERVAL = timedelta(seconds=10)


class SetupResult(NamedTuple):
    entry: DrawEntry
    setup: CardSetup


def start_entries(requests: list[CheckoutRequest]) -> list[DrawEntry | ArgosError]:
    """Return each cart's entry. A repeated request gets the existing one."""
    carts = CartSet([request.cart_id for request in requests], RowLock.WAIT)
    lines, products = carts.lines, get_products(carts.get_product_ids())
    drops = get_drops(product.drop_id for product in products.values())

    def start_entry(request: CheckoutRequest) -> DrawEntry:
        cart = carts.get_cart(request.cart_id)
        assert isinstance(request.card, PaymentMethod)
        attempts = DrawEntry.objects.filter(cart_id=cart.pk)
        for entry in attempts:
            if entry.status != Status.CARD_NOT_SAVED:
                return entry
        drop = _check_cart(cart, lines[cart.pk], products, drops)
        if any(entry.payment_method == request.card.id for entry in attempts):
            raise PaymentDeclinedError  # a repeated request, not a new attempt
        _check_declines("cart", attempts)
        prices = {product_id: products[product_id].price for product_id in lines[cart.pk]}
        total = check_total(lines[cart.pk], prices, request.expected_total)
        to_minor_units(total, settings.ARGOS_CURRENCY)  # refuses an amount that Stripe cannot charge
        Cart.objects.filter(pk=cart.pk).update(is_frozen=True)
        for product_id, line in lines[cart.pk].items():
            if line.shown_price != (price := prices[product_id]):  # the most that a winner pays
                CartLine.objects.filter(cart_id=cart.pk, product_id=product_id).update(shown_price=price)
        return _create_entry(request, request.card, cart, lines[cart.pk], drop, total)

    return collect_outcomes(start_entry, requests)


def _check_cart(
    cart: CartRow, lines: dict[int, LineRow], products: dict[int, ProductRow], drops: dict[int, Drop]
) -> Drop:
    """Return the cart's draw. Other entries are not consulted, so that they cannot get this one refused."""
    for product_id, line in lines.items():
        if product_id not in products or products[product_id].is_draft:
            raise ProductNotFoundError(product_id)
        check_order_limit(products[product_id], line.quantity)
    drop_ids = {products[product_id].drop_id or 0 for product_id in lines}
    if len(drop_ids) != 1 or not (drop := drops.get(drop_ids.pop())) or drop.mode != Drop.Mode.DRAW:
        raise InvalidInputError("A cart that enters a draw can hold only that draw's products.")
    check_on_sale(next(iter(lines)), drop, is_keyed_cart=cart.is_keyed, now=timezone.now())
    with count_refusals(drop.pk):
        if sum(line.quantity for line in lines.values()) > drop.limit_per_buyer:
            raise BuyerLimitError(drop)
    if cart.is_frozen:
        raise ConflictError("This cart has been checked out.")
    return drop


def _check_declines(subject: str, entries: QuerySet[DrawEntry]) -> None:
    """Saving a card tells whether it is valid, so it has the same limit against card testing as a payment."""
    declined = entries.filter(status=Status.CARD_NOT_SAVED, created_at__gt=timezone.now() - DECLINE_PERIOD)
    if declined.exclude(stripe_customer="").count() >= MAX_DECLINES:
        raise build_decline_limit_error(subject)


def _create_entry(
    request: CheckoutRequest, card: PaymentMethod, cart: CartRow, lines: dict[int, LineRow], drop: Drop, total: Decimal
) -> DrawEntry:
    identity = build_identity(drop, buyer=request.buyer, card_fingerprint="", customer_id=cart.customer_id)
    return DrawEntry.objects.create(
        drop=drop,
        cart_id=cart.pk,
        quantities=[[product_id, line.quantity] for product_id, line in lines.items()],
        total=total,
        currency=settings.ARGOS_CURRENCY,
        email=request.buyer.email,
        shipping_address=msgspec.to_builtins(request.buyer.shipping_address),
        identities=sorted(identity.hashes),
        key=secrets.token_hex(16),
        payment_method=card.id,
        resume_at=timezone.now() + RESUME_INTERVAL,
    )


def admit_cards(cards: list[tuple[int, str]]) -> list[ArgosError | None]:
    """Store the fingerprint of each (entry id, fingerprint), unless the card is blocked or declined too often."""
    blocks = BlockedCard.objects.active().filter(fingerprint__in=[fingerprint for _, fingerprint in cards])
    blocked_fingerprints = set(blocks.values_list("fingerprint", flat=True))

    def admit_card(card: tuple[int, str]) -> None:
        entry_id, fingerprint = card
        if fingerprint in blocked_fingerprints:
            raise CardBlockedError
        _check_declines("card", DrawEntry.objects.filter(card_fingerprint=fingerprint))
        DrawEntry.objects.filter(pk=entry_id).update(card_fingerprint=fingerprint)

    return collect_outcomes(admit_card, cards)


def record_card_setups(results: list[SetupResult]) -> list[DrawEntry]:
    """Return each entry in its new state. The draw's lock keeps any from being entered after the seed exists."""
    seeded_ids = _lock_draws({entry.drop_id for entry, _ in results})
    for entry, setup in results:
        if entry.drop_id in seeded_ids:
            setup = setup._replace(status=Status.CARD_NOT_SAVED, client_secret="")
        resume_at = timezone.now() + RESUME_INTERVAL if setup.status == Status.SAVING_CARD else None
        unsaved_entry = DrawEntry.objects.filter(pk=entry.pk, status=Status.SAVING_CARD)
        if unsaved_entry.update(**setup._asdict(), resume_at=resume_at) and setup.status == Status.CARD_NOT_SAVED:
            Cart.objects.filter(pk=entry.cart_id).update(is_frozen=False, updated_at=timezone.now())
    entries = DrawEntry.objects.in_bulk([entry.pk for entry, _ in results])
    return [entries[entry.pk] for entry, _ in results]


def _lock_draws(drop_ids: Collection[int]) -> set[int]:
    """Return the ids of those that have a seed."""
    draws = Draw.objects.select_for_update()
    return {drop_id for drop_id in sorted(drop_ids) if draws.get_or_create(drop_id=drop_id)[0].seed}
