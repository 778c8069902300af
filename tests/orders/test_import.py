from decimal import Decimal

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given
from hypothesis import strategies as st

from argos_site.core.csv_export import escape_formula, unescape_formula
from argos_site.core.errors import ArgosError, InvalidInputError
from orders.catalogue.importing import numbers
from orders.catalogue.importing.parser import parse_catalogue
from orders.models import Product
from tests.orders.catalogues import SHOPIFY_CSV, WOOCOMMERCE_CSV, parse_rows
from tests.support.commands import run_command
from warehouse.models import CatalogueItem

PLAIN_CSV = "sku,name,price,stock\nA1,Café mug,19.99,1200\nB2,Hat,1800,0\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN_CSV,
        "\ufeffSKU;Name;Price;Stock\r\nA1;Café mug;19,99;1.200\r\nB2;Hat;1.800,00;0\r\n",
        "Spring range,,,\n\nSku, Product Name, PRICE (USD), Stock\n,,,\n"
        'A1, Cafe\u0301 mug , $19.99, "1,200"\nB2,Hat,"1,800.00",0.0,\n\n',
        '"Spring" range\nhandle,sku,title,price,stock\nmug,A1,Café mug,USD 19.99,1\'200\nhat,B2,Hat,1 800 USD,0',
        "stock\tprice\tname\tsku\tnotes\r1 200\t19,99 $\tCafé mug\tA1\t\r0\t1800\tHat\tB2\tx",
    ],
)
def test_csv_dialects_and_number_formats_parse_to_same_rows(text):
    assert parse_rows(text) == ([("A1", "Café mug", "19.99", 1200), ("B2", "Hat", "1800.00", 0)], [])


@pytest.mark.parametrize(
    ("row", "expected_reason"),
    [
        ('C,Pen,"1,800",1', "ambiguous: write 1.8 or 1800"),
        ("C,Pen,,1", "no price"),
        ("C,Pen,0,1", "above zero"),
        ("C,Pen,0.125,1", "two after it"),
        ("C,Pen,free,1", "not a number"),
        ("C,Pen,12€50,1", "not a number"),
        ("C,Pen,19 99,1", "not a number"),
        ("C,Pen,JPY 1500,1", "is in JPY, but ARGOS_CURRENCY is USD"),
        ("C,Pen,15 €,1", "is in €"),
        ("C,Pen,CAD $15,1", "is in CAD"),
        ("C,Pen,C$15,1", "is in C$"),
        ("C,Pen,1,1.5", "not a whole number"),
        ("C,Pen,19,99,1", "more cells than the header"),
        ("C,,1,1", "no name"),
    ],
)
def test_invalid_row_is_reported_and_other_rows_are_parsed(row, expected_reason):
    product_rows, ((number, reason),) = parse_rows(f"{PLAIN_CSV}{row}\nZ,Last,1,1")
    assert len(product_rows) == 3
    assert number == 4
    assert expected_reason in reason


@pytest.mark.parametrize(
    ("content", "expected_reason"),
    [
        (PLAIN_CSV.encode("cp1252"), "Line 2 is not utf-8"),
        (b"a,b\n1,2", "name and price"),
    ],
)
def test_unreadable_file_raises_error_with_reason(content, expected_reason):
    with pytest.raises(InvalidInputError, match=expected_reason):
        parse_catalogue(content)


def test_sold_individually_sets_max_per_order_to_one():
    (product_row,) = parse_catalogue(b"Name,Regular price,Sold individually?\nPrint,5,1").product_rows
    assert product_row.max_per_order == 1


@pytest.mark.parametrize("text", ["sku,name,price,stock\nA,Mug,5,2", "name,price,stock\nMug,5,2"])
def test_reimport_creates_no_duplicate_and_keeps_stock_without_set_stock(shop, run_import, text):
    assert "1 new" in run_import(text, "--dry-run")
    assert not Product.objects.exists()
    run_import(text)
    shop.sell(product_id := Product.objects.get().pk)
    assert "1 changed" in run_import(text.replace(",5,", ",6,"))
    assert shop.get_stock(product_id) == 1
    assert CatalogueItem.objects.get().price == 6
    run_import(text, "--set-stock")
    assert shop.get_stock(product_id) == 2
    assert [movement.change for movement in Product.objects.get().movements.order_by("pk")] == [2, -1, 1]


def test_export_round_trips_and_escapes_formulas(shop, run_import):
    for name in ["=1+1", "'=1", 'Say "hi"; now', "Mug", "Mug", "Two  spaces\nand a line"]:
        shop.add_product(name=name, price=1800, maxPerOrder=2)
    fields = ("sku", "name", "price", "stock", "max_per_order")
    before = list(Product.objects.order_by("pk").values_list(*fields))
    output = run_command("export_products")
    assert '"\'=1+1"' in output
    assert "0 new, 0 changed, 6 unchanged" in run_import(output, "--set-stock")
    Product.objects.all().delete()
    run_import(output)
    assert list(Product.objects.order_by("pk").values_list(*fields)) == before


def test_admin_previews_before_import(admin_client):
    page = "/admin/orders/product/import/"
    preview = admin_client.post(page, {"file": SimpleUploadedFile("tees.csv", SHOPIFY_CSV.encode())})
    assert "Tee - S / Red" in preview.text
    assert "must be above zero" in preview.text
    assert Product.objects.count() == 0
    assert "4 new" in admin_client.post(page, {"upload": preview.context["upload"].pk}, follow=True).text
    assert CatalogueItem.objects.count() == 4


@given(st.decimals(Decimal("0.01"), 10**9, places=2), st.sampled_from([(",", "."), (".", ","), (" ", ","), ("", ".")]))
def test_price_with_two_decimals_parses_with_any_separators(price, style):
    assert numbers.parse_price(f"{price:,}".translate(str.maketrans(dict(zip(",.", style, strict=True))))) == price


@given(st.text("'=+-@ a\t"))
def test_formula_escaping_round_trips(text):
    assert unescape_formula(escape_formula(text)) == text
    assert not escape_formula(text).lstrip(" ").startswith(tuple("=+-@\t"))


@given(
    st.sampled_from([PLAIN_CSV, SHOPIFY_CSV, WOOCOMMERCE_CSV]),
    st.integers(0, 400),
    st.text(',;"\n\r\0 .-19€'),
    st.binary(max_size=3),
)
def test_corrupted_file_yields_valid_rows_or_argos_error(text, position, inserted_text, trailing_bytes):
    try:
        catalogue = parse_catalogue((text[:position] + inserted_text + text[position:]).encode() + trailing_bytes)
    except ArgosError:
        return
    assert all(
        product_row.name and product_row.price > 0 and (product_row.stock or 0) >= 0
        for product_row in catalogue.product_rows
    )
