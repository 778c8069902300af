import json
from decimal import Decimal

import pytest

from argos_site.bus import topology
from argos_site.models import AuditEntry
from orders.catalogue import products
from orders.models import Product, StockMovement
from warehouse.models import CatalogueItem

LAPTOP = {"productName": "Laptop", "productPrice": 999.99, "productStock": 50}


def get_product_event_types(event_bus):
    return [
        message.routing_key.rpartition(".")[2] for message in event_bus.published if "product" in message.routing_key
    ]


def test_product_is_created_read_updated_and_deleted(shop, event_bus):
    created = shop.post("/orders/products", json=LAPTOP).json()
    path = f"/orders/products/{created['productID']}"
    assert (
        shop.send_anonymous("GET", path).json()
        == created
        == {"productID": created["productID"], "sku": Product.objects.get().sku, **LAPTOP}
    )
    assert json.loads(event_bus.published[-1].body) == {"response": {"productID": created["productID"], **LAPTOP}}
    assert shop.put(path, json={"productName": "Notebook", "productPrice": 5}).json()["productStock"] == 50
    assert CatalogueItem.objects.get().name == "Notebook"
    assert shop.delete(path).status_code == 204
    assert shop.get(path).status_code == 404
    assert get_product_event_types(event_bus) == ["created", "updated", "deleted"]


def test_product_list_is_paginated(shop):
    ids = [shop.add_product() for _ in range(5)]
    page = shop.get("/orders/products?limit=2&offset=3").json()
    assert [item["productID"] for item in page["items"]] == ids[3:]
    assert page["count"] == 5
    assert shop.get(f"/orders/products?offset={2**64}").status_code == 400


@pytest.mark.parametrize("price", ["0.10", "19.99", "9999999999.99", "1E+3"])
def test_prices_are_exact(shop, event_bus, price):
    body = f'{{"productName": "Mug", "productPrice": {price}, "productStock": 1}}'
    product_id = shop.post("/orders/products", content=body).json()["productID"]
    assert shop.get(f"/orders/products/{product_id}").json(parse_float=Decimal)["productPrice"] == Decimal(price)
    assert event_bus.events(topology.PRODUCTS)[0].product.price == Decimal(price)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("productName", name) for name in ['""', '"  "', '"a\\u0000b"', f'"{"x" * 256}"', "7", "null"]),
        *(("productPrice", price) for price in ["0", "-1", "1.999", "1e10", "1e999999", "1e-999999", '"NaN"', "true"]),
        *(("productStock", stock) for stock in ["-1", "1.5", str(2**31), '"3"', "null"]),
    ],
)
def test_invalid_field_is_named_in_error_and_nothing_is_stored(shop, field, value):
    body = json.dumps({**LAPTOP, field: "?"}).replace('"?"', value)
    response = shop.post("/orders/products", content=body)
    assert response.status_code == 400
    assert field in response.json()["message"]
    assert not Product.objects.exists()


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"null", b"\xff", b"[" * 100_000, b'{"productName": "\\ud800"}'])
def test_malformed_body_returns_400(shop, body):
    assert shop.post("/orders/products", content=body).status_code == 400


def test_oversized_body_returns_413(shop):
    assert shop.post("/orders/products", content=b" " * (2**20 + 1)).json()["status"] == 413


def test_if_match_stops_a_put_from_restoring_sold_stock(shop):
    path = f"/orders/products/{(product_id := shop.add_product(stock=50))}"
    etag = shop.get(path).headers["ETag"]
    shop.sell(product_id)
    assert shop.put(path, json=LAPTOP, headers={"If-Match": etag}).status_code == 409
    assert shop.get_stock(product_id) == 49
    assert shop.put(path, json=LAPTOP, headers={"If-Match": shop.get(path).headers["ETag"]}).status_code == 200
    assert shop.get_stock(product_id) == 50


