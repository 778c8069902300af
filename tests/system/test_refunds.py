import pytest

from tests.support.payments import get_refunded_amounts, place_stripe_order
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


def is_refund_creation(request):
    return (request["method"], request["path"]) == ("POST", "/v1/refunds")


def test_refund_survives_sigkill_during_the_request_to_stripe(production, stripe_stand_in):
    settings = stripe_stand_in.settings
    shop = production.start_server(**settings)
    product_id = shop.add_product(stock=10, price=9)
    order_path = f"/orders/orders/{place_stripe_order(shop, stripe_stand_in, {product_id: 1})}"
    stripe_stand_in.set_faults(delay=0.5)
    shop.post(f"{order_path}/refund", json={"amount": 4}).raise_for_status()
    wait_until(lambda: any(map(is_refund_creation, stripe_stand_in.get_ledger()["requests"])))
    production.kill_server()
    wait_until(lambda: get_refunded_amounts(stripe_stand_in))
    stripe_stand_in.set_faults()
    stripe_stand_in.post("/_expire_keys").raise_for_status()
    production.start_server(**settings)
    shop.post(f"{order_path}/refund", json={"restock": True}).raise_for_status()
    wait_until(lambda: shop.get(order_path).json()["refund"] == "made")
    wait_until(lambda: shop.get_stock(product_id) == 10)
    assert get_refunded_amounts(stripe_stand_in) == [400, 500]
    assert "agree" in production.get_output("reconcile", **settings)
