"""Parses numbers with a decimal point or a decimal comma, and rejects ambiguous ones."""

import re
from decimal import Decimal

from django.conf import settings

from argos_site.core.limits import MAX_INTEGER, PRICE_LIMIT
from orders.catalogue.importing.currencies import SYMBOL_PATTERN, find_foreign_currency

_CURRENCY = rf"(?:[A-Z]{{3}}\s*[$€£¥]?|{SYMBOL_PATTERN})"
_THOUSANDS_SEPARATOR = r"(?<=[0-9])[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=[0-9]{3}(?![0-9]))"
_IGNORED_TEXT = re.compile(rf"(?:^|(?<=^-)){_CURRENCY}\s*|\s*(?:[$€£¥]\s*)?{_CURRENCY}$|{_THOUSANDS_SEPARATOR}|^'")
_PATTERNS_BY_DECIMAL_MARK = {
    mark: re.compile(rf"[-+]?(?=.*[0-9])(?:[0-9]*|[1-9][0-9]{{0,2}}(?:\{group}[0-9]{{3}})+)(?:\{mark}[0-9]*)?")
    for mark, group in [(".", ","), (",", ".")]
}
MAX_LENGTH = 40


def parse_by_decimal_mark(text: str) -> dict[str, Decimal]:
    """Return the value of `text` for each decimal mark with which it is a valid number."""
    number_text = _IGNORED_TEXT.sub("", text[: MAX_LENGTH + 1]).replace("\N{MINUS SIGN}", "-")
    return {
        mark: Decimal(number_text.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, pattern in _PATTERNS_BY_DECIMAL_MARK.items()
        if len(text) <= MAX_LENGTH and pattern.fullmatch(number_text)
    }


def parse_price(text: str, field_name: str = "price") -> Decimal:
    """Raise ValueError, with a message for the import report, if `text` is not a valid price in ARGOS_CURRENCY."""
    if not text:
        raise ValueError(f"it has no {field_name}")
    price = _get_single_value(set(parse_by_decimal_mark(text).values()), field_name, text)
    if currency := find_foreign_currency(text):
        raise ValueError(f"its {field_name} {text} is in {currency}, but ARGOS_CURRENCY is {settings.ARGOS_CURRENCY}")
    if price <= 0:
        raise ValueError(f"its {field_name} is {text}, and must be above zero")
    if price >= PRICE_LIMIT or price != round(price, 2):
        raise ValueError(f"its {field_name} {text} has more than ten digits before the decimal mark or two after it")
    return round(price, 2)


def parse_count(text: str, field_name: str, decimal_mark: str) -> int:
    """Parse an integer. `decimal_mark`, detected from the file's prices, determines whether 1,000 is 1 or 1000."""
    integers = {mark: value for mark, value in parse_by_decimal_mark(text).items() if value == int(value)}
    count = (
        integers[decimal_mark]
        if decimal_mark in integers
        else _get_single_value(set(integers.values()), field_name, text, "a whole number")
    )
    if count > MAX_INTEGER:
        raise ValueError(f"its {field_name} is {text}, which is too large")
    return int(count)


def _get_single_value(values: set[Decimal], field_name: str, text: str, expected: str = "a number") -> Decimal:
    if len(values) > 1:
        alternatives = " or ".join(f"{value.normalize():f}" for value in sorted(values))
        raise ValueError(f"its {field_name} {text} is ambiguous: write {alternatives}")
    if not values:
        raise ValueError(f"its {field_name} {text[:MAX_LENGTH]!r} is not {expected}")
    return values.pop()
