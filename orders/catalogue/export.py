from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet

from argos_site.core.csv_export import iter_csv_lines
from orders.catalogue.pricing import SALE_FIELDS
from orders.models import Product

COLUMNS = ["id", "sku", "name", "price", "stock", "max_per_order", "tracks_stock", "is_draft", *SALE_FIELDS]


def export_products(products: QuerySet[Product] | None = None) -> Iterator[str]:
    """Return `products` (default: all) as CSV lines that an import accepts. `id` is only for API clients.

    `price` is the regular price, or importing the file would make a sale price permanent.
    """
    products = Product.objects.all() if products is None else products
    records = products.order_by("pk").values("regular_price", *COLUMNS).iterator()
    return iter_csv_lines(COLUMNS, map(_build_row, records))


def _build_row(record: dict[str, Any]) -> list[object]:
    record["price"] = record["regular_price"] or record["price"]
    return [record[name] for name in COLUMNS]
