"""Products whose stock is not tracked. The `product_id` fixture checks the ledger after each test."""

import json

import pytest
from django.db import transaction

from argos_site.bus import topology
from notify.models import Alert
from orders.doctor import check_orders
from orders.lifecycle.records import lock_order
from orders.models import Order, Product, StockMovement
from orders.panels import render_drops, render_low_stock
from orders.stock.ledger import LockedStock
from orders.stock.reservations import release_stock, renew_reservation
from tests.support.draws import send_draw
from warehouse.models import CatalogueItem

MUG = {"productName": "Mug", "productPrice": 4.5}


@pytest.fixture
def untracked_id(shop, product_id):
    return shop.add_product(stock=0, name="E-book", tracksStock=False)


def put_product(shop, product_id, **fields):
    return shop.put(f"/orders/products/{product_id}", json=MUG | fields)


def set_tracking(shop, product_id, tracks_stock):
    """Set the stock to 5 if `tracks_stock` is true."""
    put_product(shop, product_id, tracksStock=tracks_stock, productStock=5 * tracks_stock).raise_for_status()


def test_api_and_event_show_zero_stock(shop, event_bus, untracked_id):
    product = shop.get(f"/orders/products/{untracked_id}").json()
    assert (product["productStock"], product["tracksStock"]) == (0, False)
    expected = {"productID": untracked_id, "productName": "E-book", "productPrice": 9.99, "productStock": 0}
    assert json.loads(event_bus.published[-1].body) == {"response": expected}


def test_warehouse_copy_follows_tracking(shop, untracked_id):
    assert CatalogueItem.objects.get(pk=untracked_id).stock is None
    set_tracking(shop, untracked_id, True)
    assert CatalogueItem.objects.get(pk=untracked_id).stock == 5


def test_stock_for_untracked_product_is_refused(shop, untracked_id):
    assert shop.post("/orders/products", json=MUG | {"productStock": 3, "tracksStock": False}).status_code == 400
    assert put_product(shop, untracked_id, productStock=3).status_code == 409
    assert put_product(shop, untracked_id, productStock=0).json()["tracksStock"] is False


def test_disabling_tracking_writes_off_stock(shop, product_id):
    assert put_product(shop, product_id, tracksStock=False, productStock=10).json()["productStock"] == 0
    assert list(StockMovement.objects.order_by("pk").values_list("change", flat=True)) == [10, -10]


def test_sale_takes_no_stock(shop, event_bus, untracked_id):
    assert shop.sell(untracked_id, 5000).status_code == 202
    assert shop.get_stock(untracked_id) == 0
    assert [sale.quantity for sale in event_bus.events(topology.SALES)] == [5000]
    assert not [finding for finding in check_orders() if "movements" in str(finding)]


def test_sale_is_idempotent(shop, event_bus, untracked_id):
    statuses = [shop.sell(untracked_id, count, headers={"Idempotency-Key": "a"}).status_code for count in (2, 2, 3)]
    assert statuses == [202, 202, 409]
    assert len(event_bus.events(topology.SALES)) == 1


def test_order_limit_applies(shop, untracked_id):
    put_product(shop, untracked_id, maxPerOrder=2)
    assert shop.sell(untracked_id, 3).json()["code"] == "over_order_limit"


@pytest.mark.parametrize(("fields", "expected_count"), [({"stock": 50}, 1), ({"stock": 0, "tracksStock": False}, 0)])
def test_stock_share_rule_ignores_untracked_products(shop, fields, expected_count):
    product_id = shop.add_product(**fields)
    for _ in range(4):
        shop.sell(product_id, 8, address="203.0.113.7").raise_for_status()
    assert Alert.objects.filter(type="Inventory Manipulation").count() == expected_count


