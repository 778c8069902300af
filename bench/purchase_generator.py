"""Generates concurrent purchases (create a cart, add an item, check out), and acts as the shop's card authorizer.

It uses asyncio streams directly, because an HTTP library would use more CPU than the server under test.
"""

import asyncio
import json
import re
import time
from collections import Counter
from dataclasses import dataclass, field

from tests.support.shop import generate_address, generate_card

REQUEST_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Workload:
    buyer_count: int
    concurrency: int
    authorizer_seconds: float
    synchronize_checkouts: bool = False  # fill every cart before the first checkout; needs concurrency == buyer_count
    is_drop: bool = False  # sell in a first_come drop, whose checkout requires contact details


@dataclass
class PurchaseResults:
    statuses: Counter = field(default_factory=Counter)  # each buyer's last status; None for no response
    seconds: float = 0
    peak_authorization_count: int = 0


async def read_http_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    content_length = re.search(rb"content-length: *(\d+)", head, re.IGNORECASE)
    return head, await reader.readexactly(int(content_length[1])) if content_length else b""


class Authorizer:
    """Approves every card after `delay_seconds`."""

    def __init__(self, delay_seconds):
        self.delay_seconds = delay_seconds
        self.pending_count = self.peak_pending_count = 0

    async def handle_connection(self, reader, writer):
        try:
            while True:
                await read_http_message(reader)
                self.pending_count += 1
                self.peak_pending_count = max(self.peak_pending_count, self.pending_count)
                await asyncio.sleep(self.delay_seconds)
                self.pending_count -= 1
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        except OSError, EOFError, asyncio.CancelledError:
            writer.close()


class ShopConnection:
    """A keep-alive connection that reopens after the server closes it."""

    def __init__(self, server_address):
        self.host, _, self.port = server_address.partition(":")
        self.reader = self.writer = self.last_sent_at = None

    async def post(self, path, body, client_address):
        """Return the response's status and body. The status is None after a connection error or a timeout."""
        content, self.last_sent_at = json.dumps(body), time.monotonic()
        request = (
            f"POST {path} HTTP/1.1\r\nHost: {self.host}\r\nX-Forwarded-For: {client_address}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}"
        )
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                if self.writer is None or self.reader.at_eof():
                    self.close()
                    self.reader, self.writer = await asyncio.open_connection(self.host, self.port)
                self.writer.write(request.encode())
                head, response_body = await read_http_message(self.reader)
        except OSError, EOFError:
            self.close()
            return None, b""
        if b"connection: close" in head.lower():
            self.close()
        return int(head[9:12]), response_body

    def close(self):
        if self.writer:
            self.writer.close()
        self.writer = None


def build_contact_details(customer_id):
    address = {"name": "Test Buyer", "line1": f"{customer_id} Example Street", "city": "Leeds", "country": "GB"}
    return {"email": f"buyer{customer_id}@example.com", "shipping_address": address}


def build_checkout_body(customer_id, *, is_drop):
    return {"credit_card_number": generate_card()} | (build_contact_details(customer_id) if is_drop else {})


async def buy_one_unit(connection, customer_id, checkout_body, checkout_barrier=None):
    """Buy product 1 with a new address and card. Stop at the first error, without a retry. Return the last status."""
    address = generate_address()
    status, body = await connection.post("/shopping-cart", {"customer_id": customer_id}, address)
    if status == 201:
        cart_path = f"/shopping-carts/{json.loads(body)['shopping_cart_id']}"
        status, _ = await connection.post(f"{cart_path}/addItem", {"product_id": 1, "quantity": 1}, address)
    if checkout_barrier:
        await checkout_barrier.wait()
    if status == 204:
        status, _ = await connection.post(f"{cart_path}/checkout", checkout_body, address)
    return status


async def time_paced_purchases(server_address, authorizer_port, *, per_second, seconds, authorizer_seconds):
    """Return each purchase's last status, its duration, and its checkout's. Both exclude the authorizer's delay.

    A duration counts from the scheduled start, so that a stall counts for every buyer that it delays.
    """
    authorizer, start_time, idle_connections = Authorizer(authorizer_seconds), time.monotonic(), []

    async def time_purchase(customer_id, scheduled_at):
        connection = idle_connections.pop() if idle_connections else ShopConnection(server_address)
        status = await buy_one_unit(connection, customer_id, build_checkout_body(customer_id, is_drop=False))
        idle_connections.append(connection)
        end_time = time.monotonic() - authorizer_seconds
        return status, end_time - scheduled_at, end_time - connection.last_sent_at

    server = await asyncio.start_server(authorizer.handle_connection, "127.0.0.1", authorizer_port, backlog=4096)
    purchases = []
    for index in range(per_second * seconds):
        scheduled_at = start_time + index / per_second
        await asyncio.sleep(scheduled_at - time.monotonic())
        purchases.append(asyncio.create_task(time_purchase(index + 1, scheduled_at)))
    results = await asyncio.gather(*purchases)
    for connection in idle_connections:
        connection.close()
    server.close()
    return results


async def run_purchases(workload, server_address, authorizer_port):
    results, authorizer = PurchaseResults(), Authorizer(workload.authorizer_seconds)
    customer_ids = iter(range(1, workload.buyer_count + 1))
    checkout_barrier = asyncio.Barrier(workload.buyer_count) if workload.synchronize_checkouts else None

    async def run_buyers_sequentially():
        connection = ShopConnection(server_address)
        for customer_id in customer_ids:
            checkout_body = build_checkout_body(customer_id, is_drop=workload.is_drop)
            status = await buy_one_unit(connection, customer_id, checkout_body, checkout_barrier)
            results.statuses[status] += 1
        connection.close()

    server = await asyncio.start_server(authorizer.handle_connection, "127.0.0.1", authorizer_port, backlog=4096)
    start_time = time.monotonic()
    await asyncio.gather(*(run_buyers_sequentially() for _ in range(workload.concurrency)))
    results.seconds = time.monotonic() - start_time
    results.peak_authorization_count = authorizer.peak_pending_count
    server.close()
    return results
