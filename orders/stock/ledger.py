"""The only code that changes stock. Each change is locked, checked and recorded."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import cached_property
from itertools import starmap
from typing import NamedTuple

from django.utils import timezone

from argos_site.db.bulk import add_to_column, insert_rows
from argos_site.db.by_ids import RowLock, select_instances, select_values
from argos_site.db.writer import RowLockedError, skip_locked_rows
from orders.errors import ImplausibleQuantityError, OrderLimitError, OutOfStockError, ProductNotFoundError
from orders.models import Product, StockMovement

LOW_STOCK = 10


class Movement(NamedTuple):
    product_id: int
    change: int
    kind: str
    reference: str
    made_by: str
    idempotency_key: bytes | None = None
    untracked_quantity: int | None = None


@dataclass(slots=True)
class ProductRow:
    """The `Product` fields that carts and sales read, without the cost of a model instance."""

    pk: int
    name: str
    sku: str
    price: Decimal
    stock: int
    tracks_stock: bool
    max_per_order: int | None
    is_draft: bool
    drop_id: int | None

    def has_stock(self, quantity: int) -> bool:
        return self.stock >= quantity or not self.tracks_stock


_PRODUCT_COLUMNS = ("id", *(field.name for field in fields(ProductRow)[1:]))


def _select_products(product_ids: Iterable[int], lock: RowLock = RowLock.NONE) -> Iterator[ProductRow]:
    return starmap(ProductRow, select_values(Product, _PRODUCT_COLUMNS, "id", set(product_ids), lock))


def get_products(product_ids: Iterable[int]) -> dict[int, ProductRow]:
    return {product.pk: product for product in _select_products(product_ids)}


def get_public_products(product_ids: Iterable[int]) -> dict[int, ProductRow]:
    return {pk: product for pk, product in get_products(product_ids).items() if not product.is_draft}


def get_product_instances(product_ids: Iterable[int], lock: RowLock = RowLock.NONE) -> dict[int, Product]:
    return {product.pk: product for product in select_instances(Product, "id", set(product_ids), lock)}


def lock_products(product_ids: Iterable[int]) -> dict[int, Product]:
    return get_product_instances(product_ids, RowLock.WAIT)


class LockedStock:
    """The products of one batch, locked. It tracks the stock that the batch's earlier items have withdrawn."""

    def __init__(self, product_ids: Iterable[int]) -> None:
        product_ids, skip_locked = set(product_ids), skip_locked_rows.get()
        self._product_rows = _select_products(product_ids, RowLock.SKIP_LOCKED if skip_locked else RowLock.WAIT)
        self._skipped_ids = set(get_products(product_ids - self.products.keys())) if skip_locked else set()

    @cached_property
    def products(self) -> dict[int, ProductRow]:
        """The constructor queues the lock. Reading it only now lets later statements share its round trip."""
        return {product.pk: product for product in self._product_rows}

    def check_locked(self, product_ids: Iterable[int]) -> None:
        if not self._skipped_ids.isdisjoint(product_ids):
            raise RowLockedError

    def check_available(self, quantities: Mapping[int, int]) -> None:
        self.check_locked(quantities)
        for product_id, quantity in quantities.items():
            if (product := self.products.get(product_id)) is None or product.is_draft:
                raise ProductNotFoundError(product_id)
            check_order_limit(product, quantity)
            if not product.has_stock(quantity):
                is_plausible = quantity < ImplausibleQuantityError.MIN_QUANTITY
                error_class = OutOfStockError if is_plausible else ImplausibleQuantityError
                raise error_class(product_id, requested_quantity=quantity, stock=product.stock)

    def withdraw(self, product_id: int, quantity: int) -> int | None:
        """Return the stock before, or None if it is untracked. The caller stores the change with `move_stock`."""
        product = self.products[product_id]
        if not product.tracks_stock:
            return None
        product.stock -= quantity
        return product.stock + quantity


def build_withdrawal(
    product_id: int, quantity: int, kind: str, reference: str, made_by: str, key: bytes | None, *, is_tracked: bool
) -> Movement:
    """Return the movement of a sale or a reservation. For an untracked product, its `change` is 0."""
    change, untracked_quantity = (-quantity, None) if is_tracked else (0, quantity)
    return Movement(product_id, change, kind, reference, made_by, key, untracked_quantity)


def check_order_limit(product: ProductRow, quantity: int) -> None:
    if product.max_per_order and quantity > product.max_per_order:
        raise OrderLimitError(product.pk, limit=product.max_per_order)


def move_stock(movements: Sequence[Movement]) -> None:
    """Apply movements to products that the current transaction has locked."""
    if not movements:
        return
    totals: Counter[int] = Counter()
    for movement in movements:
        totals[movement.product_id] += movement.change
    add_to_column(Product, "stock", totals)
    insert_rows(StockMovement, Movement._fields, movements, shared={"created_at": timezone.now()})
