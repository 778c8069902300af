"""Which stored product an imported row updates, and which rows are rejected as duplicates."""

from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from argos_site.core.errors import InvalidInputError
from orders.catalogue.importing import apply, skus
from orders.catalogue.products import create_product
from orders.models import Product
from tests.orders.catalogues import get_skip_reason, get_values, import_text, read_sample

pytestmark = pytest.mark.usefixtures("event_bus")

ARGOS = "sku,name,price,stock\n"
SHOPIFY = "Handle,Title,Option1 Value,Variant SKU,Variant Price\n"
WOOCOMMERCE = "ID,SKU,Name,Regular price\n"

DAMAGED_SKUS = [
    ("00417", "417"),
    ("417", "417.0"),
    ("90.750", "90.75"),
    ("90.750", "90,75"),
    ("90.750", "90750"),
    ("1234567", "1,234,567"),
    ("4006381333931", "4.00638E+12"),
    ("4006381333931", "4,01E+12"),
    ("123456789012345678", "123456789012345000"),
    ("12E3", "1.20E+04"),
    ("Mug-1", "MUG-1"),
    ("1-2", "02-Jan"),
    ("3/4", "3/4/2027"),
    ("MAR1", "1-Mar"),
    ("10-12", "2027-10-12 00:00:00"),
    ("2024-05", "May-24"),
]


def add_product(sku, name, stock=5):
    return create_product(sku=sku, name=name, price=Decimal(9), stock=stock, performed_by="test")


def test_resaved_file_updates_products_and_keeps_skus():
    import_text(read_sample("sku-resaved-before"))
    import_text(read_sample("sku-resaved"))
    assert get_values("sku", "price", "stock") == [("00417", 5, 10), ("90.750", 3, 10), ("4006381333931", 1.5, 10)]


@pytest.mark.parametrize(("sku", "damaged_sku"), DAMAGED_SKUS)
def test_damaged_sku_never_replaces_sku_or_adds_product(sku, damaged_sku):
    import_text(f"{WOOCOMMERCE}7,{sku},Pin,6")
    import_text(f'{ARGOS}"{damaged_sku}",Pin,5,1')
    assert get_values("sku", "price") == [(sku, 5)]
    assert "probabl" in get_skip_reason(import_text(f'{ARGOS}"{damaged_sku}",Brooch,4,1'))
    import_text(f'{WOOCOMMERCE}7,"{damaged_sku}",Brooch,3')
    assert get_values("sku", "name") == [(sku, "Brooch")]


@pytest.mark.parametrize(
    ("sku", "other_sku"),
    [("417", "418"), ("1-2", "2-1"), ("10-11-12", "10-11-13"), ("123456789012345678", "123456789012345679")],
)
def test_similar_sku_with_other_name_is_new_product(sku, other_sku):
    add_product(sku, "Pin")
    assert len(import_text(f"{ARGOS}{other_sku},Hat,5,1").new) == 1


def test_skus_damaged_to_same_text_match_by_name():
    import_text(f"{ARGOS}417,Hat,1,1\n00417,Pin,1,1\n4006381333931,Pen,1,1\n4006381333948,Ink,1,1")
    import_text(f"{ARGOS}417,Pin,3,1\n417,Hat,2,1\n4.00638E+12,Pen,4,1\n4.00638E+12,Ink,5,1")
    assert get_values("name", "price") == [("Hat", 2), ("Pin", 3), ("Pen", 4), ("Ink", 5)]


@pytest.mark.parametrize(
    ("row", "expected_reason"),
    [
        ("00417,Pen,1,1", "repeats the product in row 2"),
        ("417,Pin,1,1", "probable duplicate of row 2"),
        ("4.00638E+12,Pen,1,1", "damaged by a spreadsheet"),
        (",Pin,1,1", "row 2 has the same name"),
    ],
)
def test_duplicate_row_is_skipped_on_each_import(row, expected_reason):
    for _ in range(2):
        assert expected_reason in get_skip_reason(import_text(f"{ARGOS}00417,Pin,6,1\n{row}"))
    assert get_values("name", "price") == [("Pin", 6)]


