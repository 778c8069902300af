"""CSV export for spreadsheets. It escapes text that they would evaluate as a formula or convert to a number."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

from django.http import StreamingHttpResponse

BYTE_ORDER_MARK = "\ufeff"  # without it, Excel decodes a CSV file with the system's code page

_CONVERTED_TEXT = re.compile(
    r"""
    [=+\-@\t\r\n].*                                                 # a formula
    | \#N/A | \#[A-Z/0]+[!?]                                        # a formula error
    | 0\d+ (?:\.\d+)? | \d+\.\d*0                                   # 00417 and 1.10 lose their zeros
    | \d{12,} | \d+ (?:\.\d+)? E[+-]?\d+                            # these are saved as 4.00638E+12
    | \d{1,4} [-/] \d{1,2} | \d{1,2} [-/] \d{4}                     # 10-12 and MAR1 become dates
    | (?:JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEPT?|OCT|NOV|DEC) -? \d{1,4}
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL | re.ASCII,
)


def _needs_escaping(text: str) -> bool:
    return _CONVERTED_TEXT.fullmatch(text.lstrip("' ")) is not None


def escape_formula(text: str) -> str:
    return f"'{text}" if _needs_escaping(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _needs_escaping(text) else text


class _PassThroughBuffer:
    """A file-like object that makes `csv.writer.writerow` return its line."""

    def write(self, line: str) -> str:
        return line


def iter_csv_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    # All text is quoted: where the list separator is a semicolon, an unquoted one would start a new cell.
    writer = csv.writer(_PassThroughBuffer(), quoting=csv.QUOTE_NONNUMERIC)
    yield BYTE_ORDER_MARK + writer.writerow(header)
    for row in rows:
        yield writer.writerow([escape_formula(cell) if isinstance(cell, str) else cell for cell in row])


def make_download_response(filename: str, lines: Iterable[str]) -> StreamingHttpResponse:
    content_type = "text/csv; charset=utf-8" if filename.endswith(".csv") else "application/jsonl"
    disposition = {"Content-Disposition": f'attachment; filename="{filename}"'}
    chunks = map("".join, batched(lines, 1000, strict=False))  # one write per line is slow
    return StreamingHttpResponse(chunks, content_type=content_type, headers=disposition)
