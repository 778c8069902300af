import itertools
import json
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import pika
import psycopg
import pytest

from tests.support.servers import open_plain_channel
from tests.support.shop import BOT_ADDRESS
from tests.support.waiting import map_concurrently, wait_until

pytestmark = pytest.mark.system


def test_200_concurrent_buyers_get_exactly_10_units(argos):
    shop = argos.start_server()
    product_id = shop.add_product(stock=10)
    statuses = map_concurrently(lambda _: shop.sell(product_id).status_code, range(200), threads=200)
    assert Counter(statuses) == {202: 10, 409: 190}
    assert shop.get_stock(product_id) == 0
    assert "locked" not in argos.log


def test_flood_is_banned_and_ban_survives_restart(argos):
    shop = argos.start_server()
    product_id = shop.add_product(stock=10_000)
    statuses = map_concurrently(lambda _: shop.sell(product_id, address=BOT_ADDRESS).status_code, range(150))
    assert Counter(statuses) == {202: 50, 403: 100}
    argos.kill_server()
    argos.start_server()
    assert shop.sell(product_id, address=BOT_ADDRESS).status_code == 403
    assert [alert["type"] for alert in wait_until(lambda: shop.list_items("/notify/alerts"))] == ["DDoS Attack"]
    argos.get_output("bans", "remove", BOT_ADDRESS)
    wait_until(lambda: shop.sell(product_id, address=BOT_ADDRESS).status_code == 202, timeout=5)


def test_every_accepted_sale_has_its_event_after_sigkill(argos):
    shop = argos.start_server()
    product_id, accepted_counter = shop.add_product(stock=10**6), itertools.count(1)

    def sell_until_server_is_killed(_):
        with suppress(httpx.TransportError):
            for _ in range(1000):
                if shop.sell(product_id).status_code == 202 and next(accepted_counter) == 400:
                    argos.server.kill()

    map_concurrently(sell_until_server_is_killed, range(16))
    argos.kill_server()
    argos.start_server()
    sold_count = 10**6 - shop.get_stock(product_id)
    assert sold_count >= next(accepted_counter) - 1 >= 400
    wait_until(lambda: argos.evaluate("HandledMessage.objects.count()") == sold_count + 1)  # + 1 for the product event


def test_chunked_body_is_read_and_size_limited(embedded):
    shop = embedded.start_server()
    path = f"/orders/products/{shop.add_product()}/sell"
    assert shop.post(path, content=iter([b'{"quan', b'tity": 1}'])).status_code == 202
    assert shop.post(path, content=iter([b" " * 2**19] * 2 + [b"{}"])).status_code == 413


def test_sigterm_completes_active_sale(production):
    shop = production.start_server()
    product_id = shop.add_product()
    with psycopg.connect(production.environment["DATABASE_URL"]) as blocker, ThreadPoolExecutor() as pool:
        blocker.execute("SELECT 1 FROM orders_product FOR UPDATE")
        sale = pool.submit(shop.sell, product_id)
        blocked_query = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        wait_until(lambda: blocker.execute(blocked_query).fetchone())
        production.server.send_signal(signal.SIGTERM)
        time.sleep(2.5)
        blocker.commit()
        assert sale.result().status_code == 202
    assert production.server.wait(30) == 0
    assert "Traceback" not in production.log
    assert "panic" not in production.log


def test_client_with_java_service_declarations_can_consume_and_publish(production, broker_url):
    with open_plain_channel(broker_url) as channel:
        for exchange, queue, pattern in [
            ("shop.exchange", "argos.sales.queue", "shop.event.sold"),
            ("shop.exchange", "argos.products.mgmt.queue", "shop.event.product.#"),
            ("alert.exchange", "argos.alert.queue", "argos.alert.#"),
        ]:
            channel.exchange_declare(exchange, "topic", durable=True)
            channel.queue_declare(queue, durable=True)
            channel.queue_bind(queue, exchange, pattern)
        shop = production.start_server(ARGOS_SKIP_QUEUES="argos.sales.queue")

        shop.sell(product_id := shop.add_product(), 2)
        wait_until(lambda: channel.queue_declare("argos.sales.queue", passive=True).method.message_count)
        _, properties, body = channel.basic_get("argos.sales.queue", auto_ack=True)
        assert properties.content_type == "application/json"
        assert properties.delivery_mode == 2
        assert json.loads(body).keys() == {"productID", "quantity", "ipAddress", "timeStamp"}
        assert json.loads(body)["productID"] == product_id

        now = datetime.now(UTC).replace(tzinfo=None).isoformat()
        alert = {"type": "Suspicious behavior", "sourceIp": BOT_ADDRESS, "severity": "HIGH", "timeStamp": now}
        json_properties = pika.BasicProperties(content_type="application/json")
        channel.basic_publish("alert.exchange", "argos.alert.security", json.dumps(alert), json_properties)
        assert wait_until(lambda: shop.list_items("/notify/alerts"))[0]["type"] == "Suspicious behavior"


def test_consumers_run_in_separate_process(production):
    shop = production.start_server("--no-consumers")
    shop.sell(shop.add_product())
    wait_until(lambda: shop.get("/bus/status").json()["queues"]["argos.sales.queue"] == {"ready": 1, "dead": 0})
    consumers = production.start("run_consumers")
    wait_until(lambda: shop.get_backlog() == 0)
    consumers.terminate()
    assert consumers.wait(30) == 0
