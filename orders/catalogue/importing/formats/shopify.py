"""Shopify's product export, with its older or its current headers. Each variant is one product."""

import re
from collections import defaultdict
from collections.abc import Iterator

from orders.catalogue.importing.formats.base import (
    LIMIT_HEADERS,
    STOCK_HEADERS,
    Format,
    RawProductRow,
    get_boolean_error,
    get_optional_cell,
    parse_boolean,
)
from orders.catalogue.importing.sheet import Row

SOURCE_ID_PREFIX = "shopify/"

_HANDLE_HEADERS = ("handle", "urlhandle")
_SKU_HEADERS = ("variantsku", "sku")
_PRICE_HEADERS = ("variantprice", "price")
_STOCK_HEADERS = ("variantinventoryqty", "inventoryquantity", "variantinventoryquantity", *STOCK_HEADERS)
_TRACKER_HEADERS = ("variantinventorytracker", "inventorytracker")
_PUBLISHED_HEADERS = ("published", "publishedononlinestore")
_IS_PUBLISHED_BY_STATUS = {"": None, "active": True, "unlisted": True, "draft": False, "archived": False}
_STANDARD_HEADERS = re.compile(
    """
    body(html)? | description | vendor | (standard(ized)?|custom)?(product)?(type|category) | tags | collection
    | option[123](name|value|linkedto) | giftcard | seo(title|description) | costperitem | google.+ | unitprice.+
    | (product|variant)?image(src|url|position|alttext)? | included.+ | price.+ | (variant)?compareatprice.*
    | (variant)?(grams|barcodes?|inventorypolicy|fulfillmentservice|requiresshipping|taxable|taxcode|weight.*)
    | chargetax | continuesellingwhenoutofstock
    """,
    re.VERBOSE,
)


def _extract_rows(rows: Iterator[Row]) -> Iterator[RawProductRow]:
    all_rows = list(rows)  # only one row of a product has its title and status, and a sorted file has it anywhere
    title_rows = {row.get(*_HANDLE_HEADERS): row for row in reversed(all_rows) if row.get("title")}
    title_rows.pop("", None)
    variants = [
        _extract_variant(row, title_rows.get(row.get(*_HANDLE_HEADERS), row))
        for row in all_rows
        if row.get("title") or row.get(*_PRICE_HEADERS) or _get_options(row) or row.read_error  # not only an image
    ]
    return _clear_repeated_skus(variants)


def _extract_variant(row: Row, title_row: Row) -> RawProductRow:
    handle, options = row.get(*_HANDLE_HEADERS), [value for value in _get_options(row) if value != "Default Title"]
    title, path = title_row.get("title") or handle, "/".join([handle, *options]) if handle else ""
    status, published_text = title_row.get("status").lower(), title_row.get(*_PUBLISHED_HEADERS)
    flags = {_IS_PUBLISHED_BY_STATUS.get(status), parse_boolean(published_text)} - {None}
    tracker = get_optional_cell(row, *_TRACKER_HEADERS)
    error = get_boolean_error("Published", published_text)
    if status not in _IS_PUBLISHED_BY_STATUS:
        error = f"its Status {status[:40]!r} is not active, unlisted, draft or archived"
    if title_row.is_malformed:
        error = f"its title and status are in row {title_row.number}, which cannot be read"
    return RawProductRow(
        row,
        sku=row.get(*_SKU_HEADERS).removeprefix("'"),  # Shopify's guard against conversion to a number
        name=f"{title} - {' / '.join(options)}" if options else title,
        price=row.get(*_PRICE_HEADERS),
        stock=row.get(*_STOCK_HEADERS),
        max_per_order=row.get(*LIMIT_HEADERS),
        tracks_stock=None if tracker is None else bool(tracker),
        is_published=all(flags) if flags else None,
        source_id=path and SOURCE_ID_PREFIX + path,
        fallback_sku=path,
        legacy_skus=(path,) if path else (),
        error=error,
    )


def _get_options(row: Row) -> list[str]:
    return [value for number in "123" if (value := row.get(f"option{number}value"))]


def _clear_repeated_skus(variants: list[RawProductRow]) -> Iterator[RawProductRow]:
    """Shopify lets variants share a SKU, which then identifies none of them, unless only one is published."""
    source_ids, published_source_ids = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for variant in variants:
        source_ids[variant.sku].add(variant.source_id)
        if variant.is_published is not False:
            published_source_ids[variant.sku].add(variant.source_id)
    for variant in variants:
        owners = (source_ids if variant.is_published is False else published_source_ids)[variant.sku]
        yield variant._replace(sku="") if len(owners) > 1 else variant


SHOPIFY = Format(
    "Shopify",
    _extract_rows,
    required_columns=[_HANDLE_HEADERS, ("title",), _PRICE_HEADERS, ("urlhandle", "variantprice", "option1value")],
    price_columns=[_PRICE_HEADERS],
    stock_column=_STOCK_HEADERS,
    other_columns=[_SKU_HEADERS, _TRACKER_HEADERS, _PUBLISHED_HEADERS, ("status",), LIMIT_HEADERS],
    standard_headers=_STANDARD_HEADERS,
)
