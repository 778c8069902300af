"""Starts the Stripe stand-in, and acts as the buyer's browser and as Stripe's webhook sender."""

import hmac
import itertools
import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from argos_site.server.subprocess_runner import find_free_port
from tests.support.argos_process import ConnectionPerRequest
from tests.support.servers import is_listening
from tests.support.waiting import wait_until

SECRET_KEY = "sk_test_stand_in"
WEBHOOK_SECRET = "whsec_stand_in"
WEBHOOK_PATH = "/orders/stripe/webhook"
DECLINED_CARD = "4000000000000002"
CHALLENGED_CARD = "4000002500003155"

_sequence = itertools.count(1)


class StripeStandIn(httpx.Client):
    """No fault or rate limit applies to this client's own requests."""

    def __init__(self, url):
        headers = {"Authorization": f"Bearer {SECRET_KEY}", "X-Buyer": "1"}
        super().__init__(base_url=url, headers=headers, trust_env=False, timeout=30, transport=ConnectionPerRequest())
        self.settings = {
            "STRIPE_API_URL": url,
            "STRIPE_SECRET_KEY": SECRET_KEY,
            "STRIPE_WEBHOOK_SECRET": WEBHOOK_SECRET,
        }

    def set_faults(self, **faults):
        """Replace all faults. `stripe_server` lists them."""
        self.post("/_faults", json=faults).raise_for_status()

    def get_ledger(self):
        return self.get("/_ledger").json()

    def get_intent(self, intent_id):
        return self.get(f"/v1/payment_intents/{intent_id}").raise_for_status().json()

    def create_payment_method(self, number=None):
        """By default, use a unique card that is approved."""
        card = {"number": number or f"42{next(_sequence):010}4242", "exp_month": 12, "exp_year": 2040, "cvc": "123"}
        form = {"type": "card"} | {f"card[{name}]": value for name, value in card.items()}
        return self.post("/v1/payment_methods", data=form).raise_for_status().json()["id"]

    def complete_challenge(self, client_secret, *, success):
        path = f"/v1/payment_intents/{client_secret.partition('_secret_')[0]}/_authenticate"
        self.post(path, data={"client_secret": client_secret, "success": success}).raise_for_status()


def sign_webhook(body, *, secret=WEBHOOK_SECRET, age_seconds=0):
    """Return the Stripe-Signature header for the bytes `body`."""
    timestamp = int(time.time()) - age_seconds
    return f"t={timestamp},v1={hmac.new(secret.encode(), b'%d.%b' % (timestamp, body), 'sha256').hexdigest()}"


def send_webhook(shop, event_type, subject, **signature_options):
    body = json.dumps({"id": "evt_1", "object": "event", "type": event_type, "data": {"object": subject}}).encode()
    headers = {"Stripe-Signature": sign_webhook(body, **signature_options)}
    return shop.send_anonymous("POST", WEBHOOK_PATH, headers=headers, content=body)


@contextmanager
def run_stripe_stand_in():
    port = find_free_port()
    command = [sys.executable, "-m", "tests.support.stripe_server", str(port)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as server:
        try:
            wait_until(lambda: is_listening(port))
            with StripeStandIn(f"http://127.0.0.1:{port}") as stand_in:
                yield stand_in
        finally:
            server.kill()
