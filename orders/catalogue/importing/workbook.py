"""Reads the worksheets of an .xlsx, .xls or .ods file.

calamine allocates a sheet's whole rectangle, and aborts its process if that fails, so a small file with one distant
cell could stop the server. It therefore runs in a subprocess, `workbook_worker`, with a memory limit and a timeout.
"""

import io
import json
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from argos_site.core.errors import InvalidInputError, PayloadTooLargeError

MAX_EXPANDED_BYTES = 512 * 1024 * 1024
MAX_MEMORY_BYTES = 1024 * 1024 * 1024
TIMEOUT_SECONDS = 60

_ZIP_SIGNATURE, _XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_TEXT_HEADER = re.compile("sku|name|title|handle|value")

type CellValue = str | float


@dataclass
class Worksheet:
    name: str
    is_visible: bool
    json_rows: list[bytes] = field(default_factory=list)

    def iter_rows(self) -> Iterator[tuple[int, list[CellValue]]]:
        """Yield the number and the values of each non-empty row."""
        return map(json.loads, self.json_rows)


def is_workbook(content: bytes) -> bool:
    return content.startswith((_ZIP_SIGNATURE, _XLS_SIGNATURE))


def read_worksheets(content: bytes) -> list[Worksheet]:
    """Return the non-empty worksheets, in the workbook's order."""
    if content.startswith(_ZIP_SIGNATURE) and _get_expanded_size(content) > MAX_EXPANDED_BYTES:
        raise _build_size_error(f"{MAX_EXPANDED_BYTES >> 20} MB when decompressed")
    worksheets: list[Worksheet] = []
    for line in io.BytesIO(_run_worker(content)):
        if line.startswith(b"{"):
            worksheets.append(Worksheet(**json.loads(line)))
        else:
            worksheets[-1].json_rows.append(line)
    return [worksheet for worksheet in worksheets if worksheet.json_rows]


def format_cells(values: list[CellValue], headers: list[str]) -> list[str]:
    return [
        value if isinstance(value, str) else _format_number(value, header)
        for value, header in zip_longest(values, headers, fillvalue="")
    ]


def _format_number(value: float, header: CellValue) -> str:
    text = f"{value:.15G}"  # Excel's precision: 417.0 is 417, and 19.990000000000002 is 19.99
    if _AMBIGUOUS_NUMBER.fullmatch(text) and not _TEXT_HEADER.search(str(header)):
        return f"{text}0"  # as text, 1.125 could also mean 1125
    return text


def _get_expanded_size(content: bytes) -> int:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise _build_format_error(str(error)) from None


def _run_worker(content: bytes) -> bytes:
    # -P keeps this directory off sys.path, where numbers.py would shadow the standard library's module.
    command = [sys.executable, "-P", str(Path(__file__).with_name("workbook_worker.py")), str(MAX_MEMORY_BYTES)]
    try:
        worker = subprocess.run(command, input=content, capture_output=True, timeout=TIMEOUT_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise _build_size_error(f"{TIMEOUT_SECONDS} seconds of reading") from None
    if worker.returncode == 0:
        return worker.stdout
    error_output = worker.stderr.decode(errors="replace").strip()
    if worker.returncode < 0 or "MemoryError" in error_output or "Cell limit exceeded" in error_output:
        raise _build_size_error(f"{MAX_MEMORY_BYTES >> 20} MB of memory")
    raise _build_format_error(error_output.rpartition("\n")[2][:200])


def _build_size_error(limit: str) -> PayloadTooLargeError:
    return PayloadTooLargeError(
        f"The workbook exceeds the limit of {limit}. Delete its unused rows, columns and sheets, or save it as CSV."
    )


def _build_format_error(cause: str) -> InvalidInputError:
    return InvalidInputError(
        f"The file is not a readable .xlsx, .xls or .ods workbook ({cause}). If it is a ZIP archive, extract it. "
        "Otherwise remove any password, or save it as CSV UTF-8."
    )
