"""The types and headers that all file formats share. Headers are written as `normalize_header` returns them."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from orders.catalogue.importing.sheet import Row, Sheet

type Headers = tuple[str, ...]  # the synonyms of one column, in order of preference

STOCK_HEADERS = (
    *("stock", "productstock", "quantity", "qty", "stockquantity", "stockqty", "stocklevel", "stockcount"),
    *("inventory", "inventoryquantity", "inventoryqty", "onhand", "stockonhand", "quantityonhand", "qtyonhand"),
    *("availablequantity", "quantityavailable", "qtyavailable", "quantityinstock", "qtyinstock", "unitsinstock"),
)
LIMIT_HEADERS = ("maxperorder", "maximumperorder", "limitperorder", "orderlimit", "purchaselimit", "maxorderquantity")
TRUE_VALUES, FALSE_VALUES = ("1", "1.0", "true", "yes"), ("0", "0.0", "false", "no")


class RawProductRow(NamedTuple):
    """One product's cells as unvalidated text. None means that the file does not specify the value."""

    row: Row
    sku: str
    name: str
    price: str  # the regular price
    stock: str
    max_per_order: str
    tracks_stock: bool | None = None
    is_published: bool | None = None
    sale_price: str | None = None
    sale_starts_at: str | None = None
    sale_ends_at: str | None = None
    currency: str = ""
    source_id: str = ""
    fallback_sku: str = ""  # derived from `source_id`, for a new product without `sku`
    legacy_skus: tuple[str, ...] = ()  # the SKUs under which a product without a `source_id` can be stored
    error: str = ""


class Format(NamedTuple):
    name: str
    extract_rows: Callable[[Iterator[Row]], Iterator[RawProductRow]]
    required_columns: list[Headers]
    price_columns: list[Headers]
    stock_column: Headers
    other_columns: list[Headers]
    standard_headers: re.Pattern[str]  # the other columns of the format's standard export, which are not reported

    def matches_headers(self, headers: set[str]) -> bool:
        return all(headers.intersection(synonyms) for synonyms in self.required_columns)

    def get_ignored_columns(self, sheet: Sheet) -> list[str]:
        columns = [*self.required_columns, *self.price_columns, self.stock_column, *self.other_columns]
        read_indexes = {find_column_index(sheet, synonyms) for synonyms in columns}
        return [
            original
            for index, (header, original) in enumerate(zip(sheet.headers, sheet.original_headers, strict=True))
            if original
            and index not in read_indexes
            and not self.standard_headers.fullmatch(header)
            and ".metafields." not in original  # Shopify exports these under names that the shop chose
        ]


def find_column_index(sheet: Sheet, synonyms: Headers) -> int | None:
    return next((sheet.headers.index(header) for header in synonyms if header in sheet.headers), None)


def get_optional_cell(row: Row, *headers: str) -> str | None:
    """Return None if the file has none of the columns `headers`."""
    return None if row.columns.keys().isdisjoint(headers) else row.get(*headers)


def parse_boolean(text: str) -> bool | None:
    """Return None if `text` is blank or not a boolean."""
    return True if text.lower() in TRUE_VALUES else False if text.lower() in FALSE_VALUES else None


def get_boolean_error(column_name: str, text: str) -> str:
    return f"its {column_name} {text[:40]!r} is not true or false" if text and parse_boolean(text) is None else ""
