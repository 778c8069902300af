import time

import httpx
import pytest

from argos_site.server.subprocess_runner import find_free_port
from tests.support.fault_injection import emit_fault_events, get_handled_faults
from tests.support.servers import open_plain_channel, run_rabbitmqctl
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


def list_broker_connections(broker_url):
    """Return the names of the vhost's connections. A name includes the client port, so a reconnect changes it."""
    vhost = broker_url.rpartition("/")[2]
    rows = [line.split("\t") for line in run_rabbitmqctl("list_connections", "vhost", "name").splitlines()]
    return {row[1] for row in rows if row[0] == vhost}


def count_dead_letters(shop):
    return sum(queue["dead"] for queue in shop.get("/bus/status").json()["queues"].values())


def test_only_the_message_that_crashes_the_process_is_dead_lettered(argos):
    emit_fault_events(argos, "before", "crash", "after")
    server, start_count = argos.start("serve", "--bind", argos.bind), 1

    def restart_and_check_dead_letters():
        nonlocal server, start_count
        if server.poll() is not None:
            server, start_count = argos.start("serve", "--bind", argos.bind), start_count + 1
        try:
            return count_dead_letters(argos.shop) > 0
        except httpx.TransportError:
            return False

    wait_until(restart_and_check_dead_letters, timeout=90)
    assert start_count <= 5
    wait_until(lambda: get_handled_faults(argos) == ["after", "before"])
    assert count_dead_letters(argos.shop) == 1


def test_pending_retry_on_memory_bus_survives_restart(embedded, tmp_path):
    emit_fault_events(embedded, "fail")
    embedded.start_server()
    wait_until(lambda: embedded.log.count("retrying") >= 2)  # the runbook documents this log word
    embedded.kill_server()
    (tmp_path / "data/fixed").touch()
    embedded.start_server()
    wait_until(lambda: get_handled_faults(embedded) == ["fail"])


def test_broker_connections_with_short_heartbeat_survive_idle_time_and_slow_handler(production, broker_url):
    emit_fault_events(production, "sleep")
    shop = production.start_server(ARGOS_BROKER_URL=f"{broker_url}?heartbeat=2")
    initial_connections = wait_until(lambda: list_broker_connections(broker_url))
    time.sleep(10)
    shop.add_product()
    wait_until(
        lambda: get_handled_faults(production) == ["sleep"] and production.evaluate("CatalogueItem.objects.count()")
    )
    assert initial_connections <= list_broker_connections(broker_url)


def test_deleted_binding_and_queue_are_redeclared(production, broker_url, authorizer):
    shop = production.start_server(ARGOS_AUTHORIZER_URL=authorizer.url)
    wait_until(lambda: shop.get_backlog() == 0)
    with open_plain_channel(broker_url) as channel:
        channel.queue_delete("argos.products.mgmt.queue")
        # The audit queue is still bound, so the broker does not report the orders as unroutable.
        channel.queue_unbind("order_queue", "order.exchange", "order.*.placed")
    product_id = shop.add_product(stock=1000)

    def place_order_and_count_received():
        shop.checkout(shop.create_cart({product_id: 1}))
        time.sleep(1)
        return shop.get("/warehouse/summary").json()["orders"]

    wait_until(place_order_and_count_received, timeout=60)
    shop.add_product(name="Later")
    wait_until(lambda: production.evaluate("CatalogueItem.objects.filter(name='Later').exists()"))


def test_server_without_broker_sells_and_raises_alert(production):
    unreachable_broker = {"ARGOS_BROKER_URL": f"amqp://guest:secret@127.0.0.1:{find_free_port()}/"}
    shop = production.start_server(**unreachable_broker)
    assert shop.sell(shop.add_product()).status_code == 202
    assert wait_until(lambda: shop.list_items("/notify/alerts"))[0]["type"] == "Broker Down"
    report = production.run("doctor", **unreachable_broker)
    assert report.returncode == 1
    assert "ARGOS_BROKER_URL" in report.stdout
    assert "secret" not in production.log
    assert "secret" not in report.stdout


def test_doctor_reports_foreign_consumer_on_argos_queue(production, broker_url):
    production.start_server()
    wait_until(lambda: production.run("doctor").returncode == 0)
    with open_plain_channel(broker_url) as channel:
        channel.basic_consume("order_queue", print)
        assert "ARGOS_SKIP_QUEUES=order_queue" in production.run("doctor").stdout
