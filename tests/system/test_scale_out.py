import signal
import time
from collections import Counter

import pytest
import redis

from argos_site.server.subprocess_runner import find_free_port
from tests.support import checkout_driver
from tests.support.servers import run_redis_server
from tests.support.shop import BOT_ADDRESS
from tests.support.waiting import map_concurrently, wait_until

pytestmark = pytest.mark.system


def start_additional_server(argos, *arguments):
    argos.serve(bind := f"127.0.0.1:{find_free_port()}", *arguments)
    return argos.create_client(bind)


def test_two_servers_and_two_consumers_share_stock_limits_and_bans(production, authorizer):
    with run_redis_server() as (_, redis_url), redis.Redis.from_url(redis_url) as redis_client:
        production.environment |= {"REDIS_URL": redis_url, "ARGOS_AUTHORIZER_URL": authorizer.url}
        shops = [production.start_server("--no-consumers"), start_additional_server(production, "--no-consumers")]
        for _ in range(2):
            production.start("run_consumers")
        first_shop, second_shop = shops
        low_stock_id, high_stock_id, order_product_id = (
            first_shop.add_product(stock=stock) for stock in (10, 10_000, checkout_driver.INITIAL_STOCK)
        )

        carts = [first_shop.create_cart({low_stock_id: 1}) if n % 3 == 0 else None for n in range(200)]
        responses = map_concurrently(
            lambda n: shops[n % 2].checkout(carts[n]) if carts[n] else shops[n % 2].sell(low_stock_id), range(200)
        )
        assert Counter(response.is_success or response.status_code for response in responses) == {True: 10, 409: 190}
        initial_order_count = len(authorizer.requests)

        cart = first_shop.create_cart({order_product_id: 1})
        map_concurrently(lambda n: shops[n % 2].checkout(cart), range(20))
        assert len(authorizer.requests) == initial_order_count + 1

        status_counts = Counter(
            map_concurrently(lambda n: shops[n % 2].sell(high_stock_id, address=BOT_ADDRESS).status_code, range(200))
        )
        assert status_counts == {202: 50, 403: 150}
        wait_until(
            lambda: first_shop.get_backlog() == 0 and redis_client.get(f"blacklist:ip:{BOT_ADDRESS}") == b"BANNED"
        )
        assert 500 < redis_client.ttl(f"blacklist:ip:{BOT_ADDRESS}") <= 600
        assert [alert["type"] for alert in wait_until(lambda: first_shop.list_items("/notify/alerts"))] == [
            "DDoS Attack"
        ]
        wait_until(lambda: first_shop.get("/warehouse/summary").json()["orders"] == initial_order_count + 1)
        wait_until(lambda: 'argos_refusals_total{reason="banned"} 150.0' in second_shop.get("/metrics").text)

        redis_client.flushall()
        wait_until(lambda: redis_client.exists(f"blacklist:ip:{BOT_ADDRESS}"))
        first_shop.post("/sentinel/bans", json={"target": "203.0.113.0/24"})
        first_shop.post("/sentinel/allowlist", json={"target": BOT_ADDRESS})
        wait_until(lambda: second_shop.is_served(BOT_ADDRESS) and not second_shop.is_served("203.0.113.8"), timeout=5)
        wait_until(
            lambda: (
                not redis_client.exists(f"blacklist:ip:{BOT_ADDRESS}")
                and redis_client.exists("blacklist:ip:203.0.113.8")
            )
        )
        assert production.run("doctor").returncode == 0


def test_workers_share_one_rate_limit_and_stop_cleanly(production):
    assert "REDIS_URL" in production.run("serve", "--workers", "2").stderr
    with run_redis_server() as (_, redis_url):
        shop = production.start_server("--workers", "2", REDIS_URL=redis_url)
        statuses = map_concurrently(lambda _: shop.sell(0, address=BOT_ADDRESS).status_code, range(100))
        assert Counter(statuses) == {404: 50, 403: 50}
        production.server.terminate()
        assert production.server.wait(60) == 0
    assert "panic" not in production.log


def test_two_servers_without_redis_raise_an_alert(production):
    shop = production.start_server()
    start_additional_server(production).close()
    assert wait_until(lambda: shop.list_items("/notify/alerts"), timeout=45)[0]["type"] == "Set REDIS_URL"


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL], ids=["hangs", "stops"])
def test_sales_continue_with_local_rate_limits_when_redis_fails(embedded, fault):
    with run_redis_server() as (server, redis_url):
        shop = embedded.start_server(REDIS_URL=redis_url)
        product_id = shop.add_product(stock=10_000)
        statuses = [shop.sell(product_id, address=BOT_ADDRESS).status_code for _ in range(20)]
        server.send_signal(fault)
        statuses += [shop.sell(product_id, address=BOT_ADDRESS).status_code for _ in range(31)]
        assert statuses == [202] * 50 + [403]
        time.sleep(5.5)  # longer than the Redis reconnect interval
        assert shop.sell(product_id).status_code == 202
        wait_until(lambda: shop.get_backlog() == 0)
        assert sorted(alert["type"] for alert in shop.list_items("/notify/alerts")) == ["DDoS Attack", "Redis Down"]
