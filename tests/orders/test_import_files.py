"""The file formats that an import reads: workbooks, Unicode text, and CSV with quoting errors."""

import csv
import io
import zipfile
from datetime import date, datetime

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from argos_site.core.errors import InvalidInputError, PayloadTooLargeError
from orders.catalogue.importing import workbook
from orders.catalogue.importing.parser import parse_catalogue
from orders.catalogue.importing.sheet import read_sheet

HEADER = ["sku", "name", "price", "stock"]


def read_file(content):
    return read_sheet(content, "utf-8", lambda headers: {"name", "price"} <= headers)


def read_names(text):
    """Return each row's name by row number, or None if the row has a read error."""
    return {row.number: None if row.read_error else row.get("name") for row in read_file(text.encode()).rows}


def build_workbook(sheets, *, hidden=(), first_cell=(0, 0)):
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True, "default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.hide() if name in hidden else sheet.activate()
            for row_index, values in enumerate(rows, start=first_cell[0]):
                for column_index, value in enumerate(values, start=first_cell[1]):
                    if value == "#N/A":
                        sheet.write_formula(row_index, column_index, "=NA()", None, value)
                    else:
                        sheet.write(row_index, column_index, value)
    return output.getvalue()


def test_workbook_cells_keep_their_meaning():
    expected_texts = {
        417: "417",
        "00417": "00417",
        4006381333931: "4006381333931",
        19.99: "19.99",
        0.1 + 0.2: "0.3",
        1.125: "1.125",
        True: "TRUE",
        False: "FALSE",
        date(2027, 3, 4): "2027-03-04",
        datetime.fromisoformat("2027-03-04 22:30"): "2027-03-04 22:30:00",
    }
    sheet = read_file(build_workbook({"Products": [HEADER, *([value] for value in expected_texts)]}))
    assert [row.get("sku") for row in sheet.rows] == list(expected_texts.values())


def test_workbook_decimal_point_is_never_a_thousands_separator():
    rows = [HEADER, ["A", "Mug", 19.99, 1200], ["B", "Hat", 1.125, 1], ["C", "Pen", 2, 1.125]]
    catalogue = parse_catalogue(build_workbook({"Products": rows}))
    assert [(str(row.price), row.stock) for row in catalogue.product_rows] == [("19.99", 1200)]
    assert "two after it" in dict(catalogue.skipped_rows)[3]
    assert "not a whole number" in dict(catalogue.skipped_rows)[4]


def test_formula_error_skips_row_only_in_used_column():
    rows = [[*HEADER, "margin"], ["A", "Mug", 5, 1, "#N/A"], ["B", "#N/A", 5, 1], ["C", "Pen", 5, "#N/A"]]
    catalogue = parse_catalogue(build_workbook({"Products": rows}))
    assert [row.name for row in catalogue.product_rows] == ["Mug"]
    assert [(number, "formula error #N/A" in reason) for number, reason in catalogue.skipped_rows] == [
        (3, True),
        (4, True),
    ]


def test_first_visible_sheet_with_header_is_read_and_others_are_reported():
    sheets = {
        "Old": [HEADER, ["A", "Old mug", 1]],
        "Cover": [["Spring range"]],
        "Empty": [],
        "Products": [["Prices"], [], ["SKU", "Name", "Price (EUR)"], ["A", "Mug", 5]],
        "Autumn": [HEADER, ["B", "Hat", 6]],
    }
    sheet = read_file(build_workbook(sheets, hidden=["Old"], first_cell=(2, 1)))
    assert [(row.number, row.get("name")) for row in sheet.rows] == [(6, "Mug")]
    assert sheet.original_headers[-3:] == ["SKU", "Name", "Price (EUR)"]
    assert sheet.notes == ["Only the sheet 'Products' is read. Ignored sheets: 'Old', 'Cover', 'Autumn'."]


@pytest.mark.parametrize("distant_cell", ["ZZ130000", "XFD1048576"])
def test_workbook_with_distant_cell_is_refused(distant_cell):
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", HEADER)
        sheet.write(distant_cell, "x")
    with pytest.raises(PayloadTooLargeError, match="1024 MB of memory"):
        read_file(output.getvalue())


@pytest.mark.parametrize(
    ("limit_name", "limit", "expected_message"),
    [
        ("MAX_EXPANDED_BYTES", 1000, "when decompressed"),
        ("MAX_MEMORY_BYTES", 48 << 20, "48 MB of memory"),
        ("TIMEOUT_SECONDS", 0.001, "seconds of reading"),
    ],
)
def test_workbook_over_limit_is_refused(monkeypatch, limit_name, limit, expected_message):
    monkeypatch.setattr(workbook, limit_name, limit)
    with pytest.raises(PayloadTooLargeError, match=expected_message):
        read_file(build_workbook({"Products": [HEADER, *[["x" * 30_000]] * 3000]}))


