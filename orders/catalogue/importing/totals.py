"""Detects the totals rows of a spreadsheet, which look like products."""

import re
from decimal import Decimal
from typing import NamedTuple

_WORDS = r"(?:(?:grand|sub)[- ]?)?totals?|sum|average|(?:gesamt|zwischen)?summe|gesamt|totaal|totale|summa|suma"
_EXACT_LABEL = re.compile(rf"\W*(?:{_WORDS})(?: (?:stock|value|price|units|items|products))?\W*(?:\(.*\)\W*)?", re.I)
_PARTIAL_LABEL = re.compile(rf"\b(?:{_WORDS})\b", re.I)


class _Sums(NamedTuple):
    row_count: int = 0
    price: Decimal = Decimal(0)
    stock: int = 0

    def add_row(self, price: Decimal, stock: int) -> _Sums:
        return _Sums(self.row_count + 1, self.price + price, self.stock + stock)

    def matches_row(self, price: Decimal, stock: int) -> bool:
        return self.row_count > 1 and (price == self.price or stock == self.stock > 0)


class TotalsDetector:
    """Receives the valid rows of one file in order."""

    def __init__(self) -> None:
        self._file_sums = self._group_sums = _Sums()

    def is_totals_row(self, *, identifier: str, name: str, price: Decimal, stock: int) -> bool:
        """A product can have a name like "Total Recall", so only an exact label suffices without matching sums."""
        has_label_identifier = bool(_EXACT_LABEL.fullmatch(identifier))
        has_label_name = bool(_EXACT_LABEL.fullmatch(name))
        if has_label_name and (has_label_identifier or not identifier):
            is_total = True
        elif has_label_name or has_label_identifier or (not identifier and _PARTIAL_LABEL.search(name)):
            is_total = self._file_sums.matches_row(price, stock) or self._group_sums.matches_row(price, stock)
        else:
            is_total = False
        if is_total:
            self._group_sums = _Sums()
        else:
            self._file_sums = self._file_sums.add_row(price, stock)
            self._group_sums = self._group_sums.add_row(price, stock)
        return is_total
