"""The meaning of names, sale prices, limits, currencies, totals rows and unknown columns in an imported file."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from argos_site.core.errors import InvalidInputError
from orders.catalogue.export import COLUMNS, export_products
from orders.catalogue.importing.parser import parse_catalogue
from orders.catalogue.pricing import compute_price
from orders.models import Product
from tests.orders.catalogues import get_skip_reason, get_values, import_text, parse_rows, read_sample

SALE = "Name,Sale price,Regular price,Date sale price starts,Date sale price ends\n"


def test_woocommerce_entities_are_decoded():
    product_rows, _ = parse_rows(read_sample("woo-amp") + "14,simple,A&copy-1,12&#8243; &notes;,1,1,8,,19.00,,,")
    assert [row[:2] for row in product_rows] == [
        ("S&P-1", "Salt & Pepper Set"),
        ("TOWEL-BW", "Towel - Black & White"),
        ("A&copy-1", "12\N{DOUBLE PRIME} &notes;"),
    ]


def test_woocommerce_inline_tags_are_removed_from_name():
    product_rows, _ = parse_rows("Name,Regular price\n<b>Mug</b><br><large> &lt;b&gt;&nbsp;,5")
    assert product_rows[0][1] == "Mug <large> <b>"


def test_backslash_before_quotation_mark_keeps_other_rows():
    product_rows, _ = parse_rows(read_sample("woo-backslash"))
    assert {"MUG", "JUG"} <= {sku for sku, *_ in product_rows}


def test_sale_price_applies_only_during_its_hours(event_bus):
    plan = import_text(read_sample("woo-sale-hours").replace("2027-", "2099-"), time_zone=ZoneInfo("Europe/Berlin"))
    product, start = Product.objects.get(), datetime(2099, 1, 5, 21, tzinfo=UTC)
    assert (product.price, product.price_changes_at) == (50, start)
    assert [compute_price(product, start + timedelta(minutes=minutes)) for minutes in (-1, 0, 59, 60)] == [
        50,
        10,
        10,
        50,
    ]
    assert "time zone Europe/Berlin" in plan.notes[0]


@pytest.mark.parametrize(
    ("text", "expected_time"),
    [
        ("2099-01-31", "2099-02-01T05:00Z"),
        ("2099-01-31 9:30:00", "2099-01-31T14:30Z"),
        ("31.01.2099 23:59", "2099-02-01T04:59Z"),
        ("1/31/2099 10:00 PM", "2099-02-01T03:00Z"),
        ("2099-01-31T22:00:00+01:00", "2099-01-31T21:00Z"),
        ("3 Feb 2099 22:00", "2099-02-04T03:00Z"),
        ("1/2/2020 0:00", "2020-02-01T05:00Z"),
    ],
)
def test_sale_end_is_read_in_event_time_zone(settings, text, expected_time):
    settings.ARGOS_EVENT_TIME_ZONE = ZoneInfo("America/New_York")
    (row,) = parse_catalogue(f"{SALE}Mug,5,10,,{text}".encode()).product_rows
    assert row.sale["sale_ends_at"] == datetime.fromisoformat(expected_time)


@pytest.mark.parametrize(
    ("times", "expected_reason"),
    [
        (",soon", "'soon' is not a date"),
        (",9999-12-31", "is not a date"),
        ("1/2/2099,", "'1/2/2099' is ambiguous"),
        ("2099-02-01,2099-01-01", "ends before it starts"),
    ],
)
def test_invalid_sale_time_is_reported(times, expected_reason):
    assert expected_reason in get_skip_reason(parse_catalogue(f"{SALE}Mug,5,10,{times}".encode()))


def test_sale_is_kept_without_its_column_and_removed_by_blank_cell(event_bus):
    import_text(f"{SALE}Mug,5,10,,2099-01-01")
    assert "keep their sale price" in import_text("name,price\nMug,12").notes[0]
    assert import_text("name,price,sale_price\nMug,12,5").changed == []
    assert get_values("price", "regular_price") == [(5, 12)]
    import_text(f"{SALE}Mug,,12,,")
    assert get_values("price", "sale_ends_at") == [(12, None)]


@pytest.mark.parametrize(("cell", "expected_limit"), [("", 2), ("3", 3), ("0", None), ("None", None), ("-1", 2)])
def test_only_explicit_value_changes_limit(event_bus, cell, expected_limit):
    import_text("name,price,Limit per order\nMug,5,2")
    import_text(f"name,price,max_per_order\nMug,5,{cell}")
    assert get_values("max_per_order") == [expected_limit]


def test_totals_row_is_not_imported(event_bus):
    assert "totals row" in get_skip_reason(import_text(read_sample("total-row")))
    assert get_values("name") == ["Mug", "Tee"]


@pytest.mark.parametrize(
    ("row", "is_totals_row"),
    [
        (",GRAND TOTAL:,1,1", True),
        (",Subtotal (2 items),1,1", True),
        (",Kitchen total,28.50,", True),
        ("2,Total,28.50,52", True),
        ("Total,2 products,14.25,52", True),
        ("T1,Total,3,4", False),
        (",Total Recall,3,4", False),
        (",Mug and tee,28.50,52", False),
    ],
)
def test_totals_row_needs_label(row, is_totals_row):
    _, skipped_rows = parse_rows(f"sku,name,price,stock\nA,Mug,9.50,12\nB,Tee,19,40\n{row}")
    assert ["totals row" in reason for _, reason in skipped_rows] == [True] * is_totals_row


@pytest.mark.parametrize("header", ["Price (EUR)", "price (eur)", "Price €", "Price (in JPY)", "Price (C$)"])
def test_other_currency_in_header_refuses_file(header):
    with pytest.raises(InvalidInputError, match="but ARGOS_CURRENCY is USD"):
        parse_rows(f"name,{header}\nMug,5")


def test_prices_in_configured_currency_are_accepted(settings):
    settings.ARGOS_CURRENCY = "JPY"
    rows = "A,JPY 1500,\nB,¥1500,jpy\nC,$15,\nD,15,USD"
    product_rows, skipped_rows = parse_rows(f"name,Price (incl. VAT),currency\n{rows}")
    assert [name for _, name, *_ in product_rows] == ["A", "B"]
    assert [row_number for row_number, _ in skipped_rows] == [4, 5]


@pytest.mark.parametrize(
    ("text", "expected_columns"),
    [
        ("id,name,price,Colour,stock,Qty,,sku\n1,Mug,5,Red,1,2,x,A", ["Colour", "Qty", "column 7 (no header)"]),
        ("Handle,Title,Vendor,Variant Price,Image Src,Fit (product.metafields.a.fit),Bin\na,A,,5", ["Bin"]),
        ("ID,Name,Regular price,Weight (kg),Attribute 1 name,Meta: _x,Supplier\n1,A,5", ["Supplier"]),
    ],
)
def test_unknown_columns_are_listed(text, expected_columns):
    assert parse_catalogue(text.encode()).ignored_columns == expected_columns


def test_export_round_trips_tracking_drafts_and_sales(event_bus):
    ends_at = (timezone.now() + timedelta(hours=1)).isoformat()
    import_text(
        "sku,name,price,stock,tracks_stock,is_draft,sale_price,sale_starts_at,sale_ends_at\n"
        f"A,Album,9,,false,false,,,\nB,Boot,90,3,true,true,45,2020-01-01,{ends_at}"
    )
    assert get_values("tracks_stock", "is_draft", "price") == [(False, False, 9), (True, True, 45)]
    expected_values, exported_text = get_values("regular_price", *COLUMNS[1:]), "".join(export_products())
    plan = import_text(exported_text, set_stock=True)
    assert (plan.unchanged_count, plan.ignored_columns) == (2, [])
    Product.objects.all().delete()
    import_text(exported_text)
    assert get_values("regular_price", *COLUMNS[1:]) == expected_values
