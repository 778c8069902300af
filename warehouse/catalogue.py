from collections.abc import Sequence
from typing import NamedTuple

from argos_site.bus.events import ProductDetails
from warehouse.models import CatalogueItem


class ProductUpdate(NamedTuple):
    product: ProductDetails
    is_deleted: bool
    version: int | None  # None in events from other services
    tracks_stock: bool = True


def apply_updates(updates: Sequence[ProductUpdate]) -> None:
    """Apply a versioned update only if it is newer than the stored row. Apply unversioned ones in arrival order."""
    product_ids = sorted({update.product.id for update in updates})
    # Every row must exist before it can be locked against a consumer in another process.
    placeholders = [CatalogueItem(product_id, "", 0, 0) for product_id in product_ids]
    CatalogueItem.objects.bulk_create(placeholders, ignore_conflicts=True)
    locked_items = CatalogueItem.objects.select_for_update().filter(pk__in=product_ids).order_by("pk")
    items = {item.product_id: item for item in locked_items}
    for product, is_deleted, version, tracks_stock in updates:
        item = items[product.id]
        if version is None or version > item.version:
            item.name, item.price = product.name, round(product.price, 2)
            item.stock = product.stock if tracks_stock else None
            item.is_deleted, item.version = is_deleted, version or item.version
    CatalogueItem.objects.bulk_create(
        items.values(),
        update_conflicts=True,
        unique_fields=["product_id"],
        update_fields=["name", "price", "stock", "version", "is_deleted"],
    )
