import itertools
import time
from collections import Counter
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from argos_site.bus.order_events import ShippingAddress
from argos_site.core.addresses import parse_address
from argos_site.core.errors import InvalidFieldsError
from argos_site.runtime import counters
from orders.checkout import card_admission
from orders.checkout.buyers import Buyer
from orders.checkout.reservation import CheckoutRequest, reserve_orders
from orders.checkout.stripe_state import CardLookup, admit_payments
from orders.drops import purchases
from orders.drops.drops import save_drop
from orders.drops.identity import Identity
from orders.drops.refusals import get_refusal_counts
from orders.lifecycle.erasure import erase_buyer
from orders.models import Drop, DropPurchase, Payment
from orders.payments import sandbox
from orders.payments.cards import Card, PaymentMethod
from tests.support.shop import SHIPPING_ADDRESS, generate_card
from tests.support.waiting import map_concurrently

HOUR = timedelta(hours=1)
OVER_LIMIT = "over_buyer_limit"

_sequence = itertools.count(1)


@pytest.fixture
def product_ids(shop, product_id):
    return [product_id, *(shop.add_product() for _ in range(3))]


def post_drop(shop, product_ids, **fields):
    body = {"name": "Shoe", "product_ids": product_ids, "limit_per_buyer": 1, "mode": "first_come"}
    return shop.post("/orders/drops", json=body | {"opens_at": timezone.now().isoformat()} | fields)


def create_drop(shop, product_ids, **fields):
    return post_drop(shop, product_ids, **fields).raise_for_status().json()["id"]


def generate_contact(**fields):
    number = next(_sequence)
    address = SHIPPING_ADDRESS | {"line2": f"Flat {number}"}
    return {"email": f"buyer{number}@example.com", "shipping_address": address} | fields


def get_code(response):
    return "ok" if response.is_success else response.json()["code"]


def buy_product(shop, product_id, card=None, **fields):
    return get_code(shop.checkout(shop.create_cart({product_id: 1}), card, **generate_contact(**fields)))


def build_request(shop, product_id, card):
    contact, cart_id = generate_contact(), int(shop.create_cart({product_id: 1}).rpartition("/")[2])
    buyer = Buyer(contact["email"], ShippingAddress(**contact["shipping_address"]), "DE")
    return CheckoutRequest(cart_id, card, buyer, parse_address("203.0.113.7"))


def commit_batch(function, items):
    """Return each item's error code, or "ok"."""
    with transaction.atomic():
        return [getattr(getattr(outcome, "refusal", outcome), "code", "ok") for outcome in function(items)]


def test_products_are_sold_only_while_the_drop_is_open(shop, product_id):
    earlier_cart = shop.create_cart({product_id: 1})
    drop_id = create_drop(shop, [product_id], opens_at=(timezone.now() + HOUR).isoformat())
    for state, times in [("scheduled", {}), ("closed", {"opens_at": timezone.now(), "closes_at": timezone.now()})]:
        Drop.objects.update(name=state, **times)
        assert shop.send_anonymous("GET", f"/orders/drops/{drop_id}").json()["state"] == state
        assert get_code(shop.add_item(shop.create_cart({}), product_id)) == "not_on_sale"
        assert get_code(shop.checkout(earlier_cart, **generate_contact())) == "not_on_sale"
    Drop.objects.update(closes_at=None)
    assert get_code(shop.sell(product_id)) == "not_on_sale"
    assert get_code(shop.checkout(earlier_cart)) == "invalid"
    assert get_code(shop.checkout(earlier_cart, **generate_contact())) == "ok"
    counters.flush_counters()
    assert get_refusal_counts(drop_id) == {"not_on_sale": 5, "invalid": 1}


