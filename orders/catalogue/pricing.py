"""Derives a product's `price` from its regular price and its sale."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, TypedDict

from argos_site.core.errors import InvalidFieldsError
from orders.models import Product

SALE_FIELDS = ["sale_price", "sale_starts_at", "sale_ends_at"]


class SaleValues(TypedDict, total=False):
    sale_price: Decimal | None
    sale_starts_at: datetime | None
    sale_ends_at: datetime | None


def check_sale(product: Product) -> None:
    """Refuse a sale that could never lower the price."""
    if product.sale_price is None:
        return
    if product.sale_price >= product.regular_price:
        raise InvalidFieldsError({"sale_price": f"it must be below the regular price of {product.regular_price}"})
    if product.sale_starts_at and product.sale_ends_at and product.sale_ends_at <= product.sale_starts_at:
        raise InvalidFieldsError({"sale_ends_at": "it must be after the start of the sale"})


def is_sale_active(product: Product, now: datetime) -> bool:
    has_started = product.sale_starts_at is None or product.sale_starts_at <= now
    has_ended = product.sale_ends_at is not None and product.sale_ends_at <= now
    return product.sale_price is not None and has_started and not has_ended


def compute_price(product: Product, now: datetime) -> Decimal:
    """Return the price at `now`. A sale never raises it."""
    regular_price: Decimal = product.regular_price or product.price
    return min(product.sale_price, regular_price) if is_sale_active(product, now) else regular_price


def refresh_price(product: Product, now: datetime) -> None:
    """Set `price` and `price_changes_at` for `now`, without saving `product`."""
    product.regular_price = product.regular_price or product.price
    product.price = compute_price(product, now)
    boundaries = [product.sale_starts_at, product.sale_ends_at] if product.sale_price else []
    product.price_changes_at = min((time for time in boundaries if time and time > now), default=None)


def resolve_price_edit(product: Product, values: Mapping[str, Any], now: datetime) -> dict[str, Any]:
    """Return `values` with a new `price` expressed as `regular_price`.

    A new `price` also removes an active sale, which would override it, unless `values` edits the sale too.
    """
    resolved_values = dict(values)
    price = resolved_values.pop("price", product.price)
    if price == product.price or "regular_price" in values:
        return resolved_values
    removes_sale = is_sale_active(product, now) and values.keys().isdisjoint(SALE_FIELDS)
    return resolved_values | {"regular_price": price} | dict.fromkeys(SALE_FIELDS if removes_sale else [])