def test_mixed_cart_takes_and_returns_only_tracked_stock(shop, product_id, untracked_id):
    order_id = shop.checkout(shop.create_cart({product_id: 2, untracked_id: 30})).json()["order_id"]
    assert (shop.get_stock(product_id), shop.get_stock(untracked_id)) == (8, 0)
    shop.close_shipment(order_id, "cancel").raise_for_status()
    assert (shop.get_stock(product_id), shop.get_stock(untracked_id)) == (10, 0)


@pytest.mark.parametrize(
    ("tracked_at_sale", "tracked_at_return", "expected_stock"), [(False, True, 5), (True, False, 0), (True, True, 7)]
)
def test_restock_returns_only_units_that_were_taken_from_stock(
    shop, untracked_id, tracked_at_sale, tracked_at_return, expected_stock
):
    set_tracking(shop, untracked_id, tracked_at_sale)
    order_id = shop.place_order(untracked_id, 2)
    set_tracking(shop, untracked_id, False)
    body = MUG | {"tracksStock": tracked_at_return, "productStock": 5 * tracked_at_return}
    path = f"/orders/products/{untracked_id}"
    shop.put(path, json=body, headers={"If-Match": shop.get(path).headers["ETag"]}).raise_for_status()
    shop.post(f"/orders/orders/{order_id}/refund", json={"restock": True}).raise_for_status()
    assert shop.get_stock(untracked_id) == expected_stock


@pytest.mark.parametrize(("tracks_stock", "expected_levels"), [(True, [3, 5]), (False, [0, 0])])
def test_renewed_reservation_follows_current_tracking(shop, untracked_id, tracks_stock, expected_levels):
    order_id = shop.place_order(untracked_id, 2)
    Order.objects.update(holds_stock=False)
    set_tracking(shop, untracked_id, tracks_stock)
    with transaction.atomic():
        assert renew_reservation(lock_order(order_id), LockedStock([untracked_id]))
    reserved_level = shop.get_stock(untracked_id)
    with transaction.atomic():
        release_stock([lock_order(order_id)], StockMovement.Kind.RELEASE, performed_by="tests")
    assert [reserved_level, shop.get_stock(untracked_id)] == expected_levels


def test_draw_requires_tracked_stock(shop, settings, product_id, untracked_id):
    settings.STRIPE_SECRET_KEY = "sk_test_unused"
    assert "a draw requires tracked stock" in send_draw(shop, [untracked_id]).json()["message"]
    send_draw(shop, [product_id]).raise_for_status()
    assert "requires tracked stock" in put_product(shop, product_id, tracksStock=False).json()["message"]


def test_first_come_drop_has_unlimited_units(shop, untracked_id):
    drop_id = send_draw(shop, [untracked_id], mode="first_come").json()["id"]
    shop.place_order(untracked_id)
    report = shop.get(f"/orders/drops/{drop_id}/report").json()
    assert (report["units_sold"], report["units_left"]) == (1, None)
    assert "unlimited" in render_drops(None)


def test_untracked_product_is_not_low_or_sold_out(admin_client, untracked_id):
    assert "E-book" not in render_low_stock(None)
    pages = {left: admin_client.get("/admin/orders/product/", {"left": left}) for left in ("low", "none", "untracked")}
    assert [left for left, page in pages.items() if "E-book" in page.text] == ["untracked"]


def test_admin_switches_tracking(admin_client, shop):
    form = {"name": "E-book", "price": "4.50"}
    admin_client.post("/admin/orders/product/add/", form | {"stock": 0, "is_untracked": "on"})
    product_id = Product.objects.get(tracks_stock=False).pk
    url = f"/admin/orders/product/{product_id}/change/"
    assert admin_client.get(url).context["adminform"].form["is_untracked"].value() is True
    shop.sell(product_id, 2)
    assert "0 (2 untracked)" in admin_client.get("/admin/orders/stockmovement/").text
    admin_client.post(url, form | {"add_stock": 4, "reason": "Recount"})
    assert Product.objects.values_list("tracks_stock", "stock").get() == (True, 4)