def test_any_shared_identity_is_the_same_buyer(shop, product_ids, authorizer):
    create_drop(shop, product_ids)
    card, address = generate_card(), SHIPPING_ADDRESS | {"name": "Other", "line1": "1, EXAMPLE ST."}
    assert buy_product(shop, product_ids[0], card, email="ab@gmail.com", shipping_address=SHIPPING_ADDRESS) == "ok"
    assert buy_product(shop, product_ids[1], card, email="other@example.com") == OVER_LIMIT
    assert buy_product(shop, product_ids[1], email="A.b+2@googlemail.com") == OVER_LIMIT
    assert buy_product(shop, product_ids[1], shipping_address=address) == OVER_LIMIT
    assert get_code(shop.checkout(shop.create_cart(dict.fromkeys(product_ids, 1)), **generate_contact())) == OVER_LIMIT
    assert len(authorizer.approvals) == 1
    assert buy_product(shop, product_ids[1], email="other@example.com") == "ok"


def test_matches_are_transitive(shop, product_id):
    create_drop(shop, [product_id], limit_per_buyer=2)
    card = generate_card()
    assert buy_product(shop, product_id, card) == "ok"
    assert buy_product(shop, product_id, card, email="second@example.com") == "ok"
    assert buy_product(shop, product_id, email="second@example.com") == OVER_LIMIT


def test_declined_attempt_does_not_count_and_unknown_payment_does(shop, product_id):
    create_drop(shop, [product_id])
    assert buy_product(shop, product_id, generate_card(sandbox.DECLINED_CARD), email="a@example.com") == "declined"
    assert (
        buy_product(shop, product_id, generate_card(sandbox.DROPPED_CARD), email="a@example.com") == "payment_pending"
    )
    assert buy_product(shop, product_id, email="a@example.com") == OVER_LIMIT


def test_cancellation_frees_the_limit_and_erasure_removes_the_hashes(shop, product_id, event_bus):
    create_drop(shop, [product_id])
    order_id = shop.place_order(product_id)
    shop.close_shipment(order_id, "cancel").raise_for_status()
    assert buy_product(shop, product_id, email="buyer@example.com") == "ok"
    erase_buyer(email="buyer@example.com", performed_by="test")
    assert DropPurchase.objects.values_list(*Identity._fields).get(order_id=order_id) == Identity()


def test_keyed_drop_requires_a_keyed_cart_and_counts_its_customer(shop, product_id):
    anonymous_cart = shop.create_cart({product_id: 1})
    create_drop(shop, [product_id], keyed_carts_only=True)
    assert get_code(shop.add_item(anonymous_cart, product_id)) == "keyed_cart_required"
    assert get_code(shop.checkout(anonymous_cart, **generate_contact())) == "keyed_cart_required"
    for customer_id, expected in [(7, "ok"), (7, OVER_LIMIT), (8, "ok")]:
        cart_id = shop.post("/shopping-cart", json={"customer_id": customer_id}).json()["shopping_cart_id"]
        shop.add_item(f"/shopping-carts/{cart_id}", product_id).raise_for_status()
        assert get_code(shop.checkout(f"/shopping-carts/{cart_id}", **generate_contact())) == expected


def test_stripe_card_is_checked_before_the_charge(shop, product_id, stripe_stand_in):
    create_drop(shop, [product_id])
    for number, expected in [("4242424242424242", "ok"), ("4242424242424242", OVER_LIMIT), (None, "ok")]:
        cart, payment_method = shop.create_cart({product_id: 1}), stripe_stand_in.create_payment_method(number)
        contact = generate_contact(email="second@example.com") if Payment.objects.exists() else generate_contact()
        assert get_code(shop.checkout_with_stripe(cart, payment_method, **contact)) == expected
    assert len(stripe_stand_in.get_ledger()["charges"]) == 2
    assert shop.get_stock(product_id) == 8


