"""Runs Stripe checkouts with lost responses, 429s, an outage, no webhooks and kill -9. `make chaos` runs 2,000."""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import checkout_driver
from tests.support.checkout_driver import INITIAL_STOCK, count_orders, retry_until_available
from tests.support.stripe_stand_in import CHALLENGED_CARD, DECLINED_CARD
from tests.support.waiting import map_concurrently, wait_until

CHECKOUT_COUNT = int(os.environ.get("TEST_STRIPE_CHECKOUTS", 100))
RATE_LIMIT = 100
SETTLEMENT_SECONDS = 120
FAULTS = {"per_second": RATE_LIMIT, "lose_every": 7, "delay": 0.1}
# The stand-in has one card number for each of these results, so more would reach the decline limit.
DECLINED_NUMBERS = {3, CHECKOUT_COUNT // 2, CHECKOUT_COUNT - 3}
CHALLENGE_RESULTS = {5: True, 6: False, CHECKOUT_COUNT // 2 + 1: True, CHECKOUT_COUNT - 5: False}
PAID_COUNT = CHECKOUT_COUNT - len(DECLINED_NUMBERS) - list(CHALLENGE_RESULTS.values()).count(False)

pytestmark = [pytest.mark.system, pytest.mark.timeout(300 + CHECKOUT_COUNT / 2)]


def test_charges_orders_stock_shipments_and_refunds_agree_under_faults(production, stripe_stand_in):
    argos, stripe = production, stripe_stand_in
    argos.environment |= stripe.settings | {
        "ARGOS_STRIPE_RATE_LIMIT": str(RATE_LIMIT),
        "ARGOS_STRIPE_ENDPOINT_RATE_LIMIT": str(RATE_LIMIT),
        "ARGOS_AUTHORIZER_SECONDS": "1",
    }
    shop = argos.start_server()
    product_id = shop.add_product(stock=INITIAL_STOCK, price=10)

    statuses = run_checkouts_under_faults(argos, stripe, product_id)
    finished_at = time.monotonic()
    wait_until(lambda: count_orders(shop, "authorising") == 0, timeout=SETTLEMENT_SECONDS)
    print(f"Responses: {dict(statuses)}. All were settled {time.monotonic() - finished_at:.0f} s after the last.")
    assert statuses[202] > 0
    assert statuses.keys() <= {200, 202, 402}
    assert stripe.get_ledger()["rate_limited"] > 0

    charges = stripe.get_ledger()["charges"]
    references = argos.evaluate("list(Payment.objects.filter(status='approved').values_list('reference', flat=True))")
    assert sorted(references) == sorted(charge["payment_intent"] for charge in charges)
    assert Counter(charge["amount"] for charge in charges) == {1000: PAID_COUNT}
    assert count_orders(shop, "placed") == PAID_COUNT
    assert count_orders(shop, "declined") == CHECKOUT_COUNT - PAID_COUNT
    assert shop.get_stock(product_id) == INITIAL_STOCK - PAID_COUNT
    expected_summary = {"orders": PAID_COUNT, "quantities": {str(product_id): PAID_COUNT}}
    wait_until(lambda: shop.get("/warehouse/summary").json() == expected_summary)
    assert argos.evaluate("Payment.objects.exclude(settled_by='Stripe').count()") == 0
    assert "Payment Outcome Unknown" not in {alert["type"] for alert in shop.list_items("/notify/alerts")}

    check_refunds(argos, stripe)


def run_checkouts_under_faults(argos, stripe, product_id):
    """Return the count of each response status."""
    completed_futures = []

    def wait_for_progress(fraction):
        wait_until(lambda: len(completed_futures) >= CHECKOUT_COUNT * fraction, timeout=SETTLEMENT_SECONDS)

    stripe.set_faults(**FAULTS | {"per_second": RATE_LIMIT // 5})
    with ThreadPoolExecutor(16) as pool:
        futures = [
            pool.submit(run_checkout, argos.shop, stripe, product_id, number) for number in range(CHECKOUT_COUNT)
        ]
        for future in futures:
            future.add_done_callback(completed_futures.append)
        wait_for_progress(0.2)
        stripe.set_faults(**FAULTS)
        wait_for_progress(0.4)
        argos.kill_server()
        argos.start_server()
        wait_for_progress(0.6)
        stripe.set_faults(down=True)
        time.sleep(2 + CHECKOUT_COUNT / 200)
        stripe.set_faults(**FAULTS)
    return Counter(future.result() for future in futures)


def run_checkout(shop, stripe, product_id, number):
    """Buy one unit, and return the response's status. 1 request in 7 is sent twice."""
    cart = checkout_driver.create_cart(shop, product_id, customer_id=number)
    card = DECLINED_CARD if number in DECLINED_NUMBERS else CHALLENGED_CARD if number in CHALLENGE_RESULTS else None
    payment_method = stripe.create_payment_method(card)
    for _ in range(1 + (number % 7 == 0)):
        response = retry_until_available(lambda: shop.checkout_with_stripe(cart, payment_method))
    if number in CHALLENGE_RESULTS:  # the buyer never tells the shop, so only polling can find the result
        client_secret = wait_until(
            lambda: retry_until_available(lambda: shop.get(cart)).json()["order"].get("client_secret"),
            timeout=SETTLEMENT_SECONDS,
        )
        stripe.complete_challenge(client_secret, success=CHALLENGE_RESULTS[number])
    return response.status_code


def check_refunds(argos, stripe):
    """Refund 1 order in 10, half of them partly, while responses are still being lost."""
    orders = argos.shop.list_items("/orders/orders", status="placed")[: CHECKOUT_COUNT // 10]
    amounts = {order["order_id"]: 4 if index % 2 else 10 for index, order in enumerate(orders)}

    def refund_order(order_id):
        argos.shop.post(f"/orders/orders/{order_id}/refund", json={"amount": amounts[order_id]}).raise_for_status()

    map_concurrently(refund_order, amounts, threads=4)
    wait_until(lambda: argos.evaluate("Refund.objects.filter(status='made').count()") == len(amounts), timeout=120)
    refunds = stripe.get_ledger()["refunds"]
    assert sorted(refund["amount"] for refund in refunds) == sorted(100 * amount for amount in amounts.values())
    assert len({refund["charge"] for refund in refunds}) == len(amounts)
    argos.get_output("reconcile")  # raises if it finds a difference