def test_unreadable_workbook_is_refused_with_advice():
    with zipfile.ZipFile(zipped_csv := io.BytesIO(), "w") as archive:
        archive.writestr("products.csv", "name,price\nMug,5")
    for content in [zipped_csv.getvalue(), build_workbook({"Products": [HEADER]})[:500], b"\xd0\xcf\x11\xe0 damaged"]:
        with pytest.raises(InvalidInputError, match=r"not a readable \.xlsx"):
            read_file(content)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_unicode_text_is_read_without_encoding_option(encoding):
    (row,) = read_file("\ufeffname\tprice\r\nCafé, 杯\t9.50\r\n".encode(encoding)).rows
    assert row.cells == ["Café, 杯", "9.50"]


def test_other_encoding_is_refused_with_option_name():
    with pytest.raises(InvalidInputError, match=r"Line 2 is not utf-8 .*--encoding"):
        read_file("name,price\nCafé,5".encode("cp1252"))


@pytest.mark.parametrize("text", ["sep=;\r\nname;price\r\nMug, red;5", '\ufeff"sep=^"\nname^price\nMug, red^5'])
def test_delimiter_line_sets_delimiter_and_is_not_a_row(text):
    assert read_names(text) == {2: "Mug, red"}


@pytest.mark.parametrize(
    "malformed_row",
    [
        r'Tray,"A 12\" tray, in oak",15,',
        r'Tray,"Width 12\", oak",15,',
        r'Tray,"Width 12\"",15,',
        'Tray,"A 12" tray",15,',
        'Tray,"unclosed,15,',
        '"Tray,oak,15,',
    ],
)
@pytest.mark.parametrize("description", ["plain", '"quoted, text"', '"two\nlines"', '""'])
def test_quoting_error_affects_only_its_row(malformed_row, description):
    text = f"name,description,price,stock\nMug,,9,\n{malformed_row}\nJug,{description},12,\nCup,,3,\n"
    assert read_names(text) == {2: "Mug", 3: None, 4: "Jug", 5: "Cup"}


def test_inch_mark_in_unquoted_cell_is_text():
    assert read_names('name,price\nTray 12",5\n7" record,6') == {2: 'Tray 12"', 3: '7" record'}


def test_lines_of_malformed_multiline_cell_are_not_products():
    text = 'name,price,description\nTray,15,"A 12\\" tray\nWidth, 30\nDepth, 20, oak"\nJug,12,\n'
    assert read_names(text) == {2: None, 3: None, 4: None, 5: "Jug"}


def test_unclosed_quote_that_inch_mark_closes_is_reported():
    first_row, last_row = read_file(b'sku,name,price\nA,"Mug,5\nB,Hat,6\nC,Tray 12",7\nD,Jug,8').rows
    assert "the 2 line(s) below it are not read" in first_row.read_error
    assert last_row.get("name") == "Jug"


@pytest.mark.parametrize(
    "lines",
    [
        [
            "Handle,Title,Body (HTML),Option1 Value,Variant Price,Status",
            'tray,Tray,"unclosed,S,5,draft',
            "tray,,,M,5,",
            "jug,Jug,,,12,active",
        ],
        [
            "Type,SKU,Name,Description,Published,Regular price,Parent",
            'variable,tray,Tray,"unclosed,0,,',
            "variation,tray-m,Tray - M,,1,5,tray",
            "simple,jug,Jug,,1,12,",
        ],
    ],
)
def test_variants_of_malformed_row_are_skipped(lines):
    catalogue = parse_catalogue("\n".join(lines).encode())
    assert [row.name for row in catalogue.product_rows] == ["Jug"]
    assert "quotation mark" in dict(catalogue.skipped_rows)[2]
    assert "row 2" in dict(catalogue.skipped_rows)[3]


@pytest.mark.timeout(20)
def test_many_unclosed_quotes_are_each_reported():
    assert read_names("name,price\n" + 'a","b\n' * 50_000) == dict.fromkeys(range(2, 50_002))


@given(st.lists(st.tuples(st.text('ab",\\\n', min_size=1), st.just("5"), st.text('ab",\\\r\n')), max_size=5))
def test_valid_csv_is_read_unchanged(rows):
    csv.writer(output := io.StringIO()).writerows(
        [("sku", "name", "price", "description"), *(("A", *row) for row in rows)]
    )
    assert [(tuple(row.cells[1:]), row.read_error) for row in read_file(output.getvalue().encode()).rows] == [
        (row, "") for row in rows
    ]
