"""The format of `export_products`, and of files that people write themselves."""

import re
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

_SKU_HEADERS = ("sku", "productsku", "itemsku", "skucode")
_NAME_HEADERS = ("name", "productname", "product", "title")
_PRICE_HEADERS = ("price", "productprice", "unitprice")
_TRACKING_HEADERS = ("tracksstock", "trackstock")
_DRAFT_HEADERS = ("isdraft", "draft")


def _extract_rows(rows: Iterator[Row]) -> Iterator[RawProductRow]:
    for row in rows:
        tracking_text, draft_text = row.get(*_TRACKING_HEADERS), row.get(*_DRAFT_HEADERS)
        is_draft = parse_boolean(draft_text)
        yield RawProductRow(
            row,
            sku=row.get(*_SKU_HEADERS),
            name=row.get(*_NAME_HEADERS),
            price=row.get(*_PRICE_HEADERS),
            stock=row.get(*STOCK_HEADERS),
            max_per_order=row.get(*LIMIT_HEADERS),
            tracks_stock=parse_boolean(tracking_text),
            is_published=None if is_draft is None else not is_draft,
            sale_price=get_optional_cell(row, "saleprice"),
            sale_starts_at=get_optional_cell(row, "salestartsat"),
            sale_ends_at=get_optional_cell(row, "saleendsat"),
            currency=row.get("currency"),
            error=get_boolean_error("tracks_stock", tracking_text) or get_boolean_error("is_draft", draft_text),
        )


ARGOS = Format(
    "Argos",
    _extract_rows,
    required_columns=[_NAME_HEADERS, _PRICE_HEADERS],
    price_columns=[_PRICE_HEADERS, ("saleprice",)],
    stock_column=STOCK_HEADERS,
    other_columns=[
        *(_SKU_HEADERS, LIMIT_HEADERS, _TRACKING_HEADERS, _DRAFT_HEADERS),
        *(("salestartsat",), ("saleendsat",), ("currency",)),
    ],
    standard_headers=re.compile("id"),
)
