import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from django.apps import apps
from django.db import OperationalError, transaction

from argos_site.bus import topology
from argos_site.bus.order_events import OrderUpdated
from argos_site.core.errors import ConflictError
from argos_site.server.subprocess_runner import find_free_port
from notify.models import Alert
from orders.checkout import settlement
from orders.checkout.card_admission import MAX_DECLINES
from orders.checkout.conditions import report_unknown_payments
from orders.lifecycle import transitions
from orders.lifecycle.records import lock_order
from orders.models import Order, OrderEvent, Payment, Refund
from orders.payments import sandbox
from orders.payments.cards import Card
from sentinel.models import Ban
from tests.support.shop import generate_card
from tests.support.waiting import wait_until


@contextmanager
def start_slow_checkout(shop, authorizer, cart):
    """Run the block while the checkout waits for the authoriser."""
    with ThreadPoolExecutor() as pool:
        future = pool.submit(shop.checkout, cart, sandbox.SLOW_CARD)
        wait_until(lambda: authorizer.requests)
        yield future


def set_price(shop, product_id, price):
    shop.put(f"/orders/products/{product_id}", json={"productName": "Mug", "productPrice": price}).raise_for_status()


def test_checkout_charges_once_and_publishes_documented_events(shop, authorizer, event_bus, product_id):
    cart = shop.create_cart({product_id: 2})
    response = shop.checkout(cart, "4000 0000 0000 4242", country="de").json()
    order = Order.objects.get()

    assert response == {"order_id": order.pk, "total": 9, "currency": "USD"}
    assert shop.checkout(cart).json() == response
    assert [request[:3] for request in authorizer.requests] == [("4000-0000-0000-4242", "9.00", "USD")]
    placed = next(message for message in event_bus.published if message.routing_key == "order.eu.placed")
    items = [{"productId": product_id, "quantity": 2}]
    assert json.loads(placed.body) == {"orderId": order.pk, "shoppingCartId": order.cart_id, "items": items}
    assert not any(cart.rpartition("/")[2].encode() in message.body for message in event_bus.published)
    assert [sale.quantity for sale in event_bus.events(topology.SALES)] == [2]
    assert shop.get("/warehouse/summary").json() == {"orders": 1, "quantities": {str(product_id): 2}}
    assert shop.get_stock(product_id) == 8
    assert shop.add_item(cart, product_id).status_code == 409


def test_each_step_publishes_the_whole_order(shop, event_bus, product_id):
    cart = shop.create_cart({product_id: 2})
    shop.checkout(cart, sandbox.DECLINED_CARD)
    shop.checkout(cart)
    shop.post(f"/warehouse/shipments/{shop.list_items('/warehouse/shipments')[0]['id']}/cancel")

    events = [OrderUpdated.decode(item.body) for item in event_bus.published if item.exchange == OrderUpdated.exchange]
    steps = ["declined", "placed", "cancelled", "refund_due"]
    assert [event.step for event in events] == steps
    assert list(OrderEvent.objects.order_by("pk").values_list("step", flat=True)) == steps
    order = events[-1].order
    assert [(line.name, line.price, line.quantity) for line in order.lines] == [("Mug", 4.5, 2)]
    assert [payment.status for payment in order.payments] == ["declined", "approved"]
    assert [refund.amount for refund in order.refunds] == [9]


def test_unknown_step_in_a_message_does_not_change_the_status(shop, event_bus, product_id):
    shop.checkout(shop.create_cart({product_id: 1}))
    placed = next(message for message in event_bus.published if message.routing_key == "order.world.placed")
    event_bus.publish([type(placed)(placed.exchange, "order.world.refunded", placed.body, "1", placed.headers)])
    assert Order.objects.get().status == "placed"


def test_transition_outside_the_table_is_refused(shop, product_id):
    shop.checkout(shop.create_cart({product_id: 1}), sandbox.DECLINED_CARD)
    with pytest.raises(ConflictError, match="is declined, so it cannot become shipped"), transaction.atomic():
        transitions.transition_orders([lock_order(Order.objects.get().pk)], Order.Status.SHIPPED, performed_by="test")


