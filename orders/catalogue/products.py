"""Product reads and writes. Every write emits its event, whether the API, the admin or an import made it."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import batched
from typing import Any

from django.db import transaction
from django.db.models import Sum, Window
from django.utils import timezone

from argos_site.audit import get_values, record_action, record_deletions
from argos_site.bus.events import Header, ProductChange, ProductChanged, ProductDetails
from argos_site.bus.messages import Message
from argos_site.bus.outbox import build_message, emit_messages
from argos_site.core.errors import ConflictError, InvalidInputError
from argos_site.core.json import encode_json
from argos_site.core.limits import MAX_INTEGER
from argos_site.db.batching import Batcher
from argos_site.db.bulk import yield_write_lock
from orders.catalogue.pricing import SALE_FIELDS, SaleValues, check_sale, refresh_price, resolve_price_edit
from orders.errors import ProductNotFoundError
from orders.models import Drop, Product, StockMovement
from orders.models.products import generate_sku
from orders.stock.ledger import Movement, get_product_instances, lock_products, move_stock

BATCH_SIZE = 1000  # products per transaction; short transactions let sales continue
UNCHANGED = sentinel("UNCHANGED")  # keeps a field's stored value, where None would clear it
_EDITABLE_FIELDS = ["name", "sku", "price", "regular_price", *SALE_FIELDS, "tracks_stock", "max_per_order", "is_draft"]
AUDITED_FIELDS = [*_EDITABLE_FIELDS, "stock"]


def _read_products(product_ids: list[int]) -> list[Product | Exception]:
    found = get_product_instances(product_ids)
    return [found.get(product_id) or ProductNotFoundError(product_id) for product_id in product_ids]


_product_reader = Batcher[int, Product](_read_products)


async def read_product(*, product_id: int) -> Product:
    """Concurrent readers share a query that starts after their calls, so none of them sees stale stock."""
    return await _product_reader.submit(product_id)


@transaction.atomic
def create_product(
    *,
    name: str,
    price: Decimal,
    stock: int,
    performed_by: str,
    max_per_order: int | None = None,
    sku: str = "",
    is_draft: bool = False,
    tracks_stock: bool = True,
    sale: SaleValues | None = None,
) -> Product:
    if stock and not tracks_stock:
        raise InvalidInputError(f"The stock of an untracked product must be 0, not {stock}.")
    product = Product(
        name=name,
        sku=sku or generate_sku(),
        price=price,
        stock=stock,
        max_per_order=max_per_order,
        is_draft=is_draft,
        tracks_stock=tracks_stock,
        **(sale or {}),
    )
    insert_products([product], reason="Opening stock", performed_by=performed_by)
    check_sale(product)
    record_action("Created", product, new=get_values(product, AUDITED_FIELDS))
    return product


@transaction.atomic
def update_product(
    *,
    product_id: int,
    name: str,
    price: Decimal,
    performed_by: str,
    max_per_order: int | UNCHANGED | None = UNCHANGED,
    sku: str = "",
    is_draft: bool | None = None,
    tracks_stock: bool | None = None,
    sale: SaleValues | None = None,
    set_stock: int | None = None,
    add_stock: int = 0,
    reason: str = "Stock was set",
    if_match: str | None = None,
) -> Product:
    """Update a product. Only `set_stock` or `add_stock` changes its stock, so concurrent sales are preserved."""
    product = _lock_product(product_id)
    etags = {tag.strip().removeprefix("W/") for tag in if_match.split(",")} if if_match else set()
    if etags and not etags & {"*", product.etag}:
        raise ConflictError(f"Product {product_id} has been edited or sold since you read it. Read it again.")
    if set_stock is not None and product.etag not in etags and _may_restore_sold_units(product, set_stock):
        raise ConflictError(
            f"Product {product_id} had {set_stock} in stock before some were sold, and now has {product.stock}. "
            f"Omit productStock to keep {product.stock}, or send the current ETag in If-Match to set {set_stock}."
        )
    stock = product.stock + add_stock if set_stock is None else set_stock
    values: dict[str, Any] = {"name": name, "sku": sku or product.sku, "price": price, "stock": stock, **(sale or {})}
    values["tracks_stock"] = product.tracks_stock if tracks_stock is None else tracks_stock
    if not values["tracks_stock"] and stock not in (0, product.stock):
        raise ConflictError(f"Product {product_id} is untracked, so its stock cannot be {stock}. Enable tracking too.")
    if max_per_order is not UNCHANGED:
        values["max_per_order"] = max_per_order
    if is_draft is not None:
        values["is_draft"] = is_draft
    old_values = get_values(product, AUDITED_FIELDS)
    update_locked_products({product: values}, reason=reason, performed_by=performed_by)
    if sale:
        check_sale(product)
    record_action("Changed", product, old=old_values, new=get_values(product, AUDITED_FIELDS))
    return product


def delete_product(*, product_id: int, performed_by: str) -> None:
    if not delete_products(product_ids=[product_id], performed_by=performed_by):
        raise ProductNotFoundError(product_id)


def delete_products(*, product_ids: Iterable[int], performed_by: str) -> int:
    """Delete in one transaction per batch, and return how many of `product_ids` existed."""
    deleted_count = 0
    for batch in batched(product_ids, BATCH_SIZE, strict=False):
        deleted_count += _delete_batch(batch, performed_by)
        if len(batch) == BATCH_SIZE:
            yield_write_lock()
    return deleted_count


def apply_due_prices() -> None:
    """Update the price of each product whose sale has started or ended since its last update."""
    due_ids = Product.objects.filter(price_changes_at__lte=timezone.now()).values_list("pk", flat=True)
    while product_ids := list(due_ids[:BATCH_SIZE]):
        with transaction.atomic():
            now, products = timezone.now(), lock_products(product_ids).values()
            # Another process may have updated them before the lock.
            due_products = [item for item in products if item.price_changes_at and item.price_changes_at <= now]
            update_locked_products({product: {} for product in due_products}, reason="", performed_by="")
        if len(product_ids) == BATCH_SIZE:
            yield_write_lock()


@transaction.atomic
def insert_products(products: Sequence[Product], *, reason: str, performed_by: str) -> None:
    """Insert unsaved products. Each starts at 0 and gets its `stock` through a movement in the stock ledger.

    Each needs `price` or `regular_price`. The `stock` of an untracked product is ignored.
    """
    opening_quantities = [product.stock if product.tracks_stock else 0 for product in products]
    now = timezone.now()
    for product in products:
        product.stock = 0
        refresh_price(product, now)
    Product.objects.bulk_create(products)
    _set_stock(dict(zip(products, opening_quantities, strict=True)), reason=reason, performed_by=performed_by)
    emit_messages([build_product_message(product, ProductChange.CREATED) for product in products])


def update_locked_products(updates: Mapping[Product, Mapping[str, Any]], *, reason: str, performed_by: str) -> None:
    """Write new field values to products that the current transaction has locked with `lock_products`.

    `price` is recomputed, as `resolve_price_edit` describes. The stock of an untracked product is written off.
    """
    untracked_products = [product for product, values in updates.items() if values.get("tracks_stock") is False]
    _check_not_in_draw(untracked_products)
    previous = {product: build_product_details(product) for product in updates}
    # `stock` changes only through the ledger. A constraint requires that it is 0 before tracking is disabled.
    _set_stock(dict.fromkeys(untracked_products, 0), reason=reason, performed_by=performed_by)
    now = timezone.now()
    for product, values in updates.items():
        if values.get("is_draft", product.is_draft) != product.is_draft:
            product.is_drafted_by_import = False  # unless `values` sets it
        vars(product).update(resolve_price_edit(product, values, now), stock=product.stock, version=product.version + 1)
        refresh_price(product, now)
    fields = [*_EDITABLE_FIELDS, "source_id", "is_drafted_by_import", "price_changes_at", "version"]
    Product.objects.bulk_create(list(updates), update_conflicts=True, unique_fields=["id"], update_fields=fields)
    quantities = {item: values["stock"] for item, values in updates.items() if "stock" in values and item.tracks_stock}
    _set_stock(quantities, reason=reason, performed_by=performed_by)
    emit_messages([build_product_message(product, ProductChange.UPDATED, previous[product]) for product in updates])


def build_product_details(product: Product) -> ProductDetails:
    return ProductDetails(product.pk, product.name, round(product.price, 2), product.stock)


def build_product_message(product: Product, change: ProductChange, previous: ProductDetails | None = None) -> Message:
    headers: dict[str, str | int] = {Header.VERSION: product.version}
    if not product.tracks_stock:
        headers[Header.UNTRACKED] = 1
    if previous:
        headers[Header.PREVIOUS] = encode_json(previous).decode()
    return build_message(ProductChanged(build_product_details(product)), routing_key=change, headers=headers)


def _lock_product(product_id: int) -> Product:
    if product := lock_products([product_id]).get(product_id):
        return product
    raise ProductNotFoundError(product_id)


@transaction.atomic
def _delete_batch(product_ids: Sequence[int], performed_by: str) -> int:
    products = list(lock_products(product_ids).values())
    record_deletions(products, AUDITED_FIELDS)
    for product in products:
        product.version += 1
    emit_messages([build_product_message(product, ProductChange.DELETED) for product in products])
    _set_stock(dict.fromkeys(products, 0), reason="The product was deleted", performed_by=performed_by)
    Product.objects.filter(pk__in_integers=product_ids).delete()
    return len(products)


def _check_not_in_draw(untracked_products: Iterable[Product]) -> None:
    for product in untracked_products:
        if (drop := product.drop) and drop.mode == Drop.Mode.DRAW and drop.state != Drop.State.CLOSED:
            raise ConflictError(f"Product {product.pk} is in draw {drop.pk}, which requires tracked stock.")


def _may_restore_sold_units(product: Product, quantity: int) -> bool:
    """Return whether `quantity` is an increase to a stock level that a client could have read before a sale."""
    if quantity <= product.stock:
        return False
    movements = product.movements.all()
    levels = movements.annotate(level=Window(Sum("change"), order_by="pk"))
    first_id = levels.filter(level=quantity).order_by("pk").values_list("pk", flat=True).first()
    sale_kinds = [StockMovement.Kind.SALE, StockMovement.Kind.ORDER]
    return first_id is not None and movements.filter(pk__gt=first_id, kind__in=sale_kinds, change__lt=0).exists()


def _set_stock(quantities: Mapping[Product, int], *, reason: str, performed_by: str) -> None:
    movements = []
    for product, quantity in quantities.items():
        change = quantity - product.stock
        if not 0 <= quantity <= MAX_INTEGER:
            raise ConflictError(f"{product.name} has {product.stock} in stock, which cannot change by {change}.")
        if change:
            movements.append(Movement(product.pk, change, StockMovement.Kind.ADJUSTMENT.value, reason, performed_by))
            product.stock = quantity
    if movements:
        move_stock(movements)