def test_new_sku_under_name_of_absent_product_is_probable_duplicate():
    product = add_product("M1", "Mug")
    assert f"probable duplicate of product {product.pk}" in get_skip_reason(import_text(f"{ARGOS}M2,mug,5,1"))
    assert len(import_text(f"{ARGOS}M1,Mug,5,1\nM2,Mug,5,1").new) == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("name,price,stock\nMug,5,2", "sku,name,price,stock\nM1,Mug,5,2"),
        ("ID,SKU,Name,Regular price,Stock\n7,,Mug,5,2", "ID,SKU,Name,Regular price,Stock\n7,M1,Cup,5,2"),
        ("ID,SKU,Name,Regular price,Stock\n7,OLD,Mug,5,2", "ID,SKU,Name,Regular price,Stock\n7,M1,Mug,5,2"),
    ],
)
def test_changing_sku_does_not_restore_sold_stock(shop, before, after):
    import_text(before)
    shop.sell(Product.objects.get().pk)
    import_text(after)
    assert get_values("sku", "stock") == [("M1", 1)]


def test_ambiguous_name_match_is_skipped():
    mug = add_product("", "Mug")
    assert (
        "1 new, 0 changed, 0 unchanged, 2 skipped" in import_text("sku,name,price\nXL,Mug,20\nS,Mug,9\nH,Hat,1").summary
    )
    import_text(f"sku,name,price\n{mug.sku},Mug,mistyped\nXL,Mug,20")
    assert get_values("sku") == [mug.sku, "H", "XL"]


def test_row_without_sku_takes_name_that_another_row_released():
    import_text("sku,name,price\nC1,Cup,6")
    import_text("sku,name,price\nC1,Glass,6\n,Cup,7")
    assert get_values("name", "price") == [("Glass", 6), ("Cup", 7)]


def test_copied_woocommerce_row_does_not_match_already_matched_product():
    import_text(f"{WOOCOMMERCE}1,,Mug,5")
    assert "1 new, 0 changed, 1 unchanged" in import_text(f"{WOOCOMMERCE}1,A,Cup,5\n1,,Mug,5").summary


def test_woocommerce_id_of_another_shop_is_reported():
    import_text(f"{WOOCOMMERCE}7,MUG,Mug,5")
    assert "another name and another SKU" in get_skip_reason(import_text(f"{WOOCOMMERCE}7,HAT,Hat,9\n8,PEN,Pen,1"))
    assert get_values("sku", "name") == [("MUG", "Mug"), ("PEN", "Pen")]


def test_file_whose_known_ids_all_have_other_names_is_refused():
    import_text(f"{WOOCOMMERCE}7,,Mug,5\n8,,Jug,6")
    with pytest.raises(InvalidInputError, match="another shop"):
        import_text(f"{WOOCOMMERCE}7,,Hat,9\n8,,Pen,1")
    import_text(f"{WOOCOMMERCE}7,,Cup,9\n8,,Jug,1")
    assert get_values("name") == ["Cup", "Jug"]


@pytest.mark.parametrize(
    ("row", "expected_values"),
    [
        ("scarf,Shawl,Red,NEW,6", ("NEW", "shopify/scarf/Red")),
        ("scarf,Scarf,Red,,6", ("SC-R", "shopify/scarf/Red")),
        ("wool-scarf,Wool scarf,Red,SC-R,6", ("SC-R", "shopify/wool-scarf/Red")),
        ("scarf,Shawl,Crimson,SC-R,6", ("SC-R", "shopify/scarf/Crimson")),
    ],
)
def test_renamed_shopify_variant_is_updated(row, expected_values):
    import_text(f"{SHOPIFY}scarf,Scarf,Red,SC-R,5")
    import_text(SHOPIFY + row)
    assert get_values("sku", "source_id", "price") == [(*expected_values, 6)]


@pytest.mark.parametrize(
    ("before", "after", "expected_reason"),
    [
        ("scarf,Scarf,Red,,5", "scarf,Scarf,Crimson,,6", "probable duplicate"),
        ("scarf,Scarf,Red,,5", "wool-scarf,Scarf,Red,,6", "probable duplicate"),
        ("scarf,Scarf,Red,1,5", "hat,Hat,Red,1,6", "its SKU belongs to"),
    ],
)
def test_ambiguous_shopify_variant_is_reported(before, after, expected_reason):
    import_text(SHOPIFY + before)
    assert expected_reason in get_skip_reason(import_text(SHOPIFY + after))
    assert get_values("price") == [5]


def test_fallback_sku_that_is_in_use_is_replaced_by_generated_sku():
    import_text(f"{SHOPIFY}hat,Hat,,,5\ncap,Cap,,hat,6")
    assert [sku[:3] == "hat" for sku in get_values("sku")] == [False, True]


