"""Runs steady mixed traffic with short retentions. Prints the server's RSS and every table's row count each minute.

`python -m bench.soak [MINUTES]`, on PostgreSQL and RabbitMQ. The last line lists the tables that were still growing.
"""

import argparse
import base64
import json
import os
import secrets
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psycopg

from bench.harness import Harness, Options, read_memory_megabytes
from bench.latency import SaleClient
from orders.payments.sandbox import DECLINED_CARD, SandboxAuthorizer
from tests.support.receivers import run_mail_server, run_webhook_server
from tests.support.shop import generate_card

PRODUCT_COUNT = 100
SALES_PER_SECOND = 20
FLOOD_REQUEST_COUNT = 150
IDLE_SECONDS = 15
GROWTH_TOLERANCE = 1.2


class Traffic:
    """Sends the requests of each second, and counts the responses by kind and status."""

    def __init__(self, argos):
        self.argos, self.shop = argos, argos.shop
        self.credentials = argos.create_superuser()
        self.response_counts = Counter()

    def send_second(self, second):
        shop, product_id = self.shop, 1 + second % PRODUCT_COUNT
        client = SaleClient(self.argos)
        for number in range(SALES_PER_SECOND):
            self.response_counts[f"sale {client.sell(1 + (second + number) % PRODUCT_COUNT)}"] += 1
        client.connection.close()
        order_id = shop.place_order(product_id, email=f"{second}@example.com")
        self.response_counts["purchase 200"] += 1
        cart = shop.create_cart({product_id: 1})  # abandoned, after a decline in every second case
        if second % 2:
            self._count_response("decline", shop.checkout(cart, generate_card(DECLINED_CARD)))
        if second % 10 == 0:
            self._count_response("refund", shop.post(f"/orders/orders/{order_id}/refund", json={"amount": 1}))
        for shipment in shop.list_items("/warehouse/shipments", status="waiting"):
            self._count_response("shipment", shop.post(f"/warehouse/shipments/{shipment['id']}/ship"))
        if second % 30 == 0:
            self._send_flood(f"203.0.113.{second // 30 % 256}")
        if second % 60 == 15:
            self._sign_in()

    def _count_response(self, kind, response):
        self.response_counts[f"{kind} {response.status_code}"] += 1

    def _send_flood(self, address):
        for _ in range(FLOOD_REQUEST_COUNT):
            self._count_response("flood", self.shop.sell(1, address=address))

    def _sign_in(self):
        with self.argos.create_client(self.argos.bind) as browser:
            browser.get("/admin/login/")
            form = {**self.credentials, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
            self._count_response("sign-in", browser.post("/admin/login/", data=form))
            self._count_response("dashboard", browser.get("/admin/"))


def read_cpu_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def measure_idle_server(pid):
    initial_cpu_seconds = read_cpu_seconds(pid)
    time.sleep(IDLE_SECONDS)
    cpu_share = (read_cpu_seconds(pid) - initial_cpu_seconds) / IDLE_SECONDS
    return {"idle_mb": read_memory_megabytes(pid, "VmRSS"), "idle_cpu_per_cent": round(cpu_share * 100, 2)}


def count_rows(database_url):
    with psycopg.connect(database_url) as database:
        tables = database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1").fetchall()
        return {table: database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for (table,) in tables}


def find_growing_tables(samples):
    """Return the tables whose peak row count in the second half exceeds that in the first by GROWTH_TOLERANCE."""
    middle = len(samples) // 2
    peaks = {
        table: [max(sample[table] for sample in half) for half in (samples[:middle], samples[middle:])]
        for table in samples[0]
    }
    return {table: counts for table, counts in peaks.items() if counts[1] > counts[0] * GROWTH_TOLERANCE}


def start_installation(stack):
    webhook = stack.enter_context(run_webhook_server())
    settings = {
        "DJANGO_SETTINGS_MODULE": "bench.soak_settings",
        "ARGOS_AUTHORIZER_URL": stack.enter_context(SandboxAuthorizer()).url,
        "EMAIL_URL": stack.enter_context(run_mail_server()).url,
        "ARGOS_NOTIFY_URLS": webhook.url,
        "ARGOS_WEBHOOK_URLS": f"http://127.0.0.1:{webhook.server_port}/orders",
        "ARGOS_WEBHOOK_SECRET": base64.b64encode(secrets.token_bytes(32)).decode(),
    }
    return stack.enter_context(Harness(Options()).run_argos(product_count=PRODUCT_COUNT, **settings))


def run_soak(minute_count):
    with ExitStack() as stack:
        argos = start_installation(stack)
        pid, traffic, samples = argos.server.pid, Traffic(argos), []
        print(json.dumps(measure_idle_server(pid)), flush=True)
        start_time, second = time.monotonic(), 0
        for minute in range(1, minute_count + 1):
            while time.monotonic() < start_time + minute * 60:  # a busy machine lowers the rate, not the duration
                traffic.send_second(second)
                second += 1
                time.sleep(max(0, start_time + second - time.monotonic()))
            samples.append(count_rows(argos.environment["DATABASE_URL"]))
            sample = {"seconds": round(time.monotonic() - start_time), "mb": read_memory_megabytes(pid, "VmRSS")}
            sample["seconds_of_traffic"] = second
            print(json.dumps(sample | samples[-1]), flush=True)
        error_count = argos.log.count(" ERROR ")
        print(json.dumps({"responses": traffic.response_counts, "logged_errors": error_count}))
        print(json.dumps({"growing_tables": find_growing_tables(samples)}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minutes", nargs="?", type=int, default=20, choices=range(2, 1441), metavar="MINUTES")
    run_soak(parser.parse_args().minutes)
