"""Detects a currency other than ARGOS_CURRENCY in a price or in a price column's header."""

import re

import pycountry
from django.conf import settings

_DOLLARS_AND_PESOS = (
    "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP CUP DOP UYU BRL BBD BMD BND BSD BZD CVE FJD GYD JMD KYD LRD MOP NAD "
    "SBD SRD TTD XCD"
)
# The codes of the currencies that each symbol can denote. A symbol precedes any symbol that is part of it.
_CODES_BY_SYMBOL = {
    "US$": "USD",
    "CA$": "CAD",
    "AU$": "AUD",
    "NZ$": "NZD",
    "HK$": "HKD",
    "MX$": "MXN",
    "A$": "AUD",
    "C$": "CAD",
    "R$": "BRL",
    "S$": "SGD",
    "$": _DOLLARS_AND_PESOS,
    "€": "EUR",
    "£": "GBP EGP FKP GIP SHP SSP SYP",
    "¥": "JPY CNY",
    "₹": "INR",
    "₩": "KRW",
    "₽": "RUB",
    "₺": "TRY",
    "₪": "ILS",
    "₫": "VND",
    "₱": "PHP",
    "₴": "UAH",
    "₦": "NGN",
    "฿": "THB",
}
SYMBOL_PATTERN = "|".join(map(re.escape, _CODES_BY_SYMBOL))
_CURRENCY = re.compile(rf"[A-Z]{{3}}|{SYMBOL_PATTERN}")
_HEADER_CURRENCY = re.compile(rf"\b[A-Z]{{3}}\b|(?<=\()[A-Za-z]{{3}}(?=\))|{SYMBOL_PATTERN}")


def find_foreign_currency(text: str) -> str:
    """Return the first code or symbol in the price `text` that is not ARGOS_CURRENCY, or an empty string."""
    return next(filter(_is_foreign, _CURRENCY.findall(text)), "")


def find_foreign_currency_in_header(header: str) -> str:
    """Unlike a price, a header can contain three letters that are not a currency, such as VAT."""
    for token in map(str.upper, _HEADER_CURRENCY.findall(header)):
        if _is_foreign(token) and (token in _CODES_BY_SYMBOL or pycountry.currencies.get(alpha_3=token)):
            return token
    return ""


def _is_foreign(code_or_symbol: str) -> bool:
    return settings.ARGOS_CURRENCY not in _CODES_BY_SYMBOL.get(code_or_symbol, code_or_symbol)
