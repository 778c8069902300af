"""Finds the header row of a CSV file or a workbook, and gives access to the rows below it by column name."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from argos_site.core.csv_export import unescape_formula
from argos_site.core.errors import InvalidInputError, PayloadTooLargeError
from orders.catalogue.importing import csv_file, workbook

HEADER_SEARCH_ROWS = 30
MAX_ROWS = 1_000_000

_ERROR_VALUES = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}

type HeaderPredicate = Callable[[set[str]], bool]


@dataclass(slots=True)
class Row:
    number: int  # 1-based, as in a spreadsheet
    cells: list[str]
    columns: dict[str, int]
    column_count: int
    read_error: str = ""  # the reason to skip the row, if its cells are unreliable
    is_malformed: bool = False  # a quoting error may have shifted its cells

    def get(self, *names: str) -> str:
        """Return the cell in the first of the columns `names` that the file has.

        A formula error such as #N/A sets `read_error` only here, so that it is harmless in an unused column.
        """
        for name in names:
            if (index := self.columns.get(name)) is not None:
                text = self.cells[index].strip() if index < len(self.cells) else ""
                if text in _ERROR_VALUES and not self.read_error:
                    self.read_error = f"its cell in column {index + 1} has the formula error {text}"
                return unescape_formula(text)
        return ""

    @property
    def has_extra_cells(self) -> bool:
        return any(cell.strip() for cell in self.cells[self.column_count :])


@dataclass
class Sheet:
    headers: list[str]  # one for each column, from `normalize_header`
    original_headers: list[str]  # the same columns, as they are written in the file
    rows: Iterator[Row]  # the non-empty rows below the header
    notes: list[str] = field(default_factory=list)  # for the import report


def normalize_header(header: str) -> str:
    """Return `header` in lower case, without spaces, punctuation or a remark in parentheses."""
    return re.sub(r"\([^()]*\)|[\W_]", "", header.casefold())


def read_sheet(content: bytes, encoding: str, is_header: HeaderPredicate) -> Sheet:
    """`is_header` is called with the normalized cells of the first rows. A workbook ignores `encoding`."""
    if workbook.is_workbook(content):
        sheet = _find_workbook_sheet(content, is_header)
    else:
        sheet = _find_csv_sheet(csv_file.decode_text(content, encoding), is_header)
    if sheet is None:
        raise InvalidInputError(
            f"None of the first {HEADER_SEARCH_ROWS} rows is a header. Expected the columns name and price "
            "(optionally sku, stock and max_per_order), or a Shopify or WooCommerce export with English headers, "
            "in a CSV file or a visible sheet of a workbook."
        )
    return sheet


def _find_csv_sheet(text: str, is_header: HeaderPredicate) -> Sheet | None:
    text, delimiters = csv_file.split_delimiter_line(text)
    for delimiter in delimiters:
        for number, (cells, end_offset) in enumerate(csv_file.read_first_rows(text, delimiter, HEADER_SEARCH_ROWS), 1):
            if is_header(set(headers := [normalize_header(cell) for cell in cells])):
                reader = csv_file.RecordReader(text[end_offset:], delimiter, headers)
                return _build_sheet(cells, number, reader.iter_records(first_number=number + 1))
    return None


def _find_workbook_sheet(content: bytes, is_header: HeaderPredicate) -> Sheet | None:
    worksheets = workbook.read_worksheets(content)
    for worksheet in worksheets:
        rows = worksheet.iter_rows()
        for number, values in islice(rows, HEADER_SEARCH_ROWS if worksheet.is_visible else 0):
            cells = [str(value) for value in values]
            if is_header(set(headers := [normalize_header(cell) for cell in cells])):
                records = ((number, workbook.format_cells(values, headers), "") for number, values in rows)
                sheet = _build_sheet(cells, number, records)
                if other_names := [repr(other.name) for other in worksheets if other is not worksheet]:
                    sheet.notes.append(
                        f"Only the sheet {worksheet.name!r} is read. Ignored sheets: {', '.join(other_names)}."
                    )
                return sheet
    return None


def _build_sheet(header_cells: list[str], header_number: int, records: Iterable[csv_file.Record]) -> Sheet:
    headers = [normalize_header(cell) for cell in header_cells]
    if repeated := {name for name in ("name", "sku", "price", "stock") if headers.count(name) > 1}:
        raise InvalidInputError(f"Row {header_number} has more than one column called {repeated.pop()}.")
    return Sheet(headers, [cell.strip() for cell in header_cells], _iter_rows(records, headers))


def _iter_rows(records: Iterable[csv_file.Record], headers: list[str]) -> Iterator[Row]:
    columns = {name: index for index, name in reversed(list(enumerate(headers))) if name}
    column_count = max(columns.values()) + 1
    for number, cells, read_error in records:
        if read_error or any(map(str.strip, cells)):
            if number > MAX_ROWS:
                raise PayloadTooLargeError(f"The file exceeds the limit of {MAX_ROWS:,} rows. Split it.")
            yield Row(number, cells, columns, column_count, read_error, is_malformed=bool(read_error))
