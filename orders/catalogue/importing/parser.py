"""Parses a catalogue file into valid product rows, and the reason for each row that is invalid."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from decimal import Decimal
from typing import Any, NamedTuple

from django.conf import settings
from django.utils import timezone

from argos_site.core.errors import InvalidInputError, PayloadTooLargeError
from orders.catalogue.importing import numbers
from orders.catalogue.importing.currencies import find_foreign_currency, find_foreign_currency_in_header
from orders.catalogue.importing.formats import detect_format
from orders.catalogue.importing.formats.base import Format, RawProductRow, find_column_index
from orders.catalogue.importing.sale_times import has_utc_offset, parse_sale_time
from orders.catalogue.importing.sheet import Sheet, read_sheet
from orders.catalogue.importing.totals import TotalsDetector
from orders.catalogue.pricing import SALE_FIELDS
from orders.catalogue.products import UNCHANGED
from orders.models.products import MAX_NAME_LENGTH, MAX_SKU_LENGTH

_NO_LIMIT_WORDS = ("none", "no limit", "unlimited")


class ProductRow(NamedTuple):
    """The fields mean the same as in `RawProductRow`. A row with an `error` has none of the fields that follow it."""

    row_number: int
    sku: str
    name: str
    source_id: str
    fallback_sku: str
    legacy_skus: tuple[str, ...]
    is_published: bool | None
    error: str = ""
    price: Decimal = Decimal(0)
    stock: int | None = None
    tracks_stock: bool | None = None
    max_per_order: int | UNCHANGED | None = UNCHANGED
    sale: Mapping[str, Any] = frozendict()  # those of SALE_FIELDS that the file specifies


@dataclass
class ParsedCatalogue:
    format: str
    has_stock_column: bool
    ignored_columns: list[str]
    notes: list[str]
    product_rows: list[ProductRow] = field(default_factory=list)
    invalid_rows: list[ProductRow] = field(default_factory=list)  # they still identify, and can unpublish, a product

    @property
    def skipped_rows(self) -> list[tuple[int, str]]:
        return [(row.row_number, row.error) for row in self.invalid_rows]


def parse_catalogue(content: bytes, encoding: str = "utf-8", *, time_zone: tzinfo | None = None) -> ParsedCatalogue:
    """`time_zone` applies to sale times without a UTC offset, and defaults to ARGOS_EVENT_TIME_ZONE."""
    if len(content) > settings.ARGOS_MAX_UPLOAD_BYTES:
        raise PayloadTooLargeError(
            f"The file exceeds the limit of {settings.ARGOS_MAX_UPLOAD_BYTES >> 20} MB. Split it."
        )
    sheet = read_sheet(content, encoding, lambda headers: detect_format(headers) is not None)
    file_format = detect_format(set(sheet.headers))
    assert file_format
    _check_header_currencies(sheet, file_format)
    has_stock_column = find_column_index(sheet, file_format.stock_column) is not None
    catalogue = ParsedCatalogue(file_format.name, has_stock_column, file_format.get_ignored_columns(sheet), sheet.notes)
    parser = _RowParser(time_zone or settings.ARGOS_EVENT_TIME_ZONE)
    unnamed_indexes = {index for index, header in enumerate(sheet.original_headers) if not header}
    for raw_row in file_format.extract_rows(sheet.rows):
        row = parser.parse_row(raw_row)
        (catalogue.invalid_rows if row.error else catalogue.product_rows).append(row)
        for index in sorted(unnamed_indexes):
            if index >= len(raw_row.row.cells):
                break
            if raw_row.row.cells[index].strip():
                unnamed_indexes.remove(index)
                catalogue.ignored_columns.append(f"column {index + 1} (no header)")
    catalogue.notes += parser.get_notes()
    return catalogue


def _check_header_currencies(sheet: Sheet, file_format: Format) -> None:
    for synonyms in file_format.price_columns:
        if (index := find_column_index(sheet, synonyms)) is not None:
            header = sheet.original_headers[index]
            if currency := find_foreign_currency_in_header(header):
                raise InvalidInputError(
                    f"The column {header[:100]!r} is in {currency}, but ARGOS_CURRENCY is {settings.ARGOS_CURRENCY}. "
                    "Convert the prices, or correct the setting."
                )


class _RowParser:
    """Parses the rows of one file in order, because earlier rows determine the decimal mark and the totals."""

    def __init__(self, time_zone: tzinfo) -> None:
        self._time_zone = time_zone
        self._decimal_mark = ""
        self._totals = TotalsDetector()
        self._negative_stock_count = 0
        self._has_used_time_zone = False

    def parse_row(self, raw_row: RawProductRow) -> ProductRow:
        if not self._decimal_mark and len(marks := numbers.parse_by_decimal_mark(raw_row.price)) == 1:
            (self._decimal_mark,) = marks
        sku, name, source_id, fallback_sku, *legacy_skus = (
            unicodedata.normalize("NFC", text)
            for text in (raw_row.sku, raw_row.name, raw_row.source_id, raw_row.fallback_sku, *raw_row.legacy_skus)
        )
        row = ProductRow(
            raw_row.row.number, sku, name, source_id, fallback_sku, tuple(legacy_skus), raw_row.is_published
        )
        try:
            _validate_cells(raw_row)
            _validate_text(row)
            return self._add_values(row, raw_row)
        except ValueError as error:
            return row._replace(error=str(error))

    def get_notes(self) -> list[str]:
        notes = []
        if self._negative_stock_count:
            notes.append(f"Rows whose negative stock is read as 0: {self._negative_stock_count}.")
        if self._has_used_time_zone:
            notes.append(f"Sale times without a UTC offset are read in the time zone {self._time_zone}.")
        return notes

    def _add_values(self, row: ProductRow, raw_row: RawProductRow) -> ProductRow:
        price, stock = numbers.parse_price(raw_row.price), self._parse_stock(raw_row)
        identifier = row.sku or row.source_id.partition("/")[2]
        if self._totals.is_totals_row(identifier=identifier, name=row.name, price=price, stock=stock or 0):
            raise ValueError("it is a totals row; if it is a product, give it a SKU")
        return row._replace(
            price=price,
            stock=stock,
            tracks_stock=raw_row.tracks_stock,
            max_per_order=self._parse_limit(raw_row.max_per_order),
            sale=self._parse_sale(raw_row),
        )

    def _parse_stock(self, raw_row: RawProductRow) -> int | None:
        if raw_row.tracks_stock is False or not raw_row.stock:
            return None
        stock = numbers.parse_count(raw_row.stock, "stock", self._decimal_mark)
        self._negative_stock_count += stock < 0
        return max(stock, 0)

    def _parse_limit(self, text: str) -> int | UNCHANGED | None:
        if not text:
            return UNCHANGED
        if text.lower() in _NO_LIMIT_WORDS:
            return None
        if (limit := numbers.parse_count(text, "limit per order", self._decimal_mark)) < 0:
            raise ValueError(f"its limit per order is {text}, which is negative")
        return limit or None

    def _parse_sale(self, raw_row: RawProductRow) -> Mapping[str, Any]:
        if raw_row.sale_price is None:
            return frozendict()
        if not raw_row.sale_price:
            return dict.fromkeys(SALE_FIELDS)
        sale: dict[str, Any] = {"sale_price": numbers.parse_price(raw_row.sale_price, "sale price")}
        for name, text in [("sale_starts_at", raw_row.sale_starts_at), ("sale_ends_at", raw_row.sale_ends_at)]:
            if text:
                sale[name] = parse_sale_time(text, self._time_zone, is_end=name == "sale_ends_at")
                self._has_used_time_zone |= not has_utc_offset(text)
            elif text is not None:
                sale[name] = None
        if raw_row.sale_starts_at and raw_row.sale_ends_at and sale["sale_ends_at"] <= sale["sale_starts_at"]:
            if sale["sale_starts_at"] > timezone.now():
                raise ValueError("its sale ends before it starts")
            return dict.fromkeys(SALE_FIELDS)  # both times are past, and an ambiguous one can be in either order
        return sale


def _validate_cells(raw_row: RawProductRow) -> None:
    if raw_row.row.read_error:
        raise ValueError(raw_row.row.read_error)
    if raw_row.row.has_extra_cells:
        raise ValueError("it has more cells than the header; a cell that contains the delimiter needs quotation marks")
    if raw_row.error:
        raise ValueError(raw_row.error)
    if currency := find_foreign_currency(raw_row.currency.upper()):
        raise ValueError(f"its currency is {currency}, but ARGOS_CURRENCY is {settings.ARGOS_CURRENCY}")


def _validate_text(row: ProductRow) -> None:
    if not row.name:
        raise ValueError("it has no name")
    if len(row.name) > MAX_NAME_LENGTH:
        raise ValueError(f"its name is longer than {MAX_NAME_LENGTH} characters")
    if max(len(row.sku), len(row.fallback_sku)) > MAX_SKU_LENGTH:
        raise ValueError(f"its SKU, ID or handle is longer than {MAX_SKU_LENGTH} characters")
    if "\0" in row.name + row.sku + row.source_id:
        raise ValueError("its name, SKU, ID or handle contains a NUL character")
