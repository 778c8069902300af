"""Computes the field values that one row gives to a new or a stored product."""

from typing import Any, NamedTuple

from orders.catalogue.importing.matching import StoredProduct
from orders.catalogue.importing.parser import ProductRow
from orders.catalogue.pricing import SALE_FIELDS
from orders.catalogue.products import UNCHANGED
from orders.models import Product

# Version 0.1.0 gave an untracked product 1,000,000 units, some of which have been sold since.
_PLACEHOLDER_STOCK = range(900_000, 1_000_001)

type Changes = dict[str, tuple[Any, Any]]  # the old and the new value by field name; "price" is the regular price


class ProductChange(NamedTuple):
    product_id: int
    row: ProductRow
    changes: Changes

    def get_values(self) -> dict[str, Any]:
        """Return the new values for `update_locked_products`."""
        values = {"regular_price" if name == "price" else name: new for name, (_, new) in self.changes.items()}
        if "is_draft" in values:
            values["is_drafted_by_import"] = values["is_draft"]
        return values


def build_product(row: ProductRow) -> Product:
    """Return an unsaved product for `insert_products`."""
    return Product(
        name=row.name,
        source_id=row.source_id,
        price=row.price,
        stock=row.stock or 0,
        tracks_stock=row.tracks_stock is not False,
        max_per_order=None if row.max_per_order is UNCHANGED else row.max_per_order,
        is_draft=row.is_published is False,
        is_drafted_by_import=row.is_published is False,
        **row.sale,
        **({"sku": row.sku} if row.sku else {}),
    )


def compute_changes(row: ProductRow, product: StoredProduct, *, set_stock: bool, is_shop_export: bool) -> Changes:
    values: dict[str, Any] = {"sku": row.sku or product.sku, "name": row.name, "price": row.price}
    if row.sale.get("sale_price", product.sale_price) != product.sale_price:
        values |= dict.fromkeys(SALE_FIELDS)  # the stored times belong to another sale
    values |= row.sale
    has_placeholder_stock = is_shop_export and not product.source_id and product.stock in _PLACEHOLDER_STOCK
    if set_stock or (has_placeholder_stock and (row.stock or 0) < _PLACEHOLDER_STOCK.start):
        values |= _get_stock_values(row)
    elif row.tracks_stock and not product.tracks_stock:  # otherwise it would keep selling without a limit
        values |= {"tracks_stock": True, "stock": row.stock or 0}
    if row.max_per_order is not UNCHANGED:
        values["max_per_order"] = row.max_per_order
    if row.is_published is False or (row.is_published and product.is_drafted_by_import):
        values["is_draft"] = not row.is_published
    values["source_id"] = row.source_id or product.source_id
    old_values = product._asdict() | {"price": product.regular_price or product.price}
    return {name: (old_values[name], value) for name, value in values.items() if value != old_values[name]}


def _get_stock_values(row: ProductRow) -> dict[str, Any]:
    if row.tracks_stock is False:
        return {"tracks_stock": False, "stock": 0}
    if row.stock is not None:
        return {"tracks_stock": True, "stock": row.stock}
    return {"tracks_stock": True} if row.tracks_stock else {}