@pytest.mark.parametrize("headers", [{}, {"If-Match": "*"}])
@pytest.mark.parametrize("sold_before_read", [0, 3])
def test_get_rename_put_does_not_restore_sold_stock(shop, headers, sold_before_read):
    path = f"/orders/products/{(product_id := shop.add_product(stock=10))}"
    for _ in range(sold_before_read):
        shop.sell(product_id)
    body = {**LAPTOP, "productStock": shop.get_stock(product_id)}
    shop.sell(product_id)
    response = shop.put(path, json=body, headers=headers)
    assert response.status_code == 409
    assert "If-Match" in response.json()["message"]
    assert shop.get_stock(product_id) == 9 - sold_before_read


def test_put_does_not_restore_stock_sold_by_checkout(shop, authorizer):
    product_id = shop.add_product(stock=50)
    shop.checkout(shop.create_cart({product_id: 2})).raise_for_status()
    assert shop.put(f"/orders/products/{product_id}", json=LAPTOP).status_code == 409


@pytest.mark.parametrize("stock", [0, 9, 11, 500])
def test_put_without_if_match_sets_stock_that_is_not_a_stale_increase(shop, stock):
    shop.sell(product_id := shop.add_product(stock=10))
    response = shop.put(f"/orders/products/{product_id}", json={**LAPTOP, "productStock": stock})
    assert response.json()["productStock"] == stock


def test_put_without_if_match_restores_earlier_stock_if_nothing_was_sold(shop):
    path = f"/orders/products/{shop.add_product(stock=50)}"
    shop.put(path, json={**LAPTOP, "productStock": 0}).raise_for_status()
    assert shop.put(path, json=LAPTOP).json()["productStock"] == 50


def test_admin_edits_emit_product_events(admin_client, event_bus):
    admin_client.post("/admin/orders/product/add/", {"name": "Mug", "price": "4.50", "stock": 3})
    page = f"/admin/orders/product/{Product.objects.get().pk}"
    admin_client.post(f"{page}/change/", {"name": "Cup", "price": "4.50", "add_stock": 2, "reason": "Delivery"})
    assert CatalogueItem.objects.get().name == "Cup"
    assert Product.objects.get().stock == 5
    admin_client.post(f"{page}/delete/", {"post": "yes"})
    assert get_product_event_types(event_bus) == ["created", "updated", "deleted"]


def test_stale_admin_form_does_not_restore_sold_stock(admin_client, shop):
    page = f"/admin/orders/product/{(product_id := shop.add_product(stock=2))}/change/"
    admin_client.get(page)
    shop.sell(product_id)
    assert admin_client.post(page, {"name": "Mug", "price": "9.99", "stock": 2}).status_code == 302
    assert shop.get_stock(product_id) == 1


def test_admin_rejects_negative_stock(admin_client, shop):
    product_id = shop.add_product(stock=2)
    form = {"name": "Cup", "price": "1", "add_stock": -3, "reason": "Recount"}
    page = admin_client.post(f"/admin/orders/product/{product_id}/change/", form, follow=True)
    assert "cannot change by -3" in page.text
    assert Product.objects.values_list("name", "stock").get() == ("Mug", 2)


def test_admin_deletes_in_batches(admin_client, shop, event_bus, monkeypatch):
    monkeypatch.setattr(products, "BATCH_SIZE", 2)
    *selected_ids, kept_id = [shop.add_product(stock=3) for _ in range(6)]
    form = {"action": "delete_selected", "_selected_action": selected_ids, "confirmed": 1}
    assert "Deleted 5 products." in admin_client.post("/admin/orders/product/", form, follow=True).text
    assert Product.objects.get().pk == kept_id
    assert get_product_event_types(event_bus).count("deleted") == 5
    assert StockMovement.objects.filter(change=-3).count() == 5
    assert sorted(int(entry.record_id) for entry in AuditEntry.objects.filter(action="Deleted")) == selected_ids
