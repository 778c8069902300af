"""Checkout's first transaction: reserve a cart's lines, freeze the cart, and record a pending payment."""

import secrets
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from django.conf import settings
from django.utils import timezone

from argos_site.core.addresses import Address
from argos_site.core.errors import ArgosError, InvalidInputError
from argos_site.core.json import encode_json
from argos_site.db.bulk import insert_rows
from argos_site.db.by_ids import RowLock, select_instances, update_rows
from argos_site.db.writer import collect_outcomes
from orders.checkout.buyers import Buyer
from orders.checkout.card_admission import CardAdmission
from orders.checkout.cart_rows import CartRow, CartSet, LineRow
from orders.checkout.stripe_state import LEASE_PERIOD
from orders.drops.limits import DropReservations
from orders.drops.purchases import erase_identities
from orders.errors import PaymentDeclinedError, PaymentPendingError, PriceChangedError
from orders.lifecycle.records import lock_orders
from orders.lifecycle.transitions import transition_orders
from orders.models import Cart, Order, OrderLine, Payment
from orders.payments.cards import Card, PaymentMethod
from orders.payments.stripe_client import to_minor_units
from orders.stock.ledger import LockedStock, move_stock
from orders.stock.reservations import build_reservation

MAX_TOTAL = Decimal("999999999999.99")


class CheckoutRequest(NamedTuple):
    cart_id: int
    card: Card | PaymentMethod
    buyer: Buyer
    address: Address
    expected_total: Decimal | None = None
    is_draw_winner: bool = False


class _Line(NamedTuple):
    product_id: int
    name: str
    sku: str
    price: Decimal
    quantity: int
    stock_before: int | None
    drop_id: int | None


@dataclass(slots=True)
class Reservation:
    """A pending payment, which the caller must now send to the gateway."""

    request: CheckoutRequest
    cart: CartRow
    lines: list[_Line]
    total: Decimal
    currency: str
    payment_key: str
    order_id: int  # 0 until a new order is inserted


def reserve_orders(requests: list[CheckoutRequest]) -> list[Reservation | Order | ArgosError]:
    """An `Order` outcome is the cart's existing order, which must not be charged again."""
    batch = _CheckoutBatch(requests)
    outcomes = collect_outcomes(batch.add_request, requests)
    if reservations := list(batch.reservations.values()):
        _reopen_orders([reservation for reservation in reservations if reservation.order_id])
        _insert_orders({item.cart.pk: item for item in reservations if not item.order_id})
        _insert_lines(reservations)
        _insert_payments(reservations)
        batch.drops.save_purchases()
        update_rows(Cart, batch.reservations, is_frozen=True)
    return outcomes


class _CheckoutBatch:
    """Validates one transaction's requests in order, against locked carts and stock."""

    def __init__(self, requests: list[CheckoutRequest]) -> None:
        self.reservations: dict[int, Reservation] = {}  # by the cart's primary key, as are the orders
        self._carts = carts = CartSet([request.cart_id for request in requests], RowLock.WAIT)
        orders = list(select_instances(Order, "cart_id", carts.primary_keys))
        self._orders = {order.cart_id: order for order in orders}  # the latest, if a cart has several
        self._declined_methods = _get_declined_payment_methods(orders)
        self._stock = LockedStock(carts.get_product_ids())
        attempts = [
            (cart.pk, item.card.fingerprint) for item in requests if (cart := carts.by_secret.get(item.cart_id))
        ]
        self._admission = CardAdmission(Payment.Provider.AUTHORIZER, attempts, orders)
        self.drops = DropReservations(requests, carts, self._stock)

    def add_request(self, request: CheckoutRequest) -> Reservation | Order:
        cart = self._carts.get_cart(request.cart_id)
        if cart.pk in self.reservations:
            raise PaymentPendingError
        if (order := self._orders.get(cart.pk)) and order.status not in Order.UNPAID:
            return order
        if not (cart_lines := self._carts.lines[cart.pk]):
            raise InvalidInputError("The cart is empty.")
        if order and isinstance(request.card, PaymentMethod) and (order.pk, request.card.id) in self._declined_methods:
            raise PaymentDeclinedError  # a repeated request, not a new attempt
        self._admission.check_cart(cart.pk)
        self._admission.check_card(cart.pk, request.card.fingerprint)
        self.drops.check_request(request, cart)
        self._stock.check_available({product_id: line.quantity for product_id, line in cart_lines.items()})
        prices = {product_id: self._stock.products[product_id].price for product_id in cart_lines}
        if request.is_draw_winner:  # a price rise since the entry does not apply
            prices = {product_id: min(prices[product_id], line.shown_price) for product_id, line in cart_lines.items()}
        total = check_total(cart_lines, prices, request.expected_total)
        if isinstance(request.card, PaymentMethod):
            to_minor_units(total, settings.ARGOS_CURRENCY)  # refuses an amount that Stripe cannot charge
        lines = []
        for product_id, (quantity, _) in cart_lines.items():
            product = self._stock.products[product_id]
            lines.append(
                _Line(
                    product_id,
                    product.name,
                    product.sku,
                    prices[product_id],
                    quantity,
                    self._stock.withdraw(product_id, quantity),
                    product.drop_id,
                )
            )
        self._admission.add_pending_payment(request.card.fingerprint)
        self.reservations[cart.pk] = Reservation(
            request, cart, lines, total, settings.ARGOS_CURRENCY, secrets.token_hex(16), order.pk if order else 0
        )
        self.drops.add_reservation(self.reservations[cart.pk])
        return self.reservations[cart.pk]


