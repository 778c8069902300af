"""WooCommerce's product export, in English. Each simple product and each variation is one product."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from html.entities import html5

from orders.catalogue.importing.formats.base import (
    LIMIT_HEADERS,
    STOCK_HEADERS,
    Format,
    RawProductRow,
    get_optional_cell,
    parse_boolean,
)
from orders.catalogue.importing.sheet import Row

SOURCE_ID_PREFIX = "woocommerce/"

_UNPUBLISHED_VALUES = {"0", "0.0", "-1", "-1.0", "2", "2.0", "false", "no", "draft", "private", "pending"}
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|(?P<name>\w+));")
_INLINE_TAG = re.compile(r"</?(?:b|i|u|em|strong|span|small|sub|sup)(?: [^<>]*)?>|(?P<line_break><br ?/?>)", re.I)
_STANDARD_HEADERS = re.compile(
    """
    id | type | sku | published | instock | soldindividually | parent | datesaleprice(starts|ends)
    | gtinupceanorisbn | isfeatured | visibilityincatalog | (short)?description | tax(status|class) | lowstockamount
    | backordersallowed | weight | length | width | height | allowcustomerreviews | purchasenote | categories | tags
    | shippingclass | images | download.+ | groupedproducts | upsells | crosssells | externalurl | buttontext
    | position | brands | costofgoods | attribute[0-9]+.+ | meta.+
    """,
    re.VERBOSE,
)


def unescape_entities(text: str) -> str:
    """Decode only complete entities. `html.unescape` alone would also change the SKU `A&copy-1`."""
    return _ENTITY.sub(
        lambda match: html5.get(f"{match['name']};", match[0]) if match["name"] else html.unescape(match[0]), text
    )


def _convert_html_to_text(name: str) -> str:
    """Remove only known tags, because a name such as `Mug <large>` is text."""
    return unescape_entities(_INLINE_TAG.sub(lambda match: " " if match["line_break"] else "", name)).strip()


def _extract_rows(rows: Iterator[Row]) -> Iterator[RawProductRow]:
    parents: dict[str, Row] = {}
    product_rows = []
    for row in rows:
        if _get_product_types(row) & {"variable", "grouped"}:  # its variations, or members, are the products
            parents[f"id:{_get_id(row)}"] = parents[unescape_entities(row.get("sku")) or "?"] = row
            if not row.is_malformed:  # otherwise it is reported, like an invalid product
                continue
        product_rows.append(row)
    id_counts = Counter(map(_get_id, product_rows))
    for row in product_rows:
        # A row that was copied in a spreadsheet repeats an ID, so only its SKU identifies it.
        product_id = "" if id_counts[_get_id(row)] > 1 and row.get("sku") else _get_id(row)
        yield _extract_product(row, parents.get(unescape_entities(row.get("parent")), row), product_id)


def _extract_product(row: Row, parent: Row, product_id: str) -> RawProductRow:
    source_id, escaped_sku = product_id and SOURCE_ID_PREFIX + product_id, row.get("sku")
    sku, stock = unescape_entities(escaped_sku), get_optional_cell(row, *STOCK_HEADERS)
    if not stock and parse_boolean(row.get("instock")) is False:
        stock = "0"
    published_values = {_get_published_value(row), _get_published_value(parent)} - {""}
    return RawProductRow(
        row,
        sku=sku,
        name=_convert_html_to_text(_get_name(row, parent)),
        price=row.get("regularprice"),
        stock=stock or "",
        max_per_order=row.get(*LIMIT_HEADERS) or ("1" if parse_boolean(parent.get("soldindividually")) else ""),
        tracks_stock=None if stock is None else bool(stock),
        is_published=published_values.isdisjoint(_UNPUBLISHED_VALUES) if published_values else None,
        sale_price=get_optional_cell(row, "saleprice"),
        sale_starts_at=get_optional_cell(row, "datesalepricestarts"),
        sale_ends_at=get_optional_cell(row, "datesalepriceends"),
        source_id=source_id,
        fallback_sku=source_id,
        legacy_skus=tuple(filter(None, [escaped_sku if escaped_sku != sku else "", source_id])),
        error=_get_error(row, parent, published_values),
    )


def _get_id(row: Row) -> str:
    return row.get("id").removesuffix(".0")


def _get_published_value(row: Row) -> str:
    return row.get("published").lower().replace("\N{MINUS SIGN}", "-")


def _get_product_types(row: Row) -> set[str]:
    return set(row.get("type").lower().replace(",", " ").split())


def _get_name(row: Row, parent: Row) -> str:
    if parent is row or row.get("name") not in ("", parent.get("name")):
        return row.get("name")
    values = [value for number in range(1, 10) if (value := row.get(f"attribute{number}value"))]
    return " - ".join(filter(None, [parent.get("name"), ", ".join(values)]))


def _get_error(row: Row, parent: Row, published_values: set[str]) -> str:
    if parent.read_error:
        return f"its parent in row {parent.number} cannot be read"
    if invalid_values := [value for value in published_values - _UNPUBLISHED_VALUES if not parse_boolean(value)]:
        return f"its Published value {min(invalid_values)[:40]!r} is not 1, 0 or -1"
    if "external" in _get_product_types(row):
        return "it is an external product"
    stock = row.get(*STOCK_HEADERS)
    if stock.lower() == "parent" or (parent.get(*STOCK_HEADERS) and not stock):
        return "it shares its parent's stock, and needs its own stock quantity"
    return ""


WOOCOMMERCE = Format(
    "WooCommerce",
    _extract_rows,
    required_columns=[("name",), ("regularprice",)],
    price_columns=[("regularprice",), ("saleprice",)],
    stock_column=STOCK_HEADERS,
    other_columns=[LIMIT_HEADERS],
    standard_headers=_STANDARD_HEADERS,
)
