import json
import re

import pytest
from django.db import OperationalError

from argos_site.bus import topology
from argos_site.caches.api_keys import create_api_key
from orders.stock import sales
from tests.support.waiting import map_concurrently


def test_sale_takes_stock_and_publishes_the_documented_event(shop, event_bus):
    product_id = shop.add_product(stock=10)
    response = shop.sell(product_id, 3, address="203.0.113.7")
    assert response.status_code == 202
    assert response.content == b""
    assert shop.get_stock(product_id) == 7
    message = event_bus.published[-1]
    body = json.loads(message.body)
    assert message.exchange == "shop.exchange"
    assert message.routing_key == "shop.event.sold"
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?", body.pop("timeStamp"))
    assert body == {"productID": product_id, "quantity": 3, "ipAddress": "203.0.113.7"}


@pytest.mark.parametrize(
    ("quantity", "status"),
    [(-1, 400), (0, 400), (1.5, 400), ("1", 400), (True, 400), (2**70, 400), (11, 409)],
)
def test_invalid_quantity_changes_nothing(shop, event_bus, quantity, status):
    product_id = shop.add_product(stock=10)
    assert shop.sell(product_id, quantity).status_code == status
    assert shop.get_stock(product_id) == 10
    assert event_bus.events(topology.SALES) == []


@pytest.mark.parametrize(("product_id", "status"), [(2**63 - 1, 404), (2**63, 400), ("x", 400), ("9" * 5000, 400)])
def test_invalid_id_is_refused(shop, product_id, status):
    assert shop.sell(product_id).status_code == status


def test_selling_needs_a_key_unless_open_sell_is_set(shop, settings):
    path = f"/orders/products/{shop.add_product()}/sell"
    assert shop.send_anonymous("POST", path, json={"quantity": 1}).status_code == 401
    settings.ARGOS_OPEN_SELL = True
    assert shop.send_anonymous("POST", path, json={"quantity": 1}).status_code == 202


def test_repeated_idempotency_key_sells_once(shop, event_bus):
    product_id, headers = shop.add_product(stock=1), {"Idempotency-Key": "a"}
    assert set(map_concurrently(lambda _: shop.sell(product_id, headers=headers).status_code, range(20))) == {202}
    assert shop.get_stock(product_id) == 0
    assert len(event_bus.events(topology.SALES)) == 1
    assert shop.sell(product_id, 2, headers=headers).json()["code"] == "conflict"


def test_idempotency_keys_are_scoped_to_their_api_key(shop):
    product_id = shop.add_product(stock=5)
    for _ in range(2):
        _, secret = create_api_key(name="storefront", scope="sell")
        shop.sell(product_id, headers={"Idempotency-Key": "1", "Authorization": f"Bearer {secret}"})
    assert shop.get_stock(product_id) == 3


@pytest.mark.parametrize(("key", "expected_stock"), [("1", 3), ("a-long-random-key-0123", 4)])
def test_anonymous_idempotency_key_under_16_characters_is_scoped_to_client_address(shop, settings, key, expected_stock):
    settings.ARGOS_OPEN_SELL, product_id = True, shop.add_product(stock=5)
    for _ in range(2):
        shop.send_anonymous(
            "POST", f"/orders/products/{product_id}/sell", None, {"Idempotency-Key": key}, json={"quantity": 1}
        )
    assert shop.get_stock(product_id) == expected_stock


def test_sale_whose_event_cannot_be_stored_is_rolled_back(shop, monkeypatch):
    def raise_database_error(messages):
        raise OperationalError("disk full")

    product_id = shop.add_product(stock=10)
    monkeypatch.setattr(sales, "emit_messages", raise_database_error)
    assert shop.sell(product_id).status_code == 503
    assert shop.get_stock(product_id) == 10
