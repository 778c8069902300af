"""A script that converts a workbook on stdin to JSON Lines on stdout. Its argument is its memory limit in bytes.

Each sheet is an object, followed by a `[row number, values]` array for each non-empty row.
"""

import io
import json
import resource
import sys
from collections.abc import Iterator, Sequence

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum


def convert_value(value: object) -> str | float:
    match value:
        case bool():
            return str(value).upper()
        case str() | int() | float():
            return value
        case CellError():
            return value.value
        case _:
            return str(value)  # a date or a time, in ISO 8601 format


def iter_documents(content: bytes) -> Iterator[object]:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    for metadata in workbook.sheets_metadata:
        if metadata.typ != SheetTypeEnum.WorkSheet:
            continue
        sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
        if sheet.start is None:
            continue
        yield {"name": metadata.name, "is_visible": metadata.visible == SheetVisibleEnum.Visible}
        rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
        for number, values in enumerate(rows, start=1):
            if values.count("") < len(values):
                yield [number, [convert_value(value) for value in values]]


def main() -> None:
    memory_limit = int(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS does not support this limit
        resource.setrlimit(resource.RLIMIT_DATA, (memory_limit, memory_limit))
    try:
        # The output is buffered, so that the limit applies to it too: many cells can share one long string.
        lines = [json.dumps(document) for document in iter_documents(sys.stdin.buffer.read())]
    except CalamineError as error:
        sys.exit(str(error))
    sys.stdout.writelines(f"{line}\n" for line in lines)


if __name__ == "__main__":
    main()