def test_skus_move_between_products_across_batches(monkeypatch):
    monkeypatch.setattr(apply, "BATCH_SIZE", 1)
    import_text(f"{WOOCOMMERCE}1,A,Mug,5\n2,B,Jug,5\n3,C,Cup,5")
    import_text(f"{WOOCOMMERCE}4,C,Pot,5\n1,B,Mug,5\n3,D,Cup,5\n2,A,Jug,5")
    assert get_values("name", "sku") == [("Mug", "B"), ("Jug", "A"), ("Cup", "D"), ("Pot", "C")]


def test_sku_of_absent_product_is_not_taken():
    import_text(f"{WOOCOMMERCE}1,A,Mug,5\n2,B,Jug,5\n3,C,Cup,5")
    plan = import_text(f"{WOOCOMMERCE}1,B,Mug,6\n2,C,Jug,6")
    assert get_values("sku", "price") == [("A", 6), ("B", 6), ("C", 5)]
    assert "is in use: 2 (rows 2, 3)" in plan.notes[0]


def test_products_of_first_release_match_and_lose_placeholder_stock():
    for sku, name, stock in [
        ("print", "Art print", 999_990),
        ("scarf/Red", "Scarf - Red", 1_000_000),
        ("scarf/Blue", "Scarf - Blue", 2),
        ("woocommerce/7", "Album", 1_000_000),
        ("S&amp;P-1", "Salt &amp; Pepper Set", 3),
    ]:
        add_product(sku, name, stock)
    import_text(read_sample("shopify-untracked-zero").partition("poster")[0])
    import_text(read_sample("shopify-oversold-before"))
    import_text("ID,SKU,Name,Regular price,Stock\n7,,Album,5,\n11,S&amp;P-1,Salt &amp; Pepper Set,5,8")
    assert get_values("sku", "source_id", "tracks_stock", "stock") == [
        ("PR-1", "shopify/print", False, 0),
        ("SC-R", "shopify/scarf/Red", True, 5),
        ("SC-B", "shopify/scarf/Blue", True, 2),
        ("woocommerce/7", "woocommerce/7", False, 0),
        ("S&P-1", "woocommerce/11", True, 3),
    ]


def resave_number(sku):
    return [str(int(sku)), f"{int(sku)}.0", f"{int(sku):,}", f"{float(sku):.5E}", f"{float(sku):.2E}"]


@given(st.text("0123456789", min_size=1, max_size=15))
def test_resaved_number_is_damaged_copy(sku):
    assert all(skus.is_damaged_copy(damaged_sku, sku) for damaged_sku in resave_number(sku))


database_settings = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
names = st.sampled_from(["Mug", "mug", "Blue mug", "Hat"])


@database_settings
@given(st.dictionaries(st.text("0123456789", min_size=1, max_size=14), names, max_size=5), st.data())
def test_damaged_skus_never_add_product_or_change_sku(names_by_sku, data):
    Product.objects.all().delete()
    import_text(ARGOS + "".join(f"{sku},{name},5,1\n" for sku, name in names_by_sku.items()))
    stored_skus = get_values("sku")
    rows = [
        f'"{data.draw(st.sampled_from(resave_number(sku)))}",{name},6,1\n' for sku, name in get_values("sku", "name")
    ]
    import_text(ARGOS + "".join(rows))
    assert get_values("sku") == stored_skus


@st.composite
def generate_file(draw):
    header = draw(
        st.sampled_from(
            [
                "id,sku,name,price,stock,draft",
                "ID,SKU,Name,Regular price,Stock,Published",
                "Handle,Variant SKU,Title,Variant Price,Variant Inventory Qty,Published",
            ]
        )
    )
    cells = st.tuples(
        st.sampled_from(["", "1", "2", "3"]),
        st.sampled_from(["", "A", "a", "B", "01", "1"]),
        names,
        st.sampled_from(["5", "6", "7", "invalid"]),
        st.sampled_from(["", "-1", "3"]),
        st.sampled_from(["", "0", "1"]),
    )
    return "\n".join([header, *map(",".join, draw(st.lists(cells, min_size=1, max_size=4)))])


@database_settings
@given(st.lists(generate_file(), min_size=1, max_size=3), st.booleans())
def test_repeated_import_changes_nothing(files, set_stock):
    Product.objects.all().delete()
    for text in files:
        try:
            import_text(text, set_stock=set_stock)
        except InvalidInputError:  # the IDs of another shop
            continue
        plan = import_text(text, set_stock=set_stock)
        assert (plan.new, plan.changed) == ([], [])
