"""Carts. A cart holds no stock. It remembers the prices last shown, and checkout never charges more than those."""

import secrets
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from argos_site.core.errors import ArgosError, ConflictError, InvalidInputError
from argos_site.core.limits import MAX_INTEGER
from argos_site.db.batching import Batcher
from argos_site.db.bulk import insert_rows
from argos_site.db.by_ids import RowLock, select_instances, update_rows
from argos_site.db.writer import WriteBatcher, collect_outcomes
from orders.checkout.cart_rows import CartRow, CartSet, LineRow
from orders.drops.availability import check_on_sale
from orders.drops.drops import get_drops
from orders.errors import ProductNotFoundError
from orders.lifecycle.records import OrderRecord, load_records
from orders.models import Cart, CartLine, DrawEntry, Order, Payment
from orders.stock.ledger import ProductRow, check_order_limit, get_public_products

MAX_LINES = 100


@dataclass
class LineView:
    product_id: int
    name: str | None  # None if the product was deleted, or is a draft
    price: Decimal | None
    quantity: int

    @property
    def total(self) -> Decimal:
        return (self.price or Decimal(0)) * self.quantity


@dataclass
class CartView:
    cart: CartRow
    items: list[LineView]
    currency: str
    order: OrderRecord | None = None
    entry: DrawEntry | None = None  # until it has a paid order
    has_new_prices: bool = False

    @property
    def total(self) -> Decimal:
        return sum((line.total for line in self.items), Decimal(0))


class _Edit(NamedTuple):
    cart_id: int
    product_id: int
    quantity: int  # 0 removes the line
    is_increment: bool = False


async def create_cart(*, customer_id: int, is_keyed: bool = False) -> int:
    """Return the cart's secret id."""
    return await cart_creator.submit((customer_id, is_keyed))


async def add_item(*, cart_id: int, product_id: int, quantity: int) -> None:
    await cart_editor.submit(_Edit(cart_id, product_id, quantity, is_increment=True))


async def set_quantity(*, cart_id: int, product_id: int, quantity: int) -> None:
    await cart_editor.submit(_Edit(cart_id, product_id, quantity))


async def remove_item(*, cart_id: int, product_id: int) -> None:
    await cart_editor.submit(_Edit(cart_id, product_id, 0))


async def view_cart(*, cart_id: int, is_shown: bool = True) -> CartView:
    """Return the cart at current prices. With `is_shown`, they become the most that checkout will charge."""
    view = await _cart_reader.submit(cart_id)
    if is_shown and view.has_new_prices:
        await _shown_price_writer.submit(view)
    return view


def _insert_carts(new_carts: list[tuple[int, bool]]) -> list[int]:
    rows = [(secrets.randbelow(2**53 - 1) + 1, customer_id, is_keyed) for customer_id, is_keyed in new_carts]
    insert_rows(
        Cart, ["secret", "customer_id", "is_keyed"], rows, shared={"is_frozen": False, "updated_at": timezone.now()}
    )
    return [secret for secret, *_ in rows]


def _apply_edits(edits: list[_Edit]) -> list[ArgosError | None]:
    carts = CartSet([edit.cart_id for edit in edits], RowLock.WAIT)
    products, lines = get_public_products(edit.product_id for edit in edits), carts.lines
    drops, now = get_drops(product.drop_id for product in products.values()), timezone.now()
    changed_keys: dict[tuple[int, int], None] = {}  # an ordered set

    def apply_edit(edit: _Edit) -> None:
        if edit.quantity and edit.product_id not in products:
            raise ProductNotFoundError(edit.product_id)
        cart = carts.get_cart(edit.cart_id)
        if cart.is_frozen:
            raise ConflictError("This cart has been checked out, and can no longer change.")
        if edit.quantity:
            if drop_id := products[edit.product_id].drop_id:
                check_on_sale(edit.product_id, drops[drop_id], is_keyed_cart=cart.is_keyed, now=now)
            _set_line(lines[cart.pk], products[edit.product_id], edit)
        elif lines[cart.pk].pop(edit.product_id, None):
            CartLine.objects.filter(cart_id=cart.pk, product_id=edit.product_id).delete()
        changed_keys[cart.pk, edit.product_id] = None

    outcomes = collect_outcomes(apply_edit, edits)
    insert_rows(
        CartLine,
        ["cart_id", "product_id", "quantity", "shown_price"],
        [(pk, key, line.quantity, str(line.shown_price)) for pk, key in changed_keys if (line := lines[pk].get(key))],
        on_conflict="(cart_id, product_id) DO UPDATE SET quantity = excluded.quantity",
    )
    update_rows(Cart, {pk for pk, _ in changed_keys}, updated_at=timezone.now())
    return outcomes


