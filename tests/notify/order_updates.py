"""Emits order updates as the orders app does, and a receiver that verifies webhooks with the library."""

import base64
import threading
from contextlib import contextmanager
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from django.utils import timezone
from standardwebhooks import Webhook

from argos_site.bus.order_events import (
    LineSnapshot,
    OrderSnapshot,
    OrderStep,
    OrderUpdated,
    PaymentSnapshot,
    ShippingAddress,
)
from argos_site.bus.outbox import emit
from notify.order_notifications.destinations import get_senders
from tests.support.shop import SHIPPING_ADDRESS

WEBHOOK_SECRET = f"whsec_{base64.b64encode(bytes(range(32))).decode()}"


def emit_order_update(step="placed", order_id=1, refund=None, **fields):
    now, total = timezone.now(), Decimal("3980.00")
    defaults = {
        "customer_id": 1,
        "status": step,
        "total": total,
        "currency": "EUR",
        "country": "DE",
        "created_at": now,
        "placed_at": now,
        "lines": [LineSnapshot(1, "Mug", total / 2, 2)],
        "payments": [PaymentSnapshot("key", "approved", total, "4242")],
        "refunds": [],
        "email": "buyer@example.com",
        "shipping_address": ShippingAddress(**SHIPPING_ADDRESS),
    }
    order = OrderSnapshot(order_id=order_id, **defaults | fields)
    emit(OrderUpdated(OrderStep(step), now, "tests", order, refund=refund), routing_key=f"order.{step}")


def send_due_notifications():
    for send_batch in get_senders().values():
        while send_batch():
            pass


class VerifyingHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        event = Webhook(WEBHOOK_SECRET).verify(body, dict(self.headers))
        self.server.webhook_ids.append(self.headers["webhook-id"])
        self.server.before_response()
        if self.server.status == 204:
            self.server.events.append(event)
        self.send_response_only(self.server.status)
        for name, value in self.server.response_headers.items():
            self.send_header(name, value)
        self.end_headers()


@contextmanager
def run_verifying_receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), VerifyingHandler) as server:
        server.events, server.webhook_ids, server.status, server.response_headers = [], [], 204, {}
        server.before_response = lambda: None
        server.url = f"http://127.0.0.1:{server.server_port}/hunter2"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
