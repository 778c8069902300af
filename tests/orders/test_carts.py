from datetime import timedelta

import pytest
from django.utils import timezone

from argos_site.db.bulk import insert_rows
from orders.checkout import cart_limits, carts
from orders.checkout.cart_limits import prune_abandoned_carts
from orders.models import Cart, CartLine


def test_cart_is_filled_changed_and_totalled_without_holding_stock(shop):
    first_id, second_id, third_id = (shop.add_product(price=price) for price in (0.10, 19.99, 1))
    cart = shop.create_cart({first_id: 1, second_id: 1, third_id: 1})
    shop.add_item(cart, first_id, 2)
    assert shop.put(f"{cart}/items/{second_id}", json={"quantity": 2}).status_code == 204
    assert shop.delete(f"{cart}/items/{third_id}").status_code == 204
    view = shop.send_anonymous("GET", cart).json()
    assert [(line["product_id"], line["quantity"], line["total"]) for line in view["items"]] == [
        (first_id, 3, 0.3),
        (second_id, 2, 39.98),
    ]
    assert view["total"] == 40.28
    assert view["order"] is None
    assert shop.get_stock(first_id) == 10


def test_cart_id_cannot_be_guessed(shop):
    ids = [int(shop.create_cart({}).rpartition("/")[2]) for _ in range(20)]
    assert all(2**30 < cart_id < 2**53 for cart_id in ids)
    assert shop.get(f"/shopping-carts/{Cart.objects.first().pk}").status_code == 404


def test_edit_past_a_limit_is_refused(shop, monkeypatch):
    monkeypatch.setattr(carts, "MAX_LINES", 2)
    plain, limited, third = shop.add_product(), shop.add_product(maxPerOrder=2), shop.add_product()
    cart = shop.create_cart({plain: 2**31 - 1, limited: 2})
    assert shop.add_item(cart, plain).status_code == 400
    assert shop.add_item(cart, limited).json()["code"] == "over_order_limit"
    assert "2 different products" in shop.add_item(cart, third).json()["message"]
    assert shop.add_item(cart, 10**9).status_code == 404
    assert shop.sell(limited, 3).json()["code"] == "over_order_limit"


def test_deleted_product_shows_in_the_cart_and_stops_the_checkout(shop, authorizer):
    cart = shop.create_cart({(product_id := shop.add_product()): 1})
    shop.delete(f"/orders/products/{product_id}")
    assert shop.get(cart).json()["items"][0]["price"] is None
    assert shop.checkout(cart).status_code == 404
    assert authorizer.requests == []


def test_only_abandoned_carts_are_pruned(shop, authorizer):
    product_id = shop.add_product()
    abandoned, paid = shop.create_cart({product_id: 1}), shop.create_cart({product_id: 1})
    shop.checkout(paid)
    Cart.objects.update(updated_at=timezone.now() - timedelta(days=8))
    fresh = shop.create_cart({product_id: 1})
    prune_abandoned_carts()
    assert [shop.get(cart).status_code for cart in (abandoned, paid, fresh)] == [404, 200, 200]


@pytest.mark.parametrize(("limit_name", "limit"), [("MAX_OPEN_CARTS", 2), ("MAX_OPEN_CART_LINES", 5)])
def test_least_recently_changed_carts_are_evicted_above_a_total_limit(shop, authorizer, monkeypatch, limit_name, limit):
    monkeypatch.setattr(cart_limits, limit_name, limit)
    quantities = {shop.add_product(): 1, shop.add_product(): 1}
    paid, edited, oldest, _ = cart_paths = [shop.create_cart(quantities) for _ in range(4)]
    shop.checkout(paid)
    shop.add_item(edited, min(quantities))
    prune_abandoned_carts()
    assert {cart for cart in cart_paths if shop.get(cart).status_code == 404} == {oldest}


def test_carts_of_20000_buyers_are_within_the_total_limits(db):
    carts._insert_carts([(1, False)] * 20_000)
    rows = [(cart_pk, product_id) for cart_pk in Cart.objects.values_list("pk", flat=True) for product_id in range(3)]
    insert_rows(CartLine, ["cart_id", "product_id"], rows, shared={"quantity": 1, "shown_price": 1})
    prune_abandoned_carts()
    assert Cart.objects.count() == 20_000
