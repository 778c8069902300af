"""Runs checkouts with retries, then checks that orders, stock, charges and shipments are consistent."""

import time
from collections import Counter

import httpx

from orders.payments import sandbox
from tests.support.shop import generate_card
from tests.support.waiting import wait_until

INITIAL_STOCK = 10**6


def retry_until_available(send_request, timeout=90):
    """Repeat an idempotent request until the status is neither 503 nor 504."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if (response := send_request()).status_code not in (503, 504):
                return response
        except httpx.TransportError:
            pass
        assert time.monotonic() < deadline, f"The server was still unavailable after timeout={timeout} s"
        time.sleep(0.1)


def create_cart(shop, product_id, *, customer_id):
    cart_response = retry_until_available(
        lambda: shop.send_anonymous("POST", "/shopping-cart", json={"customer_id": customer_id})
    )
    cart = f"/shopping-carts/{cart_response.json()['shopping_cart_id']}"
    retry_until_available(
        lambda: shop.send_anonymous("PUT", f"{cart}/items/{product_id}", json={"quantity": 1})
    ).raise_for_status()
    return cart


def run_checkout(shop, product_id, number):
    """Buy one unit: 1 in 10 is declined first, 1 in 7 is sent twice, and 1 in 50 gets no authorizer response."""
    cart = create_cart(shop, product_id, customer_id=number)
    if number % 10 == 0:
        retry_until_available(lambda: shop.checkout(cart, generate_card(sandbox.DECLINED_CARD)))
    card = generate_card(sandbox.DROPPED_CARD if number % 50 == 1 else sandbox.APPROVED_CARD)
    bodies = [retry_until_available(lambda: shop.checkout(cart, card)).json() for _ in range(1 + (number % 7 == 0))]
    assert {body.get("code") for body in bodies} <= {None, "payment_pending"}, bodies
    assert len({body.get("order_id") for body in bodies}) == 1


def count_orders(shop, status):
    return shop.get("/orders/orders", params={"status": status, "limit": 1}).json()["count"]


def reconcile_orders(shop, authorizer, product_id):
    """Settle unknown payments from the authorizer's records, check the totals, and return (paid, unknown) counts."""
    wait_until(lambda: count_orders(shop, "authorising") == 0, timeout=90)
    charges = Counter(approval.key for approval in authorizer.approvals)
    assert set(charges.values()) == {1}, "The authorizer approved one payment key more than once"
    unknown_orders = shop.list_items("/orders/orders", status="unknown")
    for order in unknown_orders:
        settlement = {"was_charged": order["payment_key"] in charges}
        shop.post(f"/orders/orders/{order['order_id']}/settle", json=settlement).raise_for_status()
    paid_count = len(charges)
    assert count_orders(shop, "placed") == paid_count
    assert shop.get_stock(product_id) == INITIAL_STOCK - paid_count
    wait_until(
        lambda: shop.get_backlog() == 0 and shop.get("/warehouse/summary").json()["orders"] >= paid_count, timeout=120
    )
    assert shop.get("/warehouse/summary").json() == {"orders": paid_count, "quantities": {str(product_id): paid_count}}
    return paid_count, len(unknown_orders)
