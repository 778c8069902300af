"""How refunds change the EU sales totals. Each order has 2 units, for 9.00."""

from datetime import UTC, datetime

import pytest

from orders.lifecycle.refunds import mark_refunds_made
from orders.models import EuSale, Payment, Refund
from tests.support.commands import run_command


@pytest.fixture
def order_id(shop, product_id):
    return shop.place_order(product_id, quantity=2)


def make_refund(shop, order_id, **body):
    shop.post(f"/orders/orders/{order_id}/refund", json=body).raise_for_status()
    mark_refunds_made(order_id=order_id, performed_by="tests")


def export_rows(*arguments):
    return run_command("export_eu_sales", *arguments).split()[1:]


def test_partial_refunds_are_deducted(shop, admin_client, product_id, order_id):
    shop.place_order(product_id, quantity=2)
    make_refund(shop, order_id, amount=1.10)
    make_refund(shop, order_id, amount=2.20)
    assert export_rows() == ['"DE","USD",2,14.70,3.30']
    page = admin_client.get("/admin/orders/eusale/").text
    assert "<td>14.70</td>" in page
    assert page.count(">3.30<") == 2  # in the totals, and in the order's row


def test_full_refund_after_shipping_is_deducted(shop, order_id):
    shop.close_shipment(order_id, "ship")
    make_refund(shop, order_id)
    assert export_rows() == ['"DE","USD",1,0.00,9.00']


def test_refund_of_cancelled_order_is_not_deducted_twice(shop, product_id, order_id):
    make_refund(shop, shop.place_order(product_id))
    assert export_rows() == ['"DE","USD",1,9.00,0.00']


def test_refund_of_order_without_country_is_deducted(shop, product_id):
    make_refund(shop, shop.place_order(product_id, quantity=2, shipping_address=None), amount=1)
    assert export_rows() == ['"unknown","USD",1,8.00,1.00']


def test_refund_is_deducted_in_the_period_of_its_sale(shop, order_id):
    EuSale.objects.update(sold_at=datetime(2020, 3, 31, tzinfo=UTC))
    make_refund(shop, order_id, amount=1)
    assert export_rows("--until=2020-03-31") == ['"DE","USD",1,8.00,1.00']
    assert export_rows("--since=2020-04-01") == []


def test_refunds_that_are_not_made_are_not_deducted(order_id):
    for status in set(Refund.Status) - {Refund.Status.MADE}:
        Refund.objects.create(order_id=order_id, payment=Payment.objects.get(), amount=1, status=status)
    assert export_rows() == ['"DE","USD",1,9.00,0.00']


def test_refund_of_late_duplicate_payment_is_not_deducted(order_id):
    payment = Payment.objects.create(order_id=order_id, amount=9, status=Payment.Status.APPROVED_LATE)
    Refund.objects.create(order_id=order_id, payment=payment, amount=9, status=Refund.Status.MADE)
    assert export_rows() == ['"DE","USD",1,9.00,0.00']


def test_refund_is_not_deducted_from_foreign_order_with_same_id(shop, order_id):
    EuSale.objects.create(order_id=order_id, cart_id=1, is_local=False, sold_at=datetime.now(UTC))
    make_refund(shop, order_id, amount=1)
    assert export_rows() == ['"unknown","",1,0.00,0.00', '"DE","USD",1,8.00,1.00']