@pytest.mark.parametrize(("card", "status"), [(sandbox.DECLINED_CARD, 402), (sandbox.INVALID_CARD, 400)])
def test_buyer_can_edit_the_cart_and_pay_after_two_declines(shop, product_id, card, status):
    cart = shop.create_cart({product_id: 10})
    assert [shop.checkout(cart, card).status_code for _ in range(2)] == [status] * 2
    assert shop.get_stock(product_id) == 10

    shop.put(f"{cart}/items/{product_id}", json={"quantity": 2})
    assert shop.checkout(cart).json()["total"] == 9
    assert shop.get_stock(product_id) == 8
    assert list(Order.objects.get().payments.values_list("amount", flat=True)) == [45, 45, 9]


def test_declines_are_capped_per_cart_and_per_card(shop, authorizer, product_id):
    cart = shop.create_cart({product_id: 1})
    one_cart = [shop.checkout(cart, generate_card(sandbox.DECLINED_CARD)) for _ in range(6)]
    one_card = [shop.checkout(shop.create_cart({product_id: 1}), sandbox.DECLINED_CARD) for _ in range(6)]
    assert [response.status_code for response in one_cart] == [402] * 5 + [429]
    assert [response.status_code for response in one_card] == [402] * 5 + [429]
    assert len(authorizer.requests) == 10


def test_pending_payments_count_toward_the_cap_after_a_decline(shop, authorizer, product_id):
    cart = shop.create_cart({product_id: 1})
    for _ in range(MAX_DECLINES - 1):
        shop.checkout(shop.create_cart({product_id: 1}), sandbox.DECLINED_CARD)
    Payment.objects.update(card_fingerprint=Card(sandbox.SLOW_CARD).fingerprint)
    authorizer.requests.clear()
    with start_slow_checkout(shop, authorizer, shop.create_cart({product_id: 1})):
        assert shop.checkout(cart, sandbox.SLOW_CARD).status_code == 429


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"card": "1" * 12}, 200),
        ({"card": "1" * 19}, 200),
        ({"card": "1" * 11}, 400),
        ({"card": "1" * 20}, 400),
        ({"card": "\N{ARABIC-INDIC DIGIT FOUR}" * 16}, 400),
        ({"card": 4000000000004242}, 400),
        ({"country": "XX"}, 400),
        ({"country": None}, 200),
        ({"expected_total": -1}, 400),
    ],
)
def test_fields_are_validated_before_any_charge(shop, authorizer, product_id, fields, status):
    assert shop.checkout(shop.create_cart({product_id: 1}), **fields).status_code == status
    assert len(authorizer.requests) == (status == 200)


def test_all_lines_are_reserved_or_none(shop, authorizer, product_id):
    response = shop.checkout(shop.create_cart({product_id: 1, shop.add_product(stock=1): 2}))
    assert response.json()["code"] == "out_of_stock"
    assert shop.get_stock(product_id) == 10
    assert authorizer.requests == []
    assert shop.checkout(shop.create_cart({})).status_code == 400


def test_total_above_the_one_shown_is_refused_until_confirmed(shop, authorizer, product_id):
    cart = shop.create_cart({product_id: 1})
    set_price(shop, product_id, 45)
    shop.add_item(cart, product_id)
    shop.head(cart)

    for fields in ({}, {}, {"expected_total": 89.99}):  # a blind retry confirms nothing
        error = shop.checkout(cart, **fields).json()
        assert error["code"] == "price_changed"
        assert error["total"] == 90
    assert shop.get_stock(product_id) == 10
    assert authorizer.requests == []
    assert shop.checkout(cart, expected_total=90).json()["total"] == 90


def test_reading_the_cart_sets_the_prices_shown(shop, product_id):
    cart = shop.create_cart({product_id: 1})
    set_price(shop, product_id, 2)
    shop.get(cart)
    set_price(shop, product_id, 3)
    assert shop.checkout(cart).json()["code"] == "price_changed"
    assert shop.get(cart).json()["total"] == 3
    assert shop.checkout(cart).json()["total"] == 3


def test_lower_price_is_charged(shop, authorizer, product_id):
    cart = shop.create_cart({product_id: 1})
    set_price(shop, product_id, 2)
    assert shop.checkout(cart).json()["total"] == 2
    assert authorizer.requests[0].amount == "2.00"