@pytest.mark.parametrize("is_one_batch", [True, False])
@pytest.mark.parametrize("provider", ["authorizer", "stripe"])
def test_concurrent_checkouts_of_one_buyer_get_one_unit(shop, product_ids, monkeypatch, provider, is_one_batch):
    """Each checkout has its own product and connection, so only the drop's lock serialises them."""
    monkeypatch.setattr(card_admission, "acquire_transaction_lock", lambda name: None)
    create_drop(shop, product_ids)
    card = Card(generate_card()) if provider == "authorizer" else PaymentMethod("pm_1")
    function, items = reserve_orders, [build_request(shop, product_id, card) for product_id in product_ids]
    if provider == "stripe":
        commit_batch(reserve_orders, items)
        card = PaymentMethod("pm_1", "fingerprint", "4242")
        function, items = admit_payments, [CardLookup(payment, card) for payment in Payment.objects.all()]
    load_purchases = purchases.load_counted_purchases

    def load_purchases_slowly(condition):
        rows = load_purchases(condition)
        time.sleep(0.05)
        return rows

    monkeypatch.setattr(purchases, "load_counted_purchases", load_purchases_slowly)
    batches = [items] if is_one_batch else [[item] for item in items]
    outcomes = map_concurrently(lambda batch: commit_batch(function, batch), batches, threads=len(batches))
    assert Counter(itertools.chain(*outcomes)) == {"ok": 1, OVER_LIMIT: 3}


def test_drop_queries_are_per_batch_and_only_for_drop_products(shop, product_ids):
    create_drop(shop, product_ids[:1])
    query_counts = []
    for product_id, size in [(product_ids[1], 2), (product_ids[0], 1), (product_ids[0], 5)]:
        requests = [build_request(shop, product_id, Card(generate_card())) for _ in range(size)]
        with CaptureQueriesContext(connection) as queries:
            assert commit_batch(reserve_orders, requests) == ["ok"] * size
        query_counts.append(sum("orders_drop" in query["sql"] for query in queries))
    assert query_counts == [0, 3, 3]


def test_draft_is_hidden_from_the_public(shop, product_id):
    cart, path = shop.create_cart({product_id: 1}), f"/orders/products/{product_id}"
    shop.put(path, json={"productName": "Secret", "productPrice": 1, "isDraft": True}).raise_for_status()
    drop_id = create_drop(shop, [product_id])
    assert shop.send_anonymous("GET", "/orders/products").json() == {"items": [], "count": 0}
    assert shop.send_anonymous("GET", f"/orders/drops/{drop_id}").json()["product_ids"] == []
    assert shop.send_anonymous("GET", cart).json()["items"][0]["name"] is None
    assert get_code(shop.send_anonymous("GET", path)) == "not_found"
    assert get_code(shop.add_item(cart, product_id)) == "not_found"
    assert get_code(shop.checkout(cart)) == "not_found"
    assert get_code(shop.sell(product_id)) == "not_found"
    assert shop.get(path).json()["isDraft"] is True


def test_invalid_drop_is_refused_with_its_cause(shop, product_ids):
    create_drop(shop, product_ids[1:])
    for fields, expected in [
        ({"product_ids": [10**9]}, "there is no product"),
        ({"product_ids": product_ids}, "which is open"),
        ({"mode": "draw"}, "closes_at: a draw requires it"),
        ({"closes_at": "2020-01-01T00:00:00Z"}, "closes_at: it must be after opens_at"),
        ({"limit_per_buyer": 0}, "limit_per_buyer"),
    ]:
        assert expected in post_drop(shop, **{"product_ids": product_ids[:1]} | fields).json()["message"]
    assert shop.send_anonymous("POST", "/orders/drops", json={}).status_code == 401


def test_editing_an_open_drop_releases_products_and_keeps_its_rules(shop, product_ids):
    drop = Drop.objects.get(pk=create_drop(shop, product_ids))
    fields = {name: getattr(drop, name) for name in ("name", "opens_at", "limit_per_buyer", "mode")}
    save_drop(drop_id=drop.pk, product_ids=product_ids[1:], performed_by="test", **fields)
    assert get_code(shop.sell(product_ids[0])) == "ok"
    with pytest.raises(InvalidFieldsError, match="keyed_carts_only: it cannot change while the drop is open"):
        save_drop(drop_id=drop.pk, product_ids=product_ids, keyed_carts_only=True, performed_by="test", **fields)
