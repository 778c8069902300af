import codecs
import csv
import io

import pytest
from django.core.management import call_command
from hypothesis import given
from hypothesis import strategies as st

from argos_site.core.csv_export import escape_formula, unescape_formula


def run_in_latin_1_locale(*arguments):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="latin-1", write_through=True)
    call_command(*arguments, stdout=stdout)
    return stdout.buffer.getvalue()


@pytest.mark.parametrize("command", ["export_products", "export_orders", "export_alerts", "export_eu_sales"])
def test_csv_export_starts_with_byte_order_mark(db, command):
    assert run_in_latin_1_locale(command).startswith(codecs.BOM_UTF8 + b'"')


@pytest.mark.parametrize(
    "arguments", [("bans", "export"), ("export_orders", "--format=jsonl"), ("export_alerts", "--format=jsonl")]
)
def test_other_exports_have_no_byte_order_mark(db, arguments):
    assert not run_in_latin_1_locale(*arguments).startswith(codecs.BOM_UTF8)


def test_command_and_download_are_the_same_utf_8_bytes(shop, admin_client):
    shop.add_product(name="Café 杯")
    content = run_in_latin_1_locale("export_products")
    [row] = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
    assert row["name"] == "Café 杯"
    assert admin_client.get("/admin/orders/product/export/").getvalue() == content


@pytest.mark.parametrize("text", ["=1+1", "00417", "4006381333931", "12E3", "1.10", "10-12", "3/4", "MAR1", "Sept-2"])
def test_text_that_spreadsheet_would_convert_is_escaped(text):
    assert escape_formula(text) == f"'{text}"


@pytest.mark.parametrize("text", ["417", "0", "MUG-001", "00417-A", "Marble", "203.0.113.10", "2027-01-01T00:00:00"])
def test_other_text_is_not_escaped(text):
    assert escape_formula(text) == text


@given(st.text("'=- 01.E/"))
def test_escaping_round_trips(text):
    assert unescape_formula(escape_formula(text)) == text