def test_slow_authoriser_delays_no_other_call_and_the_charged_price_is_kept(shop, authorizer, product_id):
    cart = shop.create_cart({product_id: 1})
    with start_slow_checkout(shop, authorizer, cart) as future:
        assert shop.sell(product_id).status_code == 202
        set_price(shop, product_id, 99)
        assert not future.done()
    assert shop.get(cart).json()["total"] == 4.5


def test_checkout_over_the_limit_is_refused_and_reserves_nothing(shop, authorizer, product_id, settings):
    settings.ARGOS_MAX_CHECKOUTS = 1
    cart = shop.create_cart({product_id: 1})
    with start_slow_checkout(shop, authorizer, shop.create_cart({product_id: 1})):
        response = shop.checkout(cart)
        assert response.json()["code"] == "unavailable"
        assert response.headers["Retry-After"] == "1"
        assert shop.get_stock(product_id) == 9
    assert shop.checkout(cart).status_code == 200


@pytest.mark.parametrize("card", [sandbox.DROPPED_CARD, sandbox.FAILING_CARD, sandbox.SLOW_CARD])
def test_unknown_outcome_is_never_charged_again(shop, authorizer, product_id, settings, card):
    settings.ARGOS_AUTHORIZER_SECONDS = 1
    cart = shop.create_cart({product_id: 1})
    assert [shop.checkout(cart, attempt).json()["code"] for attempt in (card, card, None)] == ["payment_pending"] * 3
    assert len(authorizer.requests) == 1
    assert shop.get_stock(product_id) == 9
    assert shop.get(cart).json()["order"]["status"] == "unknown"
    report_unknown_payments()
    assert authorizer.requests[0].key in Alert.objects.get().detail


