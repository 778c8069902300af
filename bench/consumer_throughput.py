"""The rate at which `run_consumers` drains a queue that another service has filled."""

import json
import statistics
from datetime import UTC, datetime, timedelta
from functools import cache, partial

import pika
import psycopg

from bench.harness import compute_medians
from bench.http_throughput import run_wrk_and_drain
from tests.support.servers import open_plain_channel
from tests.support.waiting import wait_until

PEERS = ["pika", "faststream", "dramatiq", "celery"]
EVENT_COUNT = 60_000
PEER_EVENT_COUNT = 20_000


def measure_sale_events(harness):
    return compare_with_peers(harness, "argos.sales.queue", build_sale_events(harness.scale_count(EVENT_COUNT)))


def measure_order_events(harness):
    return compare_with_peers(harness, "order_queue", build_order_events(harness.scale_count(EVENT_COUNT)))


def compare_queue_types(harness):
    """Measure the sale rate and the drain rate with classic queues and with quorum queues."""
    results = {}
    for queue_type in ("classic", "quorum"):
        with harness.run_argos(ARGOS_QUEUE_TYPE=queue_type) as argos:
            sales = harness.run_rounds({"argos": partial(run_wrk_and_drain, argos, "spread", harness.options.seconds)})
        bodies = build_sale_events(harness.scale_count(EVENT_COUNT))
        drain_rate = measure_drain_rate(harness, "argos.sales.queue", bodies, ARGOS_QUEUE_TYPE=queue_type)
        results[queue_type] = {"sales_per_s": sales["argos"]["per_s"], "drained_per_s": round(drain_rate)}
    return results


def compare_with_peers(harness, queue, bodies):
    rate = statistics.median(measure_drain_rate(harness, queue, bodies) for _ in range(harness.options.rounds))
    if harness.options.argos_only:
        return {"argos": round(rate)}
    peer_rates = measure_peer_rates(harness)
    return {"ratio": round(rate / max(peer_rates[peer] for peer in PEERS), 2), "argos": round(rate), **peer_rates}


@cache
def measure_peer_rates(harness):
    """Return the median rate of each peer, and of `pika_ceiling`, which only decodes and acknowledges."""
    arguments = ["peers.py", str(harness.scale_count(PEER_EVENT_COUNT)), *PEERS, "pika_ceiling"]
    return compute_medians([json.loads(harness.run_script(*arguments)) for _ in range(harness.options.rounds)])


def measure_drain_rate(harness, queue, bodies, **settings):
    """Return events per second from the first batch to the last. This excludes start-up, as for the peers."""
    with (
        harness.create_installation(**settings) as argos,
        open_plain_channel(argos.environment["ARGOS_BROKER_URL"]) as channel,
    ):
        argos.run("doctor")  # connecting declares the queues; its exit code is 1, because no server runs
        properties = pika.BasicProperties(content_type="application/json", delivery_mode=2)
        for body in bodies:
            channel.basic_publish("", queue, json.dumps(body), properties)

        def count_ready_messages():
            return channel.queue_declare(queue, passive=True, timeout=60).method.message_count

        wait_until(lambda: count_ready_messages() == len(bodies))
        argos.start("run_consumers")
        wait_until(lambda: count_ready_messages() == 0, timeout=120)
        with psycopg.connect(argos.environment["DATABASE_URL"], autocommit=True) as database:
            query = "SELECT handled_at, count(*) FROM bus_handledmessage GROUP BY 1 ORDER BY 1"
            wait_until(lambda: sum(size for _, size in database.execute(query)) >= len(bodies))
            (first_batch_at, _), *_, (last_batch_at, last_batch_size) = database.execute(query)
    return (len(bodies) - last_batch_size) / (last_batch_at - first_batch_at).total_seconds()


def build_sale_events(count):
    start_time = datetime.now(UTC).replace(tzinfo=None) - timedelta(milliseconds=count)
    return [
        {
            "productID": n % 1000,
            "quantity": 1,
            "ipAddress": f"198.18.{n // 256 % 256}.{n % 256}",
            "timeStamp": (start_time + timedelta(milliseconds=n)).isoformat(timespec="milliseconds"),
        }
        for n in range(count)
    ]


def build_order_events(count):
    return [
        {
            "orderId": n,
            "shoppingCartId": n,
            "items": [{"productId": (n + line) % 1000, "quantity": 1} for line in range(2)],
        }
        for n in range(count)
    ]
