"""What an import does to stock, stock tracking and drafts."""

import pytest

from argos_site.core.errors import InvalidInputError
from orders.catalogue.products import update_product
from orders.models import Product
from tests.orders.catalogues import SHOPIFY_CSV, WOOCOMMERCE_CSV, get_skip_reason, get_values, import_text, read_sample

pytestmark = pytest.mark.usefixtures("event_bus")

SHOPIFY = "Handle,Title,Option1 Value,Variant Price,Variant Inventory Tracker,Variant Inventory Qty,Status\n"


def set_draft(is_draft):
    product = Product.objects.get()
    update_product(
        product_id=product.pk, name=product.name, price=product.price, is_draft=is_draft, performed_by="test"
    )


def test_shopify_gives_one_product_per_variant():
    plan = import_text(SHOPIFY_CSV)
    assert get_values("sku", "name", "price", "tracks_stock", "stock") == [
        ("tee/S/Red", "Tee - S / Red", 20, True, 3),
        ("tee/M/Red", "Tee - M / Red", 21, True, 0),
        ("tee/L/Red", "Tee - L / Red", 22, True, 0),
        ("0042", "Book", 9, False, 0),
    ]
    assert [row_number for row_number, _ in plan.skipped_rows] == [6, 8]


def test_woocommerce_gives_one_product_per_variation():
    assert import_text(WOOCOMMERCE_CSV).skipped_rows == []
    assert get_values("sku", "name", "price", "tracks_stock", "stock") == [
        ("woocommerce/2", "Hoodie - Red", 42, True, 4),
        ("hood-b", "Hoodie - Blue", 45, True, 0),
        ("album", "Album", 15, False, 0),
        ("cap", "Cap", 18, True, 0),
    ]


def test_woocommerce_shared_stock_and_external_products_are_skipped():
    rows = ["Type,SKU,Name,Stock,Regular price,Parent", "variable,tee,Tee,5,,", "variation,s,S,,9,tee"]
    plan = import_text("\n".join([*rows, "variation,m,M,2,9,tee", "external,x,X,,9,"]))
    assert get_values("sku") == ["m"]
    assert [row_number for row_number, _ in plan.skipped_rows] == [3, 5]


def test_oversold_variant_is_sold_out():
    import_text(read_sample("shopify-oversold-before"))
    import_text(read_sample("shopify-oversold"), set_stock=True)
    assert get_values("sku", "stock") == [("SC-R", 0), ("SC-B", 6)]


def test_untracked_variants_sell_whatever_their_quantity(shop):
    import_text(read_sample("shopify-untracked-zero"))
    assert [shop.sell(product_id).status_code for product_id in get_values("pk")] == [202, 202]


def test_tracked_product_becomes_untracked_only_with_set_stock():
    import_text(f"{SHOPIFY}hat,Hat,,5,shopify,4,active")
    assert "stay tracked" in import_text(f"{SHOPIFY}hat,Hat,,5,,4,active").notes[0]
    assert get_values("tracks_stock", "stock") == [(True, 4)]
    import_text(f"{SHOPIFY}hat,Hat,,5,,4,active", set_stock=True)
    assert get_values("tracks_stock", "stock") == [(False, 0)]


def test_untracked_product_stops_selling_when_file_shows_it_out_of_stock():
    for is_in_stock in "10":
        import_text(f"SKU,Name,Regular price,Stock,In stock?\nA,Album,5,,{is_in_stock}")
    assert get_values("tracks_stock", "stock") == [(True, 0)]


def test_large_stock_is_kept_by_argos_file():
    for stock in (1_000_000, 5):
        import_text(f"sku,name,price,stock\nA,Album,5,{stock}")
    assert get_values("stock") == [1_000_000]


def test_stock_is_read_under_header_synonym():
    import_text(read_sample("stock-header-before"))
    import_text(read_sample("stock-header"), set_stock=True)
    assert get_values("stock") == [2]


@pytest.mark.parametrize("header", ["Handle,Title,Variant Price", "SKU,Name,Regular price", "sku,name,price"])
def test_file_without_stock_column_keeps_stock_and_refuses_set_stock(header):
    import_text(f"{SHOPIFY}hat,Hat,,5,shopify,4,active")
    import_text(f"{header},Lager\nhat,Hat,6,9")
    with pytest.raises(InvalidInputError, match=r"no stock column was found.*'Lager'"):
        import_text(f"{header},Lager\nhat,Hat,7,9", set_stock=True)
    assert get_values("price", "stock") == [(6, 4)]


def test_unpublished_products_go_off_sale_until_published_again(shop):
    import_text(read_sample("woo-withdrawn-before"))
    import_text(read_sample("woo-withdrawn"))
    assert [shop.sell(product_id).status_code for product_id in get_values("pk")] == [404, 404, 202]
    import_text(read_sample("woo-withdrawn-before"))
    assert get_values("is_draft") == [False, False, False]


@pytest.mark.parametrize("row", ["hat,Hat,S,free,shopify,4,archived", "hat,Hat,Small,5,shopify,4,draft"])
def test_invalid_or_renamed_unpublished_row_takes_product_off_sale(row):
    import_text(f"{SHOPIFY}hat,Hat,S,5,shopify,4,active")
    assert len(import_text(SHOPIFY + row).skipped_rows) == 1
    assert get_values("is_draft", "price") == [(True, 5)]


def test_import_never_publishes_draft_that_staff_made():
    import_text(f"{SHOPIFY}hat,Hat,,5,shopify,4,draft", include_drafts=True)
    set_draft(False)
    set_draft(True)
    import_text(f"{SHOPIFY}hat,Hat,,5,shopify,4,draft")
    assert "stay drafts" in import_text(f"{SHOPIFY}hat,Hat,,5,shopify,4,active").notes[0]
    assert get_values("is_draft") == [True]


def test_file_without_status_column_keeps_draft():
    import_text(f"{SHOPIFY}hat,Hat,,5,shopify,4,draft", include_drafts=True)
    import_text("Handle,Title,Variant Price\nhat,Hat,6")
    assert get_values("is_draft", "price") == [(True, 6)]


@pytest.mark.parametrize(
    "text",
    [
        "Handle,Title,Published,Option1 Value,Variant Price\ntee,,,M,5\ntee,Tee,FALSE,S,5",
        "Type,SKU,Name,Published,Regular price,Parent\nvariation,m,M,1,5,t\nvariation,s,S,1,5,t\nvariable,t,T,-1,,",
    ],
)
def test_new_unpublished_variants_are_skipped_unless_drafts_are_included(text):
    assert import_text(text).skipped_rows == [(2, "it is not published"), (3, "it is not published")]
    import_text(text, include_drafts=True)
    assert get_values("is_draft") == [True, True]


def test_shopify_rows_without_handle_are_independent():
    plan = import_text("Title,URL handle,Price,Status\nMug,,9,active\nHat,,20,draft")
    assert (get_values("name"), plan.skipped_rows) == (["Mug"], [(3, "it is not published")])


@pytest.mark.parametrize(
    "text",
    [
        "Handle,Title,Variant Price,Status\nhat,Hat,5,hidden",
        "Name,Regular price,Published\nHat,5,hidden",
        "name,price,is_draft\nHat,5,hidden",
    ],
)
def test_unknown_status_is_reported(text):
    assert "'hidden' is not" in get_skip_reason(import_text(text))
