"""A stand-in authoriser for the tutorial, the demo and tests. A card's last four digits choose what it does."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple, Self

from orders.payments.gateway import AUTHORIZE_PATH

APPROVED_CARD = "4000-0000-0000-4242"  # as is any card not listed here
DECLINED_CARD = "4000-0000-0000-0402"
INVALID_CARD = "4000-0000-0000-0400"
FAILING_CARD = "4000-0000-0000-0500"
DROPPED_CARD = "4000-0000-0000-0001"  # approved, but the connection is closed before the response
SLOW_CARD = "4000-0000-0000-0005"

_STATUSES = {DECLINED_CARD[-4:]: 402, INVALID_CARD[-4:]: 400, FAILING_CARD[-4:]: 500}


class Request(NamedTuple):
    card: str
    amount: str
    currency: str
    key: str
    status: int


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: SandboxAuthorizer

    def do_POST(self) -> None:
        card = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["credit_card_number"]
        last_four, headers = card.replace("-", "")[-4:], self.headers
        status = _STATUSES.get(last_four, 200) if self.path == AUTHORIZE_PATH else 404
        status = self.server.forced_status or status
        self.server.requests.append(
            Request(card, headers["X-Amount"], headers["X-Currency"], headers["Idempotency-Key"], status)
        )
        if SLOW_CARD.endswith(last_four):
            time.sleep(self.server.slow_seconds)
        if DROPPED_CARD.endswith(last_four):
            self.close_connection = True
            return
        self.send_response_only(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def handle(self) -> None:
        with suppress(ConnectionError, ValueError):  # the client disconnected, perhaps during its request
            super().handle()


class SandboxAuthorizer(ThreadingHTTPServer):
    """Listens on loopback within a `with` block. It ignores idempotency keys, so `requests` shows each repeat."""

    request_queue_size = 256

    def __init__(self, *, port: int = 0, slow_seconds: float = 5) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.slow_seconds = slow_seconds
        self.forced_status: int | None = None  # the response to every card, to simulate an outage
        self.requests: list[Request] = []

    @property
    def approvals(self) -> list[Request]:
        return [request for request in self.requests if request.status == 200]

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()
