import os
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from orders.payments import sandbox
from tests.support import checkout_driver
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system
CHECKOUT_COUNT = int(os.environ.get("TEST_CHECKOUTS", 300))


def test_orders_stock_and_charges_match_after_declines_duplicates_and_sigkill(argos, authorizer):
    argos.environment |= {"ARGOS_AUTHORIZER_URL": authorizer.url, "ARGOS_AUTHORIZER_SECONDS": "3"}
    shop = argos.start_server()
    product_id = shop.add_product(stock=checkout_driver.INITIAL_STOCK)
    with ThreadPoolExecutor(32) as pool:
        results = pool.map(lambda number: checkout_driver.run_checkout(shop, product_id, number), range(CHECKOUT_COUNT))
        wait_until(lambda: len(authorizer.requests) > CHECKOUT_COUNT / 2, timeout=120)
        argos.kill_server()
        argos.start_server()
        list(results)
    paid_count, unknown_count = checkout_driver.reconcile_orders(shop, authorizer, product_id)
    print(f"{paid_count} paid, {unknown_count} settled manually")
    assert unknown_count >= CHECKOUT_COUNT // 50
    assert CHECKOUT_COUNT - unknown_count <= paid_count <= CHECKOUT_COUNT


def test_sigterm_completes_payment_after_client_disconnects(embedded, authorizer):
    shop = embedded.start_server(ARGOS_AUTHORIZER_URL=authorizer.url)
    cart = shop.create_cart({shop.add_product(): 1})
    with pytest.raises(httpx.ReadTimeout):
        shop.post(f"{cart}/checkout", json={"credit_card_number": sandbox.SLOW_CARD}, timeout=0.5)
    wait_until(lambda: authorizer.requests)
    embedded.stop()
    assert embedded.evaluate("Order.objects.get().status") == "placed"
