"""Property tests of the catalogue's numbers, SKUs and sale times, and of an export that is imported again."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from unicodedata import normalize
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from argos_site.core.limits import MAX_INTEGER, PRICE_LIMIT
from orders.catalogue.export import export_products
from orders.catalogue.importing import numbers, skus
from orders.catalogue.importing.sale_times import has_utc_offset, parse_sale_time
from orders.catalogue.importing.totals import TotalsDetector
from orders.catalogue.products import create_product
from orders.models import Product
from tests.orders.catalogues import import_text

number_texts = st.lists(
    st.sampled_from([*"019.,-+ '$€e²٣", "000", "9" * 15, "USD", "NaN", "\N{MINUS SIGN}"]), min_size=1, max_size=6
).map("".join)
prices = st.decimals(Decimal("0.01"), PRICE_LIMIT - 1, places=2)
time_zones = st.sampled_from([UTC, *map(ZoneInfo, ["Europe/Berlin", "America/Sao_Paulo", "Pacific/Kiritimati"])])
times = st.datetimes(datetime(1901, 1, 1), datetime(9000, 1, 1), timezones=time_zones)  # noqa: DTZ001 - only bounds
cell_texts = (
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
    | st.text("'=-@01E/\",;\\\r\n e\N{COMBINING ACUTE ACCENT}", max_size=6)
    | st.sampled_from(["#N/A", "#DIV/0!", "4.00638E+12", "MAR1", "sep=;"])
).map(str.strip)
# An import can skip a product that is named like a totals row, and reports it.
cell_texts = cell_texts.filter(
    lambda text: not TotalsDetector().is_totals_row(identifier="", name=text, price=Decimal(1), stock=0)
)


def parse_or_get_message(parse, *arguments, **options):
    try:
        return parse(*arguments, **options)
    except ValueError as error:
        return str(error)


def get_digits(value):
    return "".join(character for character in str(value) if character.isdecimal()).strip("0")


@given(number_texts)
def test_price_keeps_its_digits_and_fits_the_column_or_has_a_named_error(text):
    result = parse_or_get_message(numbers.parse_price, text)
    if isinstance(result, str):
        assert result.startswith("its price ")
    else:
        assert 0 < result < PRICE_LIMIT
        assert get_digits(result) == get_digits(text)
        assert numbers.parse_price(str(result)) == result


@given(number_texts, st.sampled_from(["", ".", ","]))
def test_count_keeps_its_digits_and_fits_the_column_or_has_a_named_error(text, decimal_mark):
    result = parse_or_get_message(numbers.parse_count, text, "stock", decimal_mark)
    if isinstance(result, str):
        assert result.startswith("its stock ")
    else:
        assert result <= MAX_INTEGER
        assert get_digits(result) == get_digits(text)


@given(st.lists(st.sampled_from([*"019.,-+/e'²٣ ", "mar", "SEPT", "E+12", "E+999"]), max_size=6).map("".join))
def test_sku_matches_its_case_variants_and_no_unrelated_sku(sku):
    assert skus.is_damaged_copy(sku.upper(), sku)
    assert not skus.is_damaged_copy(sku, f"mug{sku}")
    assert not skus.is_damaged_copy(f"mug{sku}", sku)


@given(times, time_zones, st.booleans())
def test_time_with_offset_round_trips_in_any_time_zone(moment, time_zone, is_end):
    for text in (str(moment.astimezone(UTC)), moment.replace(microsecond=0).isoformat()):
        assert has_utc_offset(text)
        assert parse_sale_time(text, time_zone, is_end=is_end) == datetime.fromisoformat(text).astimezone(UTC)


@given(times, st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]))
def test_date_without_time_covers_that_whole_local_day(moment, date_format):
    moment = moment.astimezone(UTC).astimezone(moment.tzinfo)  # replaces a time that the zone skips
    start, end = (parse_sale_time(f"{moment:{date_format}}", moment.tzinfo, is_end=flag) for flag in (False, True))
    assert start <= moment < end
    assert end - start <= timedelta(hours=25)


@given(times, st.integers(0, 25), st.integers(0, 4), st.text("0129:/-+.TZ ", max_size=4), time_zones)
def test_corrupted_time_is_in_utc_or_has_a_named_error(moment, index, removed_length, inserted_text, time_zone):
    text = str(moment)[:index] + inserted_text + str(moment)[index + removed_length :]
    result = parse_or_get_message(parse_sale_time, text, time_zone, is_end=True)
    assert result.startswith("its sale end ") if isinstance(result, str) else result.tzinfo is UTC


@st.composite
def generate_product_fields(draw):
    price, tracks_stock = draw(prices), draw(st.booleans())
    fields = {"name": draw(cell_texts.filter(bool)), "sku": draw(cell_texts), "price": price}
    fields |= {"tracks_stock": tracks_stock, "stock": draw(st.integers(0, MAX_INTEGER)) if tracks_stock else 0}
    fields |= {"max_per_order": draw(st.none() | st.integers(1, MAX_INTEGER)), "is_draft": draw(st.booleans())}
    if price > 1 and draw(st.booleans()):
        starts_at = draw(times).astimezone(UTC)
        ends_at = draw(st.sampled_from([None, starts_at + timedelta(days=36_500)]))
        fields["sale"] = {"sale_price": price - 1, "sale_starts_at": starts_at, "sale_ends_at": ends_at}
    return fields


@pytest.mark.usefixtures("event_bus")
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    st.lists(
        generate_product_fields(), min_size=1, max_size=4, unique_by=lambda fields: normalize("NFC", fields["sku"])
    )
)
@example([{"name": "Cafe\u0301", "sku": "e\u0301", "price": Decimal(1), "stock": 1}])
@example([{"name": "#N/A", "sku": "#DIV/0!", "price": Decimal(1), "stock": 1}])
def test_importing_an_export_changes_nothing(products):
    Product.objects.all().delete()
    for fields in products:
        create_product(**fields, performed_by="test")
    plan = import_text("".join(export_products()), set_stock=True, include_drafts=True)
    assert (plan.new, plan.changed, plan.skipped_rows) == ([], [], [])
