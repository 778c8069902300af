"""Selling without payment. Concurrent sales share one transaction, and each is answered after its commit."""

import hashlib
from functools import partial
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from argos_site.api.auth import ANONYMOUS
from argos_site.bus.events import Header, ProductSold, to_wire_time
from argos_site.bus.messages import Message
from argos_site.bus.outbox import build_message, emit_messages
from argos_site.core.addresses import Address
from argos_site.core.errors import ArgosError, ConflictError
from argos_site.core.logs import request_id
from argos_site.db.writer import WriteBatcher, collect_outcomes
from argos_site.runtime import counters
from orders.drops.availability import check_direct_sale
from orders.models import StockMovement
from orders.stock.ledger import LockedStock, Movement, build_withdrawal, move_stock

MIN_UNIQUE_KEY_LENGTH = 16

_SALE = StockMovement.Kind.SALE.value


class Sale(NamedTuple):
    product_id: int
    quantity: int
    address: Address
    performed_by: str
    idempotency_key: bytes | None = None
    request_id: str = ""


async def sell_product(
    *, product_id: int, quantity: int, address: Address, performed_by: str, idempotency_key: str = ""
) -> None:
    """Take stock and store the sale event. A repeat with the same key, from the same caller, does neither."""
    hashed_key = None
    if idempotency_key:
        # Anonymous clients can pick the same short key. A long one is unique, and survives a change of address.
        is_ambiguous = performed_by == ANONYMOUS and len(idempotency_key) < MIN_UNIQUE_KEY_LENGTH
        owner = address.client if is_ambiguous else performed_by
        hashed_key = hashlib.sha256(f"{owner}\0{idempotency_key}".encode()).digest()[:16]
    await _sale_writer.submit(Sale(product_id, quantity, address, performed_by, hashed_key, request_id.get()))


def record_sales(sales: list[Sale]) -> list[ArgosError | None]:
    batch = _SaleBatch(sales)
    outcomes = collect_outcomes(batch.add_sale, sales)
    move_stock(batch.movements)
    emit_messages(batch.messages)
    transaction.on_commit(partial(counters.increment_counter, counters.SALES, "sell", len(batch.messages)))
    return outcomes


_sale_writer = WriteBatcher[Sale, None](record_sales)


class _SaleBatch:
    def __init__(self, sales: list[Sale]) -> None:
        self.movements: list[Movement] = []
        self.messages: list[Message] = []
        self._stock = LockedStock(sale.product_id for sale in sales)
        self._products = self._stock.products  # waits for the locks, so that `_now` follows the order of the sales
        self._sales_by_key = _get_sales_by_key([sale.idempotency_key for sale in sales if sale.idempotency_key])
        self._now = to_wire_time(timezone.now())

    def add_sale(self, sale: Sale) -> None:
        product_id, quantity, key = sale.product_id, sale.quantity, sale.idempotency_key
        if key in self._sales_by_key:
            if self._sales_by_key[key] != (product_id, quantity):
                raise ConflictError("This Idempotency-Key was used for a different sale.")
            return
        check_direct_sale(self._products.get(product_id))
        self._stock.check_available({product_id: quantity})
        stock_before = self._stock.withdraw(product_id, quantity)
        message = build_message(
            ProductSold(product_id, quantity, sale.address.text, time_stamp=self._now),
            headers={Header.STOCK_BEFORE: stock_before or 0, Header.REQUEST_ID: sale.request_id},
        )
        self.messages.append(message)
        self.movements.append(
            build_withdrawal(
                product_id,
                quantity,
                _SALE,
                message.id or "",
                sale.performed_by,
                key,
                is_tracked=stock_before is not None,
            )
        )
        if key:
            self._sales_by_key[key] = (product_id, quantity)


def _get_sales_by_key(keys: list[bytes]) -> dict[bytes | None, tuple[int, int]]:
    if not keys:
        return {}
    movements = StockMovement.objects.filter(idempotency_key__in=keys)
    rows = movements.values_list("idempotency_key", "product_id", "change", "untracked_quantity")
    return {bytes(key or b""): (product_id, quantity or -change) for key, product_id, change, quantity in rows}
