"""Runs sales and checkouts while injecting a fault into each server in turn. `make chaos` runs more of them."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import pytest

from argos_site.runtime import counters
from orders.payments import sandbox
from tests.support import checkout_driver
from tests.support.argos_process import ArgosProcess
from tests.support.dedicated_servers import DedicatedPostgres, DedicatedRabbit
from tests.support.servers import open_plain_channel
from tests.support.shop import generate_card
from tests.support.waiting import wait_until

PURCHASE_COUNT = int(os.environ.get("TEST_CHAOS_PURCHASES", 1000))
PURGED_PURCHASE_COUNT = 20
pytestmark = [pytest.mark.system, pytest.mark.timeout(300 + PURCHASE_COUNT / 20)]

UNHANDLED_SALE_COUNT = """len(
    {__import__('argos_site.bus.messages', fromlist=['*'])
     .build_deduplication_key('argos.sales.queue', id.encode())
     for id in StockMovement.objects.filter(kind='sale').values_list('reference', flat=True)}
    - set(map(bytes, HandledMessage.objects.values_list('key', flat=True))))"""


def test_no_event_is_lost_or_applied_twice_under_faults(tmp_path, authorizer, webhook):
    with DedicatedPostgres() as postgres, DedicatedRabbit() as rabbit:
        servers = {"DATABASE_URL": postgres.url, "ARGOS_BROKER_URL": rabbit.url, "ARGOS_AUTHORIZER_URL": authorizer.url}
        with ArgosProcess(tmp_path, ARGOS_AUTHORIZER_SECONDS="5", ARGOS_NOTIFY_URLS=webhook.url, **servers) as argos:
            try:
                run_purchases_under_faults(argos, postgres, rabbit, authorizer, webhook)
                check_live_bindings(argos, rabbit)
            except BaseException:
                print(argos.log[-10_000:])
                raise


def run_purchases_under_faults(argos, postgres, rabbit, authorizer, webhook):
    shop = argos.start_server()
    argos.start("run_consumers")
    sale_product_id, order_product_id = (
        shop.add_product(stock=checkout_driver.INITIAL_STOCK),
        shop.add_product(stock=checkout_driver.INITIAL_STOCK),
    )

    def run_purchase(number, may_retry):
        if number % 5 == 0:
            return checkout_driver.run_checkout(shop, order_product_id, number // 5)
        sell = lambda: shop.sell(sale_product_id, headers={"Idempotency-Key": str(number)})  # noqa: E731
        assert (checkout_driver.retry_until_available(sell) if may_retry else sell()).status_code == 202
        return None

    # (name, inject_fault, clear_fault, may_retry). clear_fault runs after all of the round's purchases complete.
    faults = [
        ("broker restart", rabbit.stop, rabbit.start, False),
        ("connections closed", lambda: rabbit.run_rabbitmqctl("close_all_connections", "chaos"), None, False),
        (
            "disk alarm",
            lambda: rabbit.run_rabbitmqctl("set_disk_free_limit", "1000000GB"),
            lambda: rabbit.run_rabbitmqctl("set_disk_free_limit", "50MB"),
            False,
        ),
        ("PostgreSQL restart", lambda: (postgres.stop(), time.sleep(2), postgres.start()), None, True),
        ("kill -9", lambda: (argos.kill_server(), argos.start_server()), None, True),
    ]
    with ThreadPoolExecutor(16) as pool:
        for first_number, (name, inject_fault, clear_fault, may_retry) in zip(
            range(0, PURCHASE_COUNT, PURCHASE_COUNT // 5), faults, strict=True
        ):
            start_time, numbers = time.monotonic(), range(first_number, first_number + PURCHASE_COUNT // 5)
            # Half of the purchases are submitted before the fault, and half after it.
            early_purchases = [pool.submit(run_purchase, number, may_retry) for number in numbers[: len(numbers) // 2]]
            wait(early_purchases[: len(early_purchases) // 3])
            inject_fault()
            late_purchases = [pool.submit(run_purchase, number, may_retry) for number in numbers[len(numbers) // 2 :]]
            for future in early_purchases + late_purchases:
                future.result()
            if clear_fault:
                clear_fault()
            wait_until(lambda: shop.get_backlog() == 0, timeout=120)
            print(f"{name}: {len(numbers)} purchases completed and drained in {time.monotonic() - start_time:.0f} s")

    # The resend takes 40 s, so it overlaps the next two faults.
    with purge_queues_on_exit(argos, rabbit):
        for number in range(PURCHASE_COUNT, PURCHASE_COUNT + PURGED_PURCHASE_COUNT):
            run_purchase(number, may_retry=False)
    check_frozen_database(shop, postgres, webhook, sale_product_id)
    check_payment_outage(shop, authorizer, webhook, order_product_id)

    paid_count, unknown_count = checkout_driver.reconcile_orders(shop, authorizer, order_product_id)
    sale_count = checkout_driver.INITIAL_STOCK - shop.get_stock(sale_product_id)
    assert sale_count == (PURCHASE_COUNT + PURGED_PURCHASE_COUNT) * 4 // 5
    wait_until(lambda: argos.evaluate(UNHANDLED_SALE_COUNT) == 0)
    wait_until(lambda: argos.evaluate("OrderEvent.objects.filter(step='placed').count()") == paid_count)
    status = shop.get("/bus/status").json()
    assert status["unroutable"] == 0
    assert sum(queue["dead"] for queue in status["queues"].values()) == 0
    for alert_type in ("Database Down", "Payments Failing"):
        wait_until(lambda: len(get_page_titles(webhook, alert_type)) >= 2, timeout=60)  # noqa: B023
        page_title, recovery_title = get_page_titles(webhook, alert_type)
        assert page_title == f"CRITICAL {alert_type}"
        assert recovery_title.startswith("Resolved")
        assert [alert["type"] for alert in shop.list_items("/notify/alerts")].count(alert_type) == 1
    print(f"Reconciled {sale_count} sales and {paid_count} paid orders ({unknown_count} settled manually)")


@contextmanager
def purge_queues_on_exit(argos, rabbit):
    """Run the block without consumers, purge the messages that it published, and start the consumers again."""
    argos.stop()
    shop = argos.start_server("--no-consumers")
    yield
    with open_plain_channel(rabbit.url) as channel:
        for queue_name in ("argos.sales.queue", "order_queue", "argos.orders.audit.queue"):
            wait_until(lambda: shop.get("/bus/status").json()["queues"][queue_name]["ready"])  # noqa: B023
            assert channel.queue_purge(queue_name).method.message_count > 0
    argos.start("run_consumers")
    wait_until(lambda: re.search(r'argos_queue_consumers{queue="order_queue"} [1-9]', shop.get("/metrics").text))


def get_page_titles(webhook, alert_type):
    return [message["title"] for message in webhook.messages if alert_type in message["title"]]


def time_request(send_request):
    start_time = time.monotonic()
    return send_request().status_code, time.monotonic() - start_time


def check_frozen_database(shop, postgres, webhook, product_id):
    """The caller's reconciliation shows that the refused sale and deletion did not commit later."""
    requests = [
        lambda: shop.sell(product_id),
        lambda: shop.delete(f"/orders/products/{product_id}"),
        lambda: shop.get("/notify/alerts"),
        lambda: shop.send_anonymous("POST", "/shopping-cart", json={"customer_id": 1}),
        *[lambda: shop.get("/orders/products")] * 10,  # more than ARGOS_HTTP_THREADS
    ]
    with postgres.freeze(), ThreadPoolExecutor(len(requests) + 1) as pool:
        start_time = time.monotonic()
        admin_page = pool.submit(shop.get, "/admin/", headers={"Cookie": f"sessionid={'a' * 32}"})
        results = pool.map(time_request, requests)
        assert shop.get("/static/argos/admin.css", timeout=2).status_code == 200
        wait_until(lambda: shop.get("/healthz", timeout=2).status_code == 503, timeout=10)
        statuses, durations = zip(*results, strict=True)
        assert set(statuses) == {503}
        assert max(durations) < 10
        assert admin_page.result().status_code == 503
        wait_until(lambda: get_page_titles(webhook, "Database Down"), timeout=45)
        print(f"frozen database: 503 within {max(durations):.1f} s, paged after {time.monotonic() - start_time:.0f} s")
    wait_until(lambda: shop.get("/healthz").status_code == 200)


