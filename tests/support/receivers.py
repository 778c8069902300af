"""A real mail server and a real webhook receiver, on loopback."""

import email
import email.policy
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from argos_site.server.subprocess_runner import find_free_port


class Mailbox:
    def __init__(self):
        self.port = find_free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.messages = []
        self.replies_by_recipient = {}
        self.peers = set()

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.peers.add(session.peer)
        envelope.rcpt_tos.append(address)
        return self.replies_by_recipient.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextmanager
def run_mail_server(**smtp_options):
    mailbox = Mailbox()
    controller = Controller(mailbox, hostname="127.0.0.1", port=mailbox.port, ready_timeout=30, **smtp_options)
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.messages.append(body | {"received_at": time.monotonic()})
        self.send_response_only(self.server.status)
        self.end_headers()


@contextmanager
def run_webhook_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        server.messages, server.status = [], 200
        server.url = f"json://user:hunter2@127.0.0.1:{server.server_port}/hunter2"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
