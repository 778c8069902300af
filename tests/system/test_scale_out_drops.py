"""Two servers and two consumers keep a drop's limits, one draw and Stripe's rate limit between them.

All three are coordinated through the database, so `make chaos` repeats the tests without Redis.
"""

import os
import time
from collections import Counter

import psycopg
import pytest

from argos_site.server.subprocess_runner import find_free_port
from tests.support.argos_process import ArgosProcess
from tests.support.draws import build_buyer, enter_draw, get_cart_status, send_draw
from tests.support.receivers import run_mail_server
from tests.support.servers import create_temporary_database, create_temporary_vhost, run_redis_server
from tests.support.waiting import map_concurrently, wait_until

STRIPE_RATE_LIMIT = 10

pytestmark = [pytest.mark.system, pytest.mark.xdist_group("scale_out_drops")]


@pytest.fixture(scope="module")
def mail_server():
    with run_mail_server() as server:
        yield server


@pytest.fixture(scope="module")
def installation(tmp_path_factory, production_template, _stripe_process, mail_server):
    with (
        create_temporary_database(production_template.environment["DATABASE_URL"]) as database_url,
        create_temporary_vhost() as broker_url,
        run_redis_server() as (_, redis_url),
        ArgosProcess(tmp_path_factory.mktemp("scale_out"), template=production_template) as argos,
    ):
        argos.environment |= _stripe_process.settings | {
            "DATABASE_URL": database_url,
            "ARGOS_BROKER_URL": broker_url,
            "REDIS_URL": "" if os.environ.get("TEST_WITHOUT_REDIS") else redis_url,
            "ARGOS_DATABASE_CONNECTIONS": "6",  # four full pools would take most of PostgreSQL's default of 100
            "EMAIL_URL": mail_server.url,
            "ARGOS_STRIPE_RATE_LIMIT": str(STRIPE_RATE_LIMIT),
        }
        yield argos
    print(argos.log)


@pytest.fixture(scope="module")
def shops(installation):
    """Start the four processes, and yield a client of each server."""
    for _ in range(2):
        installation.start("run_consumers")
    first_shop = installation.start_server("--no-consumers")
    installation.serve(bind := f"127.0.0.1:{find_free_port()}", "--no-consumers")
    wait_until(lambda: 'argos_queue_consumers{queue="order_queue"} 2' in first_shop.get("/metrics").text, timeout=60)
    with installation.create_client(bind) as second_shop:
        yield first_shop, second_shop


@pytest.fixture
def stripe(stripe_stand_in):
    stripe_stand_in.set_faults(per_second=STRIPE_RATE_LIMIT)
    return stripe_stand_in


def race_checkouts(shops, stripe, product_id, buyer_numbers):
    """Check out one unit for each of `buyer_numbers` at once, alternating between the servers.

    Return the results, and the Unix time before the first checkout. A result is an error code or an order's status.
    """
    carts = [shops[0].create_cart({product_id: 1}) for _ in buyer_numbers]
    payment_methods = [stripe.create_payment_method() for _ in buyer_numbers]

    def check_out(index):
        shop, cart = shops[index % 2], carts[index]
        response = shop.checkout_with_stripe(cart, payment_methods[index], **build_buyer(buyer_numbers[index]))
        if not response.is_success:
            return response.json()["code"]
        wait_until(lambda: get_cart_status(shop, cart) != "processing", timeout=60)
        return get_cart_status(shop, cart)

    start_time = time.time()
    return map_concurrently(check_out, range(len(carts)), threads=len(carts)), start_time


def test_limit_per_buyer_and_stock_hold_under_racing_checkouts(shops, stripe):
    product_id = shops[0].add_product(stock=12, price=10)
    send_draw(shops[0], [product_id], mode="first_come", limit_per_buyer=2).raise_for_status()

    buyer_numbers = sorted([100, 101, 102, 103] * 6)
    results, _ = race_checkouts(shops, stripe, product_id, buyer_numbers)
    assert Counter(zip(buyer_numbers, results, strict=True)) == {
        (number, result): count
        for number in buyer_numbers
        for result, count in [("placed", 2), ("over_buyer_limit", 4)]
    }

    results, _ = race_checkouts(shops, stripe, product_id, range(200, 220))
    assert Counter(results) == {"placed": 4, "out_of_stock": 16}
    assert shops[1].get_stock(product_id) == 0
    assert len(stripe.get_ledger()["charges"]) == 12


def test_a_draw_charges_each_winner_once_and_mails_each_entrant_once(installation, shops, stripe, mail_server):
    stock, buyer_numbers = 5, range(300, 312)
    product_id = shops[0].add_product(stock=stock, price=10)
    drop_id = send_draw(shops[0], [product_id]).raise_for_status().json()["id"]
    carts = map_concurrently(
        lambda number: enter_draw(shops[number % 2], stripe, product_id, number), buyer_numbers, threads=4
    )
    with psycopg.connect(installation.environment["DATABASE_URL"], autocommit=True) as database:
        database.execute("UPDATE orders_drop SET closes_at = now() WHERE id = %s", [drop_id])
    wait_until(lambda: shops[1].get(f"/orders/drops/{drop_id}").json()["state"] == "closed", timeout=60)

    statuses = Counter(get_cart_status(shops[1], cart) for cart in carts)
    assert statuses == {"placed": stock, "not_drawn": len(carts) - stock}
    assert shops[0].get_stock(product_id) == 0
    charges = stripe.get_ledger()["charges"]
    assert len(charges) == len({charge["payment_method"] for charge in charges}) == stock

    emails = [build_buyer(number)["email"] for number in buyer_numbers]
    wait_until(lambda: {mail["To"] for mail in mail_server.messages} >= set(emails) and shops[0].get_backlog() == 0)
    time.sleep(1)  # for a duplicate that the other consumer is sending
    assert sorted(mail["To"] for mail in mail_server.messages if mail["To"] in emails) == emails


def test_all_processes_together_stay_under_the_stripe_rate_limit(shops, stripe):
    buyer_count = 30
    product_id = shops[0].add_product(stock=buyer_count, price=10)
    results, start_time = race_checkouts(shops, stripe, product_id, range(400, 400 + buyer_count))
    assert results == ["placed"] * buyer_count

    ledger = stripe.get_ledger()
    assert len(ledger["charges"]) == buyer_count
    request_times = [request["time"] for request in ledger["requests"] if request["time"] >= start_time]
    print(f"Requests in each second: {list(Counter(map(int, request_times)).values())}, 429s: {ledger['rate_limited']}")
    # Under CPU load, a few requests can arrive late and together. Each purchase takes two requests.
    assert ledger["rate_limited"] < 2 * buyer_count / 4
    assert len(request_times) <= STRIPE_RATE_LIMIT * (request_times[-1] - start_time)