def check_payment_outage(shop, authorizer, webhook, product_id):
    cart = checkout_driver.create_cart(shop, product_id, customer_id=1)

    def is_paged_after_failed_checkout():
        assert shop.checkout(cart, generate_card(sandbox.APPROVED_CARD)).status_code == 503
        time.sleep(0.3)
        return get_page_titles(webhook, "Payments Failing")

    start_time, authorizer.forced_status = time.monotonic(), 429
    wait_until(is_paged_after_failed_checkout, timeout=60)
    print(f"payment outage: paged after {time.monotonic() - start_time:.0f} s")
    assert shop.get("/healthz").status_code == 200
    assert 'argos_payment_attempts_total{result="not_processed"}' in shop.get("/metrics").text
    authorizer.forced_status = None
    time.sleep(counters.PERIOD_SECONDS)  # so that the approvals are counted in a period without failures
    for number in range(2, 10):
        checkout_driver.run_checkout(shop, product_id, number)


def check_live_bindings(argos, rabbit):
    """Check `topology verify --management-url`, which needs the dedicated broker's management API."""
    argos.stop()
    verify_arguments = ["topology", "verify", "--management-url", rabbit.management_url]
    assert argos.run(*verify_arguments).returncode == 0
    with open_plain_channel(rabbit.url) as channel:
        channel.queue_unbind("order_queue", "order.exchange", "order.*.placed")
    result = argos.run(*verify_arguments)
    assert result.returncode == 1
    assert "order_queue" in result.stderr
    assert "order.*.placed" in result.stderr
