"""Splits CSV text into records. A quoting error affects only the record that contains it."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import count, islice

from argos_site.core.errors import InvalidInputError

DELIMITERS = ",;\t|"
MAX_CELL_LENGTH = 4 * 1024 * 1024  # a description can contain an inline image
MAX_HEADER_OFFSET = 1_000_000

_DELIMITER_LINE = re.compile(r'"?sep=([^"\r\n ])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_PRICE = re.compile(r"\W{0,3}[0-9][0-9.,]*\W{0,3}")
_QUOTING_ERROR = 'it has a stray or unclosed quotation mark; inside a quoted cell, write one as ""'

type Record = tuple[int, list[str], str]  # the row number, the cells, and the read error if there is one


def decode_text(content: bytes, encoding: str) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not content.startswith(codecs.BOM_UTF32_LE):
        encoding = "utf-16"  # Excel's "Unicode text"
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(
            f"Line {line} is not {encoding} text. Save the file as CSV UTF-8, or specify its encoding (--encoding)."
        ) from None
    except LookupError:
        raise InvalidInputError(f"Unknown encoding: {encoding}.") from None


def split_delimiter_line(text: str) -> tuple[str, str]:
    """Return `text` without Excel's `sep=;` line, which is not a row, and the delimiters to try."""
    match = _DELIMITER_LINE.match(text)
    return (text[match.end() :], match[1]) if match else (text, DELIMITERS)


def read_first_rows(text: str, delimiter: str, row_count: int) -> list[tuple[list[str], int]]:
    """Return the cells of each of the first rows, and the offset in `text` at which that row ends."""
    csv.field_size_limit(MAX_CELL_LENGTH)
    head = io.StringIO(text[:MAX_HEADER_OFFSET], newline="")
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    return [(cells, head.tell()) for cells in islice(reader, row_count)]


class RecordReader:
    """Reads the records below the header row. After a quoting error, it resumes at the record's second line."""

    def __init__(self, text: str, delimiter: str, headers: list[str]) -> None:
        self._lines = list(io.StringIO(text, newline=""))
        self._delimiter = delimiter
        self._header_count = len(headers)
        self._price_indexes = [index for index, header in enumerate(headers) if "price" in header]
        self._valid_cell_counts = {len(headers)}

    def iter_records(self, *, first_number: int) -> Iterator[Record]:
        malformed_number = None  # of a malformed row whose remaining lines may follow
        for number, (lines, cells) in zip(count(first_number), self._split_records()):
            error = ""
            if cells is None or self._has_backslash_shift(lines, cells):
                malformed_number, error = number, _QUOTING_ERROR
                cells = self._parse_line(lines[0])
            elif malformed_number and self._is_fragment(lines, cells):
                error = f"it may be part of row {malformed_number}, which has a stray or unclosed quotation mark"
            elif len(lines) > 1 and self._contains_rows(lines):
                error = f"it has an unclosed quotation mark, so the {len(lines) - 1} line(s) below it are not read"
            else:
                self._valid_cell_counts.add(len(cells))
                if malformed_number and self._has_price(cells):
                    malformed_number = None
            yield number, cells, error

    def _split_records(self) -> Iterator[tuple[list[str], list[str] | None]]:
        """Yield the lines and cells of each record. A malformed record yields only its first line, and None."""
        start = error_index = 0
        while start < len(self._lines):
            # A quoted cell that is open at the end of a line before `error_index` would fail at that index again.
            # Parsing those lines one at a time keeps the total time linear.
            offset, stop = start, start + 1 if start < error_index else len(self._lines)
            lines = map(self._lines.__getitem__, range(offset, stop))
            reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    yield self._lines[start : offset + reader.line_num], cells
                    start = offset + reader.line_num
            except csv.Error:
                error_index = max(error_index, offset + reader.line_num - 1)
                yield [self._lines[start]], None
                start += 1

    def _parse_line(self, line: str) -> list[str]:
        """Parse one line leniently: an unclosed quoted cell ends with the line."""
        return next(csv.reader([line[:MAX_CELL_LENGTH]], delimiter=self._delimiter, skipinitialspace=True))

    def _has_backslash_shift(self, lines: Iterable[str], cells: list[str]) -> bool:
        """A backslash-escaped quotation mark before a delimiter is valid CSV, but shifts the following cells."""
        return len(cells) > self._header_count and any(f'\\"{self._delimiter}' in line for line in lines)

    def _is_fragment(self, lines: list[str], cells: list[str]) -> bool:
        """Return whether the record can be the continuation of a multiline cell."""
        closes_cell = len(lines) == 1 and lines[0].count('"') % 2 == 1 and any(cell.endswith('"') for cell in cells)
        return bool(cells) and (closes_cell or len(cells) not in self._valid_cell_counts)

    def _contains_rows(self, lines: list[str]) -> bool:
        """Return whether a multiline record is several rows: an inch mark can close an earlier unclosed cell."""
        *first_cells, open_cell = self._parse_line(lines[0])
        return self._is_product([*first_cells, *open_cell.split(self._delimiter)]) and any(
            self._is_product(self._parse_line(line)) for line in lines[1:]
        )

    def _is_product(self, cells: list[str]) -> bool:
        return len(cells) == self._header_count and self._has_price(cells)

    def _has_price(self, cells: list[str]) -> bool:
        return any(_PRICE.fullmatch(cells[index].strip()[:40]) for index in self._price_indexes if index < len(cells))
