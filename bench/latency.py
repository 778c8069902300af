"""Latency of a purchase during a flood, from a sale to its consumer, and from a ban to its notification."""

import asyncio
import http.client
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg

from argos_site.server.subprocess_runner import find_free_port
from bench.http_throughput import run_wrk
from bench.purchase_generator import time_paced_purchases
from tests.support.receivers import run_webhook_server
from tests.support.shop import generate_address
from tests.support.waiting import wait_until

PURCHASES_PER_SECOND = 200


class SaleClient:
    """Keeps one connection open. httpx would use more CPU than the server under test."""

    def __init__(self, argos):
        self.connection = http.client.HTTPConnection(argos.bind)
        self.api_key = argos.key

    def sell(self, product_id=1, address=None):
        """Sell one unit, and return the response status."""
        headers = {"Authorization": f"Bearer {self.api_key}", "X-Forwarded-For": address or generate_address()}
        self.connection.request("POST", f"/orders/products/{product_id}/sell", b'{"quantity": 1}', headers)
        response = self.connection.getresponse()
        response.read()
        return response.status


def compute_percentiles(durations):
    ordered = sorted(durations)
    return {f"p{percent}_ms": round(ordered[len(ordered) * percent // 100] * 1000, 1) for percent in (50, 99)}


def measure_purchases_during_flood(harness):
    """The durations are what Argos adds to the authorizer's 300 ms: over a purchase's three calls, and in checkout."""
    seconds, port = harness.options.seconds * harness.options.rounds, find_free_port()
    settings = {"ARGOS_AUTHORIZER_URL": f"http://127.0.0.1:{port}"}
    with harness.run_argos(product_count=1, **settings) as argos, ThreadPoolExecutor(1) as pool:
        flood = pool.submit(run_wrk, argos.bind, "flood", seconds + 1, argos.key)
        time.sleep(0.5)
        purchases = time_paced_purchases(
            argos.bind, port, per_second=PURCHASES_PER_SECOND, seconds=seconds, authorizer_seconds=0.3
        )
        statuses, durations, checkout_durations = zip(*asyncio.run(purchases), strict=True)
        return {
            "served": statuses.count(200),
            "sent": len(statuses),
            "purchase": compute_percentiles(durations),
            "checkout": compute_percentiles(checkout_durations),
            "refused_per_s": round(flood.result()["per_s"]),
        }


def measure_sale_to_consumer(harness):
    """Measure from just before a sale request is sent until the sentinel's consumer starts to handle its event."""
    with (
        harness.run_argos() as argos,
        psycopg.connect(argos.environment["DATABASE_URL"], autocommit=True) as database,
    ):
        client, send_times = SaleClient(argos), []
        for _ in range(harness.scale_count(300)):
            time.sleep(0.05)
            send_times.append(time.time())
            client.sell()
        time.sleep(1)
        query = "SELECT handled_at FROM bus_handledmessage WHERE handled_at > to_timestamp(%s) ORDER BY 1"
        handle_times = [handled_at.timestamp() for (handled_at,) in database.execute(query, [send_times[0]])]
    return compute_percentiles(end - start for start, end in zip(send_times, handle_times, strict=True))


def measure_ban_to_notification(harness):
    """Measure from the request that triggers a ban until the webhook is notified. Report the slowest of five."""
    with run_webhook_server() as webhook, harness.run_argos(ARGOS_NOTIFY_URLS=webhook.url) as argos:
        client, durations = SaleClient(argos), []
        for number in range(5):
            for _ in range(51):
                sent_at = time.monotonic()
                client.sell(address=f"203.0.113.{number}")
            durations.append(wait_until(lambda n=number: webhook.messages[n:])[0]["received_at"] - sent_at)
            incident_id = argos.shop.list_items("/notify/incidents")[0]["id"]
            argos.shop.post(f"/notify/incidents/{incident_id}/resolve")
        return {"slowest_ms": round(max(durations) * 1000)}
