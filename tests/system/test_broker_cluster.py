"""Runs sales and checkouts on a three-node RabbitMQ cluster with quorum queues, while the node in use fails.

The node is killed and restarted, and then the next one is frozen. That takes minutes, so only `make chaos` runs it.
To use the RabbitMQ of a conda environment, set TEST_CLUSTER_PREFIX to its path.
"""

import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import psycopg
import pytest

from argos_site.bus import topology
from argos_site.bus.messages import build_deduplication_key
from argos_site.bus.testing.signing_peer import SigningPeer
from tests.support import checkout_driver
from tests.support.argos_process import ArgosProcess
from tests.support.dedicated_servers import run_rabbit_cluster
from tests.support.servers import create_temporary_database, open_plain_channel
from tests.support.waiting import wait_until

RECOVERY_TIMEOUT_SECONDS = 240
BUYER_THREAD_COUNT = 4
PURCHASE_INTERVAL_SECONDS = 0.1
BARONG = SigningPeer("barong", None)

pytestmark = [
    pytest.mark.system,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not os.environ.get("TEST_CLUSTER"), reason="`make chaos` runs it"),
]


@pytest.fixture
def nodes():
    with run_rabbit_cluster(os.environ.get("TEST_CLUSTER_PREFIX")) as nodes:
        yield nodes


@pytest.fixture
def argos(tmp_path, nodes, production_template, authorizer, mailbox):
    settings = BARONG.listener_settings | {
        "ARGOS_BROKER_URL": ",".join(node.url for node in nodes),
        "ARGOS_QUEUE_TYPE": "quorum",
        "ARGOS_AUTHORIZER_URL": authorizer.url,
        "EMAIL_URL": mailbox.url,
        "EMAIL_CONFIRMATION_URL_TEMPLATE": "https://shop.example/confirm/#{token}",
    }
    with (
        create_temporary_database(production_template.environment["DATABASE_URL"]) as url,
        ArgosProcess(tmp_path, template=production_template, DATABASE_URL=url, **settings) as argos,
    ):
        yield argos
    print(argos.log[-20_000:])


class PurchaseLoad:
    """Sends sales and checkouts. No sale is retried, so each must succeed at once."""

    def __init__(self, argos):
        self.shop = argos.shop
        self._database_url = argos.environment["DATABASE_URL"]
        self.sale_product_id, self.order_product_id = (
            self.shop.add_product(stock=checkout_driver.INITIAL_STOCK) for _ in range(2)
        )
        self.sale_numbers = []
        self._numbers = itertools.count()

    @contextmanager
    def run_buyers(self):
        is_stopped = threading.Event()
        with ThreadPoolExecutor(BUYER_THREAD_COUNT) as pool:
            buyers = [pool.submit(self._send_purchases, is_stopped) for _ in range(BUYER_THREAD_COUNT)]
            try:
                self.wait_for_consumers()
                yield
            finally:
                is_stopped.set()
        for buyer in buyers:
            buyer.result()

    def _send_purchases(self, is_stopped):
        while not is_stopped.wait(PURCHASE_INTERVAL_SECONDS):
            if (number := next(self._numbers)) % 5 == 0:
                checkout_driver.run_checkout(self.shop, self.order_product_id, number)
            else:
                assert self.shop.sell(self.sale_product_id).status_code == 202
                self.sale_numbers.append(number)

    def wait_for_consumers(self):
        """Wait until an order that is placed now has reached the warehouse, and return the elapsed seconds."""
        start_time = time.monotonic()
        cart = self.shop.create_cart({self.order_product_id: 1})
        order_id = self.shop.checkout(cart).raise_for_status().json()["order_id"]
        wait_until(lambda: self.shop.list_items("/warehouse/shipments", order_id=order_id), RECOVERY_TIMEOUT_SECONDS)
        return time.monotonic() - start_time

    def select_column(self, query):
        with psycopg.connect(self._database_url) as database:
            return [value for (value,) in database.execute(query)]


