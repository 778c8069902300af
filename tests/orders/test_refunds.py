"""The refund rules, on payments of the plain authoriser."""

import time
from collections import Counter
from decimal import Decimal

import pytest
from django.db import connection

from argos_site.bus import topology
from argos_site.bus.outbox import emit_messages
from argos_site.caches.api_keys import create_api_key
from argos_site.core.errors import ArgosError
from orders.lifecycle import refunds
from orders.lifecycle.peer_messages import build_cancellation_request
from orders.lifecycle.records import load_records
from orders.models import Order, OrderEvent, Refund
from tests.support.payments import post_refund, run_order_action
from tests.support.waiting import map_concurrently
from warehouse.models import ProductTotal, Shipment


@pytest.fixture
def order_id(shop, product_id):
    """Return an unshipped order of 2 units, for 9.00. It leaves 8 in stock."""
    return shop.checkout(shop.create_cart({product_id: 2})).json()["order_id"]


def get_amounts():
    return [refund.amount for refund in Refund.objects.all()]


@pytest.mark.parametrize(("restock", "expected_stock"), [(True, 10), (False, 8)])
def test_whole_refund_cancels_unshipped_order(shop, product_id, order_id, restock, expected_stock):
    assert post_refund(shop, order_id, restock=restock).json()["refund"] == "due"
    assert Order.objects.get().status == "cancelled"
    assert shop.close_shipment(order_id, "ship").status_code == 409
    assert shop.get_stock(product_id) == expected_stock
    assert get_amounts() == [9]
    assert post_refund(shop, order_id).json()["code"] == "over_refundable_amount"


def test_cancellation_refunds_the_remainder(shop, product_id, order_id):
    post_refund(shop, order_id, amount=2.5)
    assert Shipment.objects.get().status == "waiting"
    shop.close_shipment(order_id, "cancel")
    assert get_amounts() == [2.5, 6.5]
    assert shop.get_stock(product_id) == 10


def test_shipped_order_is_restocked_once(shop, product_id, order_id):
    shop.close_shipment(order_id, "ship")
    post_refund(shop, order_id, amount=1)
    assert shop.get_stock(product_id) == 8
    post_refund(shop, order_id, amount=1, restock=True)
    post_refund(shop, order_id, restock=True)
    assert get_amounts() == [1, 1, 7]
    assert shop.get_stock(product_id) == 10


def test_invalid_requests_refund_nothing(shop, order_id):
    for amount in [0, -1, 0.001, "many", "NaN", True]:
        assert post_refund(shop, order_id, amount=amount).status_code == 400, amount
    assert post_refund(shop, order_id, key="k" * 256).status_code == 400
    assert post_refund(shop, order_id, amount=9.01).status_code == 409
    assert post_refund(shop, order_id, amount=1, restock=True).status_code == 409
    assert post_refund(shop, order_id + 1).status_code == 404
    shop.headers["Authorization"] = f"Bearer {create_api_key(name='erp', scope='read')[1]}"
    assert post_refund(shop, order_id).status_code == 403
    assert get_amounts() == []


def test_repeated_idempotency_key_refunds_once(shop, order_id):
    assert [post_refund(shop, order_id, "a", amount=2).status_code for _ in range(2)] == [200, 200]
    assert post_refund(shop, order_id, "a", amount=3).status_code == 409
    assert post_refund(shop, order_id, "a", amount=2, restock=True).status_code == 409
    assert [post_refund(shop, order_id, "b").status_code for _ in range(2)] == [200, 200]
    assert get_amounts() == [2, 7]


def test_units_that_ship_during_the_refund_are_not_restocked(shop, product_id, order_id):
    shop.close_shipment(order_id, "ship")
    Order.objects.update(status="placed")  # as if the warehouse's event were still queued
    post_refund(shop, order_id, restock=True)
    assert shop.get_stock(product_id) == 8
    assert [alert["type"] for alert in shop.list_items("/notify/alerts")] == ["Refunded Order Not Cancelled"]