def check_total(lines: dict[int, LineRow], prices: dict[int, Decimal], expected_total: Decimal | None) -> Decimal:
    total = shown_total = Decimal(0)
    for product_id, (quantity, shown_price) in lines.items():
        total += prices[product_id] * quantity
        shown_total += shown_price * quantity
    if total > MAX_TOTAL:
        raise InvalidInputError(f"The total {total} exceeds the limit of {MAX_TOTAL}.")
    if total > (accepted_total := shown_total if expected_total is None else expected_total):
        raise PriceChangedError(total=total, accepted_total=accepted_total, currency=settings.ARGOS_CURRENCY)
    return total


def _get_declined_payment_methods(orders: list[Order]) -> set[tuple[int, str]]:
    if not (order_ids := [order.pk for order in orders if order.status == Order.Status.DECLINED]):
        return set()
    payments = Payment.objects.filter(order_id__in_integers=order_ids, status=Payment.Status.DECLINED)
    return set(payments.values_list("order_id", "payment_method"))


def _get_order_values(reservation: Reservation) -> dict[str, Any]:
    buyer = reservation.request.buyer
    return {
        "total": str(reservation.total),
        "currency": reservation.currency,
        "country": buyer.country,
        "email": buyer.email,
        "shipping_address": msgspec.to_builtins(buyer.shipping_address),
        "client_address": reservation.request.address.text,
    }


def _insert_orders(reservations: dict[int, Reservation]) -> None:
    rows: list[dict[str, Any]] = [
        {"cart_id": cart_pk, "customer_id": reservation.cart.customer_id, **_get_order_values(reservation)}
        for cart_pk, reservation in reservations.items()
    ]
    if rows:
        shared = {"status": Order.Status.AUTHORISING.value, "holds_stock": True, "created_at": timezone.now()}
        for row in rows:
            row["shipping_address"] = row["shipping_address"] and encode_json(row["shipping_address"]).decode()
        values = [tuple(row.values()) for row in rows]
        for cart_pk, order_id in insert_rows(Order, list(rows[0]), values, shared=shared, returning="cart_id, id"):
            reservations[cart_pk].order_id = order_id


def _reopen_orders(reservations: list[Reservation]) -> None:
    """Another attempt on a cart reuses its unpaid order. The cart may have changed, so the lines are replaced."""
    if not reservations:
        return
    records = lock_orders(reservation.order_id for reservation in reservations)
    transition_orders(list(records.values()), Order.Status.AUTHORISING, performed_by="the buyer")
    erase_identities(records.values())  # the new attempt may have another e-mail address, which erasure would miss
    OrderLine.objects.filter(order_id__in_integers=records).delete()
    for reservation in reservations:
        Order.objects.filter(pk=reservation.order_id).update(holds_stock=True, **_get_order_values(reservation))


def _insert_lines(reservations: list[Reservation]) -> None:
    line_rows, movements = [], []
    for reservation in reservations:
        order_id = reservation.order_id
        for line in reservation.lines:
            line_rows.append((order_id, *[str(value) if isinstance(value, Decimal) else value for value in line]))
            movements.append(
                build_reservation(
                    order_id, reservation.cart.customer_id, line.product_id, line.quantity, line.stock_before
                )
            )
    insert_rows(OrderLine, ["order_id", *_Line._fields], line_rows)
    move_stock(movements)


def _insert_payments(reservations: list[Reservation]) -> None:
    authorizer_rows, stripe_rows = [], []
    for item in reservations:
        card = item.request.card
        row = (item.order_id, item.payment_key, str(item.total), item.currency, card.fingerprint, card.last_four)
        if isinstance(card, PaymentMethod):
            stripe_rows.append((*row, card.id))
        else:
            authorizer_rows.append(row)
    fields, now = ["order_id", "key", "amount", "currency", "card_fingerprint", "card_last_four"], timezone.now()
    shared = {"status": Payment.Status.PENDING.value, "created_at": now}
    if authorizer_rows:
        insert_rows(Payment, fields, authorizer_rows, shared=shared)
    if stripe_rows:
        shared |= {"provider": Payment.Provider.STRIPE.value, "resume_at": now + LEASE_PERIOD}
        insert_rows(Payment, [*fields, "payment_method"], stripe_rows, shared=shared)
