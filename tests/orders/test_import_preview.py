"""The preview of an import, its confirmation, its progress report, and the export that it reads back."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError
from django.db import connection

from argos_site.db import bulk
from argos_site.management import progress
from orders.catalogue.importing import apply
from orders.catalogue.products import insert_products
from orders.models import Product
from tests.support.commands import run_command
from tests.support.waiting import wait_until

IMPORT_URL = "/admin/orders/product/import/"
INITIAL_CSV = "sku,name,price,stock,max_per_order\nA,Mug,5,8,2\n"
CHANGED_CSV = "sku,name,price,stock,max_per_order,Colour\nA,<b>Cup</b>,6,9,3,red\nB,Hat,7,1,,\nC,Pen,free,1,,\n"
SALE_CSV = """\
ID,SKU,Name,Published,Stock,Regular price,Sale price,Date sale price starts,Date sale price ends
1,A,Mug,0,3,50,10,2099-07-01 22:00:00,2099-07-01 23:00:00
"""


def post_file(client, text, **options):
    return client.post(IMPORT_URL, {"file": SimpleUploadedFile("catalogue.csv", text.encode()), **options})


def confirm_preview(client, preview):
    return client.post(IMPORT_URL, {"upload": preview.context["upload"].pk}, follow=True)


def test_dry_run_shows_changes_ignored_columns_and_skipped_rows(run_import):
    run_import(INITIAL_CSV)
    output = run_import(CHANGED_CSV, "--dry-run", "--set-stock")
    for expected_text in [
        *('name: "Mug" -> "<b>Cup</b>"', "price: 5.00 -> 6.00", "stock: 8 -> 9", "max per order: 2 -> 3"),
        *("Row 3, new: Hat", "Row 4 is skipped", "Colour"),
    ]:
        assert expected_text in output
    assert list(Product.objects.values_list("name", flat=True)) == ["Mug"]


def test_admin_preview_shows_the_same_as_escaped_text(run_import, admin_client):
    run_import(INITIAL_CSV)
    page = post_file(admin_client, CHANGED_CSV, set_stock="on").text
    for expected_text in ["&lt;b&gt;Cup", "price: 5.00 -&gt; 6.00", "stock: 8 -&gt; 9", "not a number", "Colour"]:
        assert expected_text in page
    assert "<b>Cup" not in page


def test_preview_counts_omitted_rows(run_import, admin_client):
    text = "name,price\n" + "".join(f"Mug {index},{5 if index < 57 else 0}\n" for index in range(260))
    assert "New rows that are not shown: 7." in run_import(text, "--dry-run")
    page = post_file(admin_client, text).text
    assert "and 7 more, not shown" in page
    assert "and 3 more, not shown" in page


def test_confirmation_is_refused_if_plan_differs_from_preview(run_import, admin_client):
    run_import(INITIAL_CSV)
    outdated_preview = post_file(admin_client, "sku,name,price\nA,Mug,6")
    run_import("sku,name,price\nA,Renamed mug,5")
    for _ in range(2):
        new_preview = confirm_preview(admin_client, outdated_preview)
        assert "changed since the preview" in new_preview.text
    assert Product.objects.values_list("name", "price").get() == ("Renamed mug", 5)
    confirm_preview(admin_client, new_preview)
    assert Product.objects.values_list("name", "price").get() == ("Mug", 6)


@pytest.mark.parametrize(("stock_in_file", "expected_stock"), [(20, 20), (8, 7)])
def test_confirmation_after_sale_sets_only_previewed_stock(
    shop, run_import, admin_client, stock_in_file, expected_stock
):
    run_import(INITIAL_CSV)
    preview = post_file(admin_client, f"sku,name,price,stock\nA,Mug,6,{stock_in_file}", set_stock="on")
    shop.sell(Product.objects.get().pk)
    confirm_preview(admin_client, preview)
    assert Product.objects.get().stock == expected_stock


@pytest.mark.parametrize("interface", ["command", "admin"])
def test_drafts_and_time_zone_options_are_applied(run_import, admin_client, interface):
    if interface == "command":
        run_import(SALE_CSV, "--drafts", "--time-zone=Europe/Berlin")
    else:
        confirm_preview(admin_client, post_file(admin_client, SALE_CSV, include_drafts="on", time_zone="Europe/Berlin"))
    product = Product.objects.get()
    assert product.is_draft
    assert product.sale_starts_at == datetime(2099, 7, 1, 20, tzinfo=UTC)


def test_unknown_time_zone_is_refused(run_import):
    with pytest.raises(CommandError, match=r"--time-zone.*Mars/Olympus"):
        run_import(INITIAL_CSV, "--time-zone=Mars/Olympus")


def test_export_round_trips_every_field(run_import):
    now = datetime.now(UTC).replace(microsecond=0)
    products = [
        Product(sku="00417", name="Salt &amp; pepper", price=Decimal(1800), stock=3, max_per_order=2),
        Product(sku="417", name="1.10", price=Decimal(5), tracks_stock=False),
        Product(sku="4006381333931", name="Draft", price=Decimal(5), is_draft=True, source_id="woocommerce/7"),
        Product(
            sku="12E3", name="Total", price=Decimal(50), sale_price=Decimal(10), sale_ends_at=now + timedelta(hours=1)
        ),
        Product(
            name="Future sale",
            price=Decimal(50),
            sale_price=Decimal(10),
            sale_starts_at=now + timedelta(days=1, microseconds=5),
        ),
        Product(
            name="Past sale",
            price=Decimal(50),
            sale_price=Decimal(10),
            sale_ends_at=now.replace(hour=0, minute=0, second=0),
        ),
    ]
    insert_products(products, reason="Opening stock", performed_by="tests")
    fields = [
        field.name for field in Product._meta.fields if field.name not in ("id", "source_id", "is_drafted_by_import")
    ]
    expected_values = list(Product.objects.order_by("pk").values(*fields))
    export = run_command("export_products")
    output = run_import(export, "--set-stock", "--time-zone=Asia/Tokyo")
    assert "0 new, 0 changed, 6 unchanged, 0 skipped" in output
    assert "gnored" not in output
    Product.objects.all().delete()
    run_import(export, "--drafts")
    assert list(Product.objects.order_by("pk").values(*fields)) == expected_values


def test_import_pauses_between_transactions_only_on_sqlite(run_import, monkeypatch):
    pauses = []
    monkeypatch.setattr(apply, "BATCH_SIZE", 2)
    monkeypatch.setattr(bulk, "time", type("Clock", (), {"sleep": lambda _: pauses.append(Product.objects.count())}))
    run_import("name,price\n" + "".join(f"Mug {index},5\n" for index in range(5)))
    assert pauses == ([2, 4] if connection.vendor == "sqlite" else [])


def test_progress_is_logged_when_stderr_is_not_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.01)
    with progress.show_progress("Reading the file") as update_progress:
        wait_until(lambda: "Reading the file" in capsys.readouterr().err)
        update_progress("Saving products", 1000, 2500)
        wait_until(lambda: "Saving products: 1,000 of 2,500" in capsys.readouterr().err)