def _set_line(lines: dict[int, LineRow], product: ProductRow, edit: _Edit) -> None:
    if product.pk not in lines and len(lines) >= MAX_LINES:
        raise InvalidInputError(f"A cart can hold {MAX_LINES} different products.")
    line = lines.get(product.pk, LineRow(0, product.price))  # an existing line keeps its shown price
    quantity = line.quantity + edit.quantity if edit.is_increment else edit.quantity
    check_order_limit(product, quantity)
    if quantity > MAX_INTEGER:
        raise InvalidInputError(f"A cart can hold {MAX_INTEGER} of a product.")
    lines[product.pk] = LineRow(quantity, line.shown_price)


def _read_carts(cart_ids: list[int]) -> list[CartView | ArgosError]:
    carts = CartSet(cart_ids)
    cart_pks = [cart.pk for cart in carts.by_secret.values()]
    orders = select_instances(Order, "cart_id", cart_pks)
    latest_records = {record.order.cart_id: record for record in load_records(orders).values()}
    records = {pk: record for pk, record in latest_records.items() if record.order.status not in Order.UNPAID}
    products = get_public_products(key for pk in cart_pks if pk not in records for key in carts.lines[pk])
    entries = _get_latest_entries(cart_pks)

    def build_view(cart_id: int) -> CartView:
        cart = carts.get_cart(cart_id)
        if record := records.get(cart.pk):
            items = [LineView(line.product_id, line.name, line.price, line.quantity) for line in record.lines]
            is_pending_win = record.latest_payment.stripe_customer and record.order.status in Order.UNSETTLED
            return CartView(cart, items, record.order.currency, record, entries[cart.pk] if is_pending_win else None)
        view = CartView(cart, [], settings.ARGOS_CURRENCY, entry=entries.get(cart.pk))
        if (record := latest_records.get(cart.pk)) and record.latest_payment.provider == Payment.Provider.STRIPE:
            view.order = record  # it may have failed after checkout responded with 202
        for product_id, line in carts.lines[cart.pk].items():
            if product := products.get(product_id):
                is_entered = view.entry and view.entry.status != DrawEntry.Status.CARD_NOT_SAVED
                price = line.shown_price if is_entered else product.price
                view.items.append(LineView(product_id, product.name, price, line.quantity))
                view.has_new_prices |= price != line.shown_price
            else:
                view.items.append(LineView(product_id, None, None, line.quantity))
        return view

    return collect_outcomes(build_view, cart_ids)


def _get_latest_entries(cart_pks: list[int]) -> dict[int, DrawEntry]:
    return {entry.cart_id: entry for entry in select_instances(DrawEntry, "cart_id", cart_pks)}


def _store_shown_prices(views: list[CartView]) -> list[None]:
    cart_pks: dict[tuple[int, Decimal], list[int]] = defaultdict(list)
    for view in views:
        for item in view.items:
            if item.price is not None:
                cart_pks[item.product_id, item.price].append(view.cart.pk)
    for (product_id, price), pks in cart_pks.items():
        CartLine.objects.filter(cart_id__in_integers=pks, product_id=product_id).update(shown_price=price)
    return [None] * len(views)


cart_creator = WriteBatcher[tuple[int, bool], int](_insert_carts)
cart_editor = WriteBatcher[_Edit, None](_apply_edits)
_shown_price_writer = WriteBatcher[CartView, None](_store_shown_prices)
_cart_reader = Batcher[int, CartView](_read_carts)