def test_authoriser_that_trickles_its_response_times_out(shop, product_id, settings):
    def trickle_response(listener):
        with listener.accept()[0] as connection, suppress(OSError):
            for byte in b"HTTP/1.1 200 OK\r\nX-Padding: " + b"x" * 10 + b"\r\nContent-Length: 0\r\n\r\n":
                connection.sendall(bytes([byte]))
                time.sleep(0.1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        settings.ARGOS_AUTHORIZER_URL = f"http://127.0.0.1:{listener.getsockname()[1]}"
        settings.ARGOS_AUTHORIZER_SECONDS = 1
        threading.Thread(target=trickle_response, args=[listener], daemon=True).start()
        assert shop.checkout(shop.create_cart({product_id: 1})).json()["code"] == "payment_pending"


def test_approval_is_recorded_when_the_database_recovers(shop, authorizer, product_id, monkeypatch):
    def raise_database_error(messages):
        raise OperationalError("disk full")

    cart = shop.create_cart({product_id: 1})
    with monkeypatch.context() as patch:
        patch.setattr(transitions, "emit_messages", raise_database_error)
        assert shop.checkout(cart).json()["code"] == "payment_pending"
    wait_until(lambda: shop.checkout(cart).status_code == 200)
    assert len(authorizer.requests) == 1


@pytest.mark.parametrize(("action", "charge_count"), [("settle_as_paid", 1), ("settle_as_not_charged", 2)])
def test_operator_settles_an_unknown_outcome(shop, authorizer, admin_client, product_id, action, charge_count):
    cart = shop.create_cart({product_id: 1})
    shop.checkout(cart, sandbox.DROPPED_CARD)
    (order,) = shop.list_items("/orders/orders", status="unknown")
    assert action in admin_client.get(f"/admin/orders/order/{order['order_id']}/change/").text
    admin_client.post("/admin/orders/order/", {"action": action, "_selected_action": order["order_id"], "confirmed": 1})

    assert shop.checkout(cart).status_code == 200
    assert len(authorizer.requests) == charge_count
    assert shop.get_stock(product_id) == 9
    assert shop.get("/warehouse/summary").json()["orders"] == 1
    assert shop.post(f"/orders/orders/{order['order_id']}/settle", json={"was_charged": True}).status_code == 409


def test_approval_after_being_settled_as_not_charged_is_due_a_refund(shop, product_id):
    shop.checkout(shop.create_cart({product_id: 1}), sandbox.DROPPED_CARD)
    payment = Payment.objects.get()
    shop.post(f"/orders/orders/{payment.order_id}/settle", json={"was_charged": False})
    for _ in range(2):
        with transaction.atomic():
            settlement.record_payment_results(
                [settlement.PaymentResult(payment.order_id, payment.key, Payment.Status.APPROVED)]
            )
    assert Refund.objects.get().amount == 4.5
    assert shop.get_stock(product_id) == 10


@pytest.mark.parametrize(("is_sold_out", "status", "refund"), [(True, 409, "due"), (False, 200, "none")])
def test_approval_after_the_reservation_expired(shop, authorizer, product_id, settings, is_sold_out, status, refund):
    settings.ARGOS_HOLD_SECONDS = 0
    cart = shop.create_cart({product_id: 10})
    with start_slow_checkout(shop, authorizer, cart) as future:
        settlement.expire_payments()
        assert shop.get_stock(product_id) == 10
        if is_sold_out:
            shop.sell(product_id, 10)
    assert future.result().status_code == status
    assert shop.get(cart).json()["order"]["refund"] == refund
    assert shop.get_stock(product_id) == 0


def test_late_approvals_in_one_batch_take_only_the_remaining_stock(shop, product_id, settings):
    settings.ARGOS_HOLD_SECONDS = 0
    for _ in range(2):
        shop.checkout(shop.create_cart({product_id: 6}), sandbox.DROPPED_CARD)
        settlement.expire_payments()
    results = [
        settlement.PaymentResult(item.order_id, item.key, Payment.Status.APPROVED) for item in Payment.objects.all()
    ]
    with transaction.atomic():
        orders = settlement.record_payment_results(results)
    assert [order.status for order in orders] == ["placed", "cancelled"]
    assert Refund.objects.get().order == orders[1]
    assert shop.get_stock(product_id) == 4


def test_unreachable_authoriser_gives_503_and_the_buyer_can_retry(shop, authorizer, product_id, settings):
    cart = shop.create_cart({product_id: 1})
    settings.ARGOS_AUTHORIZER_URL = f"http://127.0.0.1:{find_free_port()}"
    assert shop.checkout(cart).status_code == 503
    assert shop.get_stock(product_id) == 10
    settings.ARGOS_AUTHORIZER_URL = authorizer.url
    assert shop.checkout(cart).status_code == 200


def test_checkout_without_an_authoriser_is_refused(shop, caplog):
    assert shop.checkout(shop.create_cart({shop.add_product(): 1})).status_code == 503
    assert "ARGOS_AUTHORIZER_URL" in caplog.text


def test_cart_with_60_lines_causes_no_ban(shop, product_id):
    cart = shop.create_cart({shop.add_product(): 1 for _ in range(60)})
    assert shop.checkout(cart, address="203.0.113.7").status_code == 200
    assert not Ban.objects.exists()


def test_card_number_is_not_stored_logged_published_or_echoed(shop, event_bus, product_id, caplog):
    caplog.set_level("DEBUG")
    samples = sandbox.APPROVED_CARD, sandbox.DECLINED_CARD, sandbox.DROPPED_CARD
    cards = [f"4987-6543-2109-{card[-4:]}" for card in samples]
    cards += [cards[0] + "x", cards[0] * 9]
    responses = [shop.checkout(shop.create_cart({product_id: 1}), card).text for card in cards]
    rows = [list(model.objects.values()) for model in apps.get_models() if model._meta.managed]
    all_text = f"{responses}{rows}{caplog.text}{[(item.body, item.headers) for item in event_bus.published]}"
    assert "4242" in all_text
    assert "498765432109" not in all_text.replace("-", "")


def test_approvals_of_one_batch_reach_the_sentinel_in_one_message(shop, event_bus, product_id):
    for address in ("203.0.113.1", "203.0.113.2"):
        shop.checkout(shop.create_cart({product_id: 1}), sandbox.DROPPED_CARD, address=address)
    results = [
        settlement.PaymentResult(item.order_id, item.key, Payment.Status.APPROVED) for item in Payment.objects.all()
    ]
    with transaction.atomic():
        settlement.record_payment_results(results)
    approval = event_bus.events(topology.BUYER_ACTIVITY)[-1]
    assert [activity.ip_address for activity in (approval, *approval.more)] == ["203.0.113.1", "203.0.113.2"]