def test_order_in_another_warehouse_is_not_restocked(shop, product_id, order_id, settings):
    settings.ARGOS_SKIP_QUEUES = [topology.FULFILMENT.name]
    post_refund(shop, order_id, restock=True)
    assert shop.get_stock(product_id) == 8
    assert [alert["type"] for alert in shop.list_items("/notify/alerts")] == ["Refunded Order Not Cancelled"]


def test_cancellation_request_can_overtake_the_placed_order(order_id):
    Shipment.objects.all().delete()
    ProductTotal.objects.all().delete()
    emit_messages([build_cancellation_request(load_records(Order.objects.all())[order_id], performed_by="test")])
    assert Shipment.objects.get().status == "cancelled"
    assert ProductTotal.objects.get().to_pick == 0


@pytest.mark.parametrize(("key", "expected_outcomes"), [("", {"ok": 2, "over_refundable_amount": 4}), ("a", {"ok": 6})])
def test_concurrent_refunds(shop, product_id, order_id, monkeypatch, key, expected_outcomes):
    shop.close_shipment(order_id, "ship")
    lock_order = refunds.lock_order

    def lock_order_slowly(order_id):
        record = lock_order(order_id)
        time.sleep(0.02)
        return record

    def request_refund(_):
        try:
            refunds.refund_order(
                order_id=order_id, amount=Decimal(4), restock=True, idempotency_key=key, performed_by="test"
            )
        except ArgosError as error:
            return error.code
        finally:
            connection.close()
        return "ok"

    monkeypatch.setattr(refunds, "lock_order", lock_order_slowly)
    assert Counter(map_concurrently(request_refund, range(6), threads=6)) == expected_outcomes
    assert get_amounts() == ([4] if key else [4, 4])
    assert shop.get_stock(product_id) == 10


def test_admin_form_refunds_once_and_rejects_a_stale_page(admin_client, order_id):
    path = f"/admin/orders/order/{order_id}/refund/"
    assert path in admin_client.get(f"/admin/orders/order/{order_id}/change/").text
    first, second = (admin_client.get(path).context["form"].initial | {"amount": 2} for _ in range(2))
    for _ in range(2):
        assert "A refund of 2 USD was recorded" in admin_client.post(path, first, follow=True).text
    page = admin_client.post(path, second, follow=True).text
    assert "changed from 9.00 to 7.00" in page
    assert "7.00 of 9.00 USD is left to refund" in page
    assert get_amounts() == [2]


def test_admin_marks_refund_as_made_and_restocks_once(shop, admin_client, product_id, order_id):
    post_refund(shop, order_id)
    for name in ["mark_refunded", "restock"] * 2:
        run_order_action(admin_client, name, order_id)
    assert Refund.objects.get().status == "made"
    assert OrderEvent.objects.get(step="refunded").performed_by == "admin"
    assert shop.get_stock(product_id) == 10


def test_api_marks_only_the_named_refund_as_made(shop, order_id):
    post_refund(shop, order_id, amount=2)
    first_refund = post_refund(shop, order_id, amount=3).json()["refunds"][0]
    path = f"/orders/orders/{order_id}/refunds/{first_refund['id']}/mark-made"
    assert [refund["status"] for refund in shop.post(path).json()["refunds"]] == ["made", "due"]
    assert shop.post(path).status_code == 409
    assert list(Refund.objects.order_by("pk").values_list("status", flat=True)) == ["made", "due"]


def test_api_does_not_mark_a_refund_of_another_order(shop, product_id, order_id):
    other_order_id = shop.checkout(shop.create_cart({product_id: 1})).json()["order_id"]
    post_refund(shop, other_order_id)
    refund_id = post_refund(shop, order_id).json()["refunds"][0]["id"]
    assert shop.post(f"/orders/orders/{other_order_id}/refunds/{refund_id}/mark-made").status_code == 404
    assert not Refund.objects.filter(status="made").exists()
