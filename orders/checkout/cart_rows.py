"""Reads a batch's carts and their lines, without the cost of model instances."""

from collections import defaultdict
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from argos_site.db.by_ids import IdSubquery, RowLock, select_values
from orders.errors import CartNotFoundError
from orders.models import Cart, CartLine


class CartRow(NamedTuple):
    pk: int
    secret: int
    customer_id: int
    is_frozen: bool
    is_keyed: bool


class LineRow(NamedTuple):
    quantity: int
    shown_price: Decimal


class CartSet:
    """The constructor queues the queries. Reading them on first use lets later statements share their round trip."""

    def __init__(self, cart_ids: list[int], lock: RowLock = RowLock.NONE) -> None:
        self.primary_keys = IdSubquery(Cart, "secret", cart_ids)
        self._cart_rows = select_values(Cart, ("id", *CartRow._fields[1:]), "secret", cart_ids, lock)
        self._line_rows = select_values(
            CartLine, ("cart_id", "product_id", *LineRow._fields), "cart_id", self.primary_keys
        )

    @cached_property
    def by_secret(self) -> dict[int, CartRow]:
        return {cart.secret: cart for cart in map(CartRow._make, self._cart_rows)}

    @cached_property
    def lines(self) -> dict[int, dict[int, LineRow]]:
        """By the cart's primary key and by product, in the order in which they were added."""
        lines: dict[int, dict[int, LineRow]] = defaultdict(dict)
        for cart_pk, product_id, *line in self._line_rows:
            lines[cart_pk][product_id] = LineRow(*line)
        return lines

    def get_cart(self, cart_id: int) -> CartRow:
        if (cart := self.by_secret.get(cart_id)) is None:
            raise CartNotFoundError
        return cart

    def get_product_ids(self) -> set[int]:
        return {product_id for lines in self.lines.values() for product_id in lines}
