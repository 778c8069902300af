"""The decimal places of each currency, and the formatting of amounts."""

from decimal import Decimal

_DECIMAL_PLACES = {
    **dict.fromkeys(("BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "UGX"), 0),
    **dict.fromkeys(("VND", "VUV", "XAF", "XOF", "XPF"), 0),
    **dict.fromkeys(("BHD", "JOD", "KWD", "OMR", "TND"), 3),
}


def get_decimal_places(currency: str) -> int:
    return _DECIMAL_PLACES.get(currency.upper(), 2)


def format_amount(amount: Decimal, currency: str) -> str:
    """Return text such as `1,990 JPY`. An `amount` with more decimal places than `currency` has is not rounded."""
    decimal_places = max(get_decimal_places(currency), -int(amount.normalize().as_tuple().exponent))
    return f"{amount:,.{decimal_places}f} {currency}"
