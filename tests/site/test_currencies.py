from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from argos_site.core.currencies import format_amount


@pytest.mark.parametrize(("currency", "expected"), [("JPY", "1,990"), ("EUR", "1,990.00"), ("KWD", "1,990.000")])
def test_amount_has_the_decimal_places_of_its_currency(currency, expected):
    assert format_amount(Decimal("1990.00"), currency) == f"{expected} {currency}"


@given(st.decimals(0, 10**9, places=3), st.sampled_from(["JPY", "EUR", "KWD"]))
def test_formatting_never_changes_an_amount(amount, currency):
    assert Decimal(format_amount(amount, currency).split()[0].replace(",", "")) == amount