def test_no_purchase_is_lost_or_applied_twice_when_the_node_in_use_fails(argos, nodes, authorizer, mailbox):
    first_node, second_node, third_node = nodes
    shop = argos.start_server()
    load = PurchaseLoad(argos)

    with load.run_buyers():
        send_invalid_order(argos, first_node, expected_dead_count=1)
        assert get_connected_node_names(third_node) == {first_node.node_name}
        first_node.kill()
        print(f"kill -9: the next order reached the warehouse after {load.wait_for_consumers():.1f} s")
    check_purchases(load, authorizer)
    send_invalid_order(argos, third_node, expected_dead_count=2)
    check_signed_event(third_node, mailbox)
    check_operator_tools(argos, second_node, failed_node=first_node)

    argos.stop()
    argos.start_server()
    with load.run_buyers():
        print("Argos started while the first node was down")
        first_node.start()
        print(f"node restart: the next order reached the warehouse after {load.wait_for_consumers():.1f} s")
        wait_until(lambda: has_all_replicas_online(first_node, nodes), RECOVERY_TIMEOUT_SECONDS)
        assert get_connected_node_names(third_node) == {second_node.node_name}
        with second_node.freeze():
            print(f"SIGSTOP: the next order reached the warehouse after {load.wait_for_consumers():.1f} s")
        print(f"SIGCONT: the next order reached the warehouse after {load.wait_for_consumers():.1f} s")
    check_purchases(load, authorizer)
    assert shop.get("/bus/status").json()["unroutable"] == 0
    assert "Traceback" not in argos.log


def get_connected_node_names(node):
    return {connection["node"] for connection in wait_until(lambda: node.fetch_management_resource("connections"))}


def has_all_replicas_online(node, nodes):
    queues = [queue for queue in node.fetch_management_resource("queues") if queue["type"] == "quorum"]
    return queues and all(len(queue.get("online", [])) == len(nodes) for queue in queues)


def send_invalid_order(argos, node, *, expected_dead_count):
    with open_plain_channel(node.url) as channel:
        channel.basic_publish("", topology.FULFILMENT.name, b"not JSON")
        wait_until(lambda: get_dead_counts(argos.shop) == {topology.FULFILMENT.name: expected_dead_count})


def get_dead_counts(shop):
    queues = shop.get("/bus/status").json().get("queues", {})
    return {name: queue["dead"] for name, queue in queues.items() if queue["dead"]}


def check_purchases(load, authorizer):
    """Check the totals, and that every queue has handled each message that was published to it."""
    wait_until(lambda: load.shop.get_backlog() == 0, RECOVERY_TIMEOUT_SECONDS)
    paid_count, _ = checkout_driver.reconcile_orders(load.shop, authorizer, load.order_product_id)
    assert load.shop.get_stock(load.sale_product_id) == checkout_driver.INITIAL_STOCK - len(load.sale_numbers)
    sale_ids = load.select_column("SELECT reference FROM orders_stockmovement WHERE kind = 'sale'")
    assert len(sale_ids) == len(load.sale_numbers)
    sale_keys = {build_deduplication_key(topology.SALES.name, sale_id.encode()) for sale_id in sale_ids}
    wait_until(lambda: sale_keys <= set(load.select_column("SELECT key FROM bus_handledmessage")), timeout=90)
    # A pending batch is deleted once its queue has handled all of its messages.
    wait_until(lambda: not load.select_column("SELECT id FROM bus_pendingbatch"), timeout=90)
    audited_ids = load.select_column("SELECT order_id FROM orders_orderevent WHERE step = 'placed'")
    assert len(audited_ids) == len(set(audited_ids)) == paid_count
    print(f"Reconciled {len(sale_ids)} sales and {paid_count} paid orders")


def check_signed_event(node, mailbox):
    record = {"email": "member@example.com", "confirmation_token": "s3cret"}
    message = BARONG.build_message("model.account.created", record=record)
    with open_plain_channel(node.url) as channel:
        channel.basic_publish(message.exchange, message.routing_key, message.body)
        wait_until(lambda: record["email"] in [mail["To"] for mail in mailbox.messages])


def check_operator_tools(argos, node, *, failed_node):
    login_form = argos.create_superuser()
    with httpx.Client(base_url=f"http://{argos.bind}", trust_env=False, timeout=60) as browser:
        browser.get("/admin/login/")
        browser.post("/admin/login/", data=login_form | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
        page = browser.get("/admin/bus/deadletter/").raise_for_status().text
    assert page.count('<input type="checkbox" name="id"') == 2
    argos.get_output("dead_letters", "discard", "--all")
    assert get_dead_counts(argos.shop) == {}
    assert f"A node is unreachable. RabbitMQ: 127.0.0.1:{failed_node.port}:" in argos.get_output("doctor")
    argos.get_output("topology", "verify", "--management-url", node.management_url)
