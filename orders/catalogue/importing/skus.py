"""Recognizes a SKU that a spreadsheet has converted to a number, a date or another letter case."""

import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal

_SPREADSHEET_PRECISION = 15  # significant digits; a spreadsheet replaces later digits with zeros
_MAX_NUMBER_LENGTH = 40
_NUMBER = re.compile(r"\+?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[-+]?[0-9]{1,3})?")
_GROUPED_INTEGER = re.compile(r"([0-9]{1,3}(?:[.,'][0-9]{3})+)(?:[.,]00?)?")
_SCIENTIFIC_NOTATION = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]{2,3}")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)}|sept|march|april|june|july)"
_DATE_PART = re.compile(rf"{_MONTH}|[0-9]+")
_CONVERTIBLE_TO_DATE = re.compile(
    rf"(?:{_MONTH}[-/.]?|[0-9]{{1,4}}[-/.]|[0-9]{{1,2}}(?={_MONTH})){{1,2}}(?:{_MONTH}|[0-9]{{1,4}})"
)
_FORMATTED_DATE = re.compile(
    rf"([0-9]{{1,2}}[-/.]?{_MONTH}(?:-[0-9]{{2,4}})?|{_MONTH}[-/.]?[0-9]{{2}}"
    r"|[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{1,2}[/.][0-9]{1,2}[/.][0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2})(?:0?0:00(?::00)?)?"
)


def is_scientific_notation(sku: str) -> bool:
    return bool(_SCIENTIFIC_NOTATION.fullmatch(sku))


def is_damaged_copy(file_sku: str, stored_sku: str) -> bool:
    """Return whether a spreadsheet can turn `stored_sku` into `file_sku`."""
    if not get_file_keys(file_sku).isdisjoint(get_stored_keys(stored_sku)):
        return True
    if not (is_scientific_notation(file_sku) and stored_sku.isdecimal()):
        return False
    rounded = Decimal(file_sku.replace(",", "."))
    return abs(rounded - Decimal(stored_sku)) <= Decimal(1).scaleb(int(rounded.as_tuple().exponent))


def get_file_keys(sku: str) -> set[Hashable]:
    """Return index keys for a SKU in a file. It shares one with `get_stored_keys` of each SKU that it can come from."""
    keys = _get_common_keys(text := _normalize_sku(sku))
    if match := _FORMATTED_DATE.fullmatch(text):
        parts = _get_date_parts(match[1])
        # A spreadsheet completes a date of two parts with the current year or the first day.
        keys |= {parts, *(parts[:index] + parts[index + 1 :] for index in range(len(parts)))}
    return keys


def get_stored_keys(sku: str) -> set[Hashable]:
    keys = _get_common_keys(text := _normalize_sku(sku))
    if text.isdecimal() and len(digits := text.lstrip("0")) > _SPREADSHEET_PRECISION:
        keys.add(Decimal(digits[:_SPREADSHEET_PRECISION].ljust(len(digits), "0")))
    if _CONVERTIBLE_TO_DATE.fullmatch(text):
        keys.add(_get_date_parts(text))
    return keys


def _normalize_sku(sku: str) -> str:
    return "".join(unicodedata.normalize("NFKC", sku).casefold().split()).removeprefix("'")


def _get_common_keys(text: str) -> set[Hashable]:
    keys: set[Hashable] = {text}
    if len(text) <= _MAX_NUMBER_LENGTH:
        if _NUMBER.fullmatch(text):
            keys.add(Decimal(text.replace(",", ".")))
        if match := _GROUPED_INTEGER.fullmatch(text):
            keys.add(Decimal(re.sub("[.,']", "", match[1])))
    return keys


def _get_date_parts(text: str) -> tuple[int, ...]:
    """Return the day, month and two-digit year in ascending order, because their order depends on the locale."""
    parts = _DATE_PART.findall(text)
    return tuple(sorted(int(part) % 100 if part.isdecimal() else _MONTHS.index(part[:3]) + 1 for part in parts))
