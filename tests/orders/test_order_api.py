import csv
import json
from io import StringIO

from argos_site.caches.api_keys import create_api_key
from orders.models import Order, Product
from tests.support.commands import run_command
from tests.support.shop import BUYER_EMAIL, SHIPPING_ADDRESS


def test_api_and_export_return_the_same_whole_order(shop, product_id):
    order_id = shop.place_order(product_id, quantity=2)
    order, sku = shop.get(f"/orders/orders/{order_id}").json(), Product.objects.get().sku
    assert order["email"] == BUYER_EMAIL
    assert order["shipping_address"]["city"] == "Köln"
    assert order["lines"] == [{"product_id": product_id, "sku": sku, "name": "Mug", "price": 4.5, "quantity": 2}]
    assert shop.get(f"/orders/products/{product_id}").json()["sku"] == sku
    assert shop.list_items("/orders/orders") == [order]
    assert json.loads(run_command("export_orders", "--format=jsonl")) == order
    assert shop.get(f"/orders/orders/{order_id + 1}").status_code == 404


def test_each_filter_selects_only_matching_orders(shop, product_id):
    old_id = shop.place_order(product_id, email="Other@example.com", shipping_address=None, country="FR")
    new_id = shop.place_order(other_product_id := shop.add_product())
    Order.objects.filter(pk=old_id).update(created_at="2020-01-01T00:00Z", customer_id=7)
    Order.objects.get(pk=old_id).payments.update(reference="pi_1")
    shop.close_shipment(new_id)
    for name, value, expected_id in [
        ("since", "2020-01-01T00:00:01Z", new_id),
        ("until", "2021-01-01", old_id),
        ("email", "other@EXAMPLE.com", old_id),
        ("country", "fr", old_id),
        ("customer_id", 7, old_id),
        ("product_id", other_product_id, new_id),
        ("payment_reference", "pi_1", old_id),
        ("status", "shipped", new_id),
    ]:
        assert [item["order_id"] for item in shop.list_items("/orders/orders", **{name: value})] == [expected_id], name


def test_csv_export_has_buyer_and_line_and_escapes_formulas(shop, admin_client, product_id):
    order_id = shop.place_order(product_id, shipping_address=SHIPPING_ADDRESS | {"name": "=1+1"})
    output = run_command("export_orders")
    [row] = csv.DictReader(StringIO(output))
    assert (row["email"], row["shipping_name"], row["line_price"]) == (BUYER_EMAIL, "'=1+1", "4.50")
    response = admin_client.post("/admin/orders/order/", {"action": "export", "_selected_action": order_id})
    assert response.getvalue().decode() == output


def test_each_scope_permits_only_its_calls(shop):
    calls = [
        ("GET", "/orders/orders"),
        ("GET", "/warehouse/shipments"),
        ("POST", "/warehouse/shipments/1/ship"),
        ("POST", "/orders/orders/1/settle"),
        ("POST", "/orders/orders/1/refunds/1/mark-made"),
        ("POST", "/orders/buyers/erase"),
    ]
    for scope, expected_statuses in [
        ("read", [200, 200, 403, 403, 403, 403]),
        ("warehouse", [403, 200, 404, 403, 403, 403]),
        ("sell", [403, 403, 403, 403, 403, 403]),
    ]:
        headers = {"Authorization": f"Bearer {create_api_key(name=scope, scope=scope)[1]}"}
        assert [shop.request(*call, headers=headers).status_code for call in calls] == expected_statuses, scope


def test_eu_ledger_counts_orders_without_country_as_unknown(shop, admin_client, product_id):
    shop.place_order(product_id)
    order_ids = [shop.place_order(product_id, shipping_address=None) for _ in range(4)]
    shop.close_shipment(order_ids[0], "cancel")
    assert run_command("export_eu_sales").split()[1:] == ['"DE","USD",1,4.50,0.00', '"unknown","USD",3,13.50,0.00']
    assert run_command("export_eu_sales", "--until=2020-01-01").split()[1:] == []
    assert "13.50" in admin_client.get("/admin/orders/eusale/").text
    assert "13.50" not in admin_client.get("/admin/orders/eusale/?sold_at_to=2020-01-01").text
