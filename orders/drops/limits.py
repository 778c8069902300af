"""Enforces the limit per buyer in checkout's transactions. A batch without a drop's product makes no query here.

The limit is checked when stock is reserved. Stripe reveals the card later, so it is checked again at admission.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from django.db.models import Q
from django.utils import timezone

from orders.checkout.cart_rows import CartRow, CartSet
from orders.drops.availability import check_on_sale
from orders.drops.drops import lock_drops
from orders.drops.errors import EntryRequiredError
from orders.drops.identity import build_identity, hash_card
from orders.drops.purchases import BuyerIndex, Purchase, load_counted_purchases, store_purchases
from orders.drops.refusals import count_refusals
from orders.lifecycle.records import OrderRecord
from orders.models import Drop, Payment
from orders.stock.ledger import LockedStock

if TYPE_CHECKING:
    from orders.checkout.reservation import CheckoutRequest, Reservation


class DropReservations:
    """The drops of one batch of checkouts, locked. It tracks the purchases of the batch's earlier requests."""

    def __init__(self, requests: Iterable[CheckoutRequest], carts: CartSet, stock: LockedStock) -> None:
        self._cart_lines, self._stock = carts.lines, stock
        self._drop_ids = {pk: item.drop_id for pk, item in stock.products.items() if item.drop_id and not item.is_draft}
        self._drops = lock_drops(self._drop_ids.values())
        self._now = timezone.now()
        self._purchases = {  # by id(), because one cart can have several requests, and a request is not hashable
            id(request): purchases
            for request in (requests if self._drops else ())
            if (cart := carts.by_secret.get(request.cart_id)) and (purchases := self._build_purchases(request, cart))
        }
        self._index = BuyerIndex(item.identity for purchases in self._purchases.values() for item in purchases)
        self._reservations: list[Reservation] = []

    def check_request(self, request: CheckoutRequest, cart: CartRow) -> None:
        if not (purchases := self._purchases.get(id(request))):
            return
        self._stock.check_locked(lines := self._cart_lines[cart.pk])
        for product_id, line in lines.items():
            if drop := self._drops.get(self._drop_ids.get(product_id, 0)):
                if request.is_draw_winner:
                    continue
                if drop.mode == Drop.Mode.DRAW:
                    raise EntryRequiredError(product_id, drop)
                check_on_sale(product_id, drop, is_keyed_cart=cart.is_keyed, now=self._now)
                with count_refusals(drop.pk):
                    request.buyer.require_contact_details()
                    self._stock.check_available({product_id: line.quantity})
        for purchase in purchases:
            with count_refusals(purchase.drop_id):
                self._index.check_limit(self._drops[purchase.drop_id], purchase)

    def add_reservation(self, reservation: Reservation) -> None:
        if purchases := self._purchases.get(id(reservation.request)):
            self._reservations.append(reservation)
            for purchase in purchases:
                self._index.add_purchase(purchase)

    def save_purchases(self) -> None:
        """Call it after the reservations' orders and payments are inserted."""
        if not self._reservations:
            return
        payments = Payment.objects.filter(order_id__in_integers=[item.order_id for item in self._reservations])
        payment_ids = dict(payments.order_by().values_list("key", "pk"))
        store_purchases(
            replace(purchase, order_id=reservation.order_id, payment_id=payment_ids[reservation.payment_key])
            for reservation in self._reservations
            for purchase in self._purchases[id(reservation.request)]
        )

    def _build_purchases(self, request: CheckoutRequest, cart: CartRow) -> list[Purchase]:
        quantities: Counter[int] = Counter()
        for product_id, line in self._cart_lines[cart.pk].items():
            if drop_id := self._drop_ids.get(product_id):
                quantities[drop_id] += line.quantity
        purchases, fingerprint = [], request.card.fingerprint
        for drop_id, quantity in quantities.items():
            identity = build_identity(
                self._drops[drop_id], buyer=request.buyer, card_fingerprint=fingerprint, customer_id=cart.customer_id
            )
            purchases.append(Purchase(identity, drop_id, quantity))
        return purchases


class DropAdmissions:
    """Adds the cards of one batch of Stripe payments to their purchases. `fingerprints` is by payment id."""

    def __init__(self, records: Collection[OrderRecord], fingerprints: Mapping[int, str]) -> None:
        lines = [line for record in records for line in record.lines]
        self._purchases: dict[int, list[Purchase]] = defaultdict(list)  # by payment id
        self._admitted_purchases: list[Purchase] = []
        self._drops: dict[int, Drop] = {}
        if any(line.drop_id for line in lines):
            LockedStock(line.product_id for line in lines)  # a refusal releases stock, and products are locked first
            self._drops = lock_drops(line.drop_id for line in lines)
            for purchase in load_counted_purchases(Q(payment_id__in_integers=fingerprints)):
                card_hash = hash_card(purchase.drop_id, fingerprints[purchase.payment_id])
                purchase.identity = purchase.identity._replace(card_hash=card_hash)
                self._purchases[purchase.payment_id].append(purchase)
        self._index = BuyerIndex(item.identity for purchases in self._purchases.values() for item in purchases)

    def admit_payment(self, payment_id: int) -> None:
        """Call it after every other check, because from here on the payment's card links buyers."""
        purchases = self._purchases[payment_id]
        for purchase in purchases:
            self._index.remove_payment(purchase)
        for purchase in purchases:
            with count_refusals(purchase.drop_id):
                self._index.check_limit(self._drops[purchase.drop_id], purchase)
        for purchase in purchases:
            self._index.add_purchase(purchase)
        self._admitted_purchases += purchases

    def save_cards(self) -> None:
        if self._admitted_purchases:
            store_purchases(self._admitted_purchases)
