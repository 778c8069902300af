import asyncio
import time
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from argos_site.core.errors import InvalidInputError
from argos_site.runtime.event_loop import run_coroutine
from orders.payments.rate_limiter import RateLimiter
from orders.payments.stripe_client import call_stripe, from_minor_units, to_minor_units
from orders.payments.stripe_webhooks import stripe_event_received
from tests.support.stripe_stand_in import WEBHOOK_PATH, send_webhook


@pytest.mark.parametrize(
    ("amount", "currency", "expected"),
    [("4.50", "USD", 450), ("500.00", "JPY", 500), ("1.25", "KWD", 1250), ("5", "ISK", 500), ("5", "ugx", 500)],
)
def test_amount_is_converted_to_minor_units(amount, currency, expected):
    assert to_minor_units(Decimal(amount), currency) == expected


@pytest.mark.parametrize("currency", ["JPY", "ISK"])
def test_fraction_of_an_indivisible_unit_is_refused(currency):
    with pytest.raises(InvalidInputError, match=currency):
        to_minor_units(Decimal("4.50"), currency)


@given(st.integers(0, 10**12), st.sampled_from(["USD", "JPY", "KWD"]))
def test_conversion_round_trips(minor_units, currency):
    assert to_minor_units(from_minor_units(minor_units, currency), currency) == minor_units


def test_limiters_with_one_name_share_the_rate(transactional_db):
    async def acquire_slots():
        limiters = [RateLimiter("shared", per_second=50) for _ in range(2)]
        await asyncio.gather(*(limiter.acquire_slot(priority=0) for limiter in limiters for _ in range(13)))

    started_at = time.monotonic()
    run_coroutine(acquire_slots())
    assert time.monotonic() - started_at >= 0.49


def test_rate_limited_request_is_retried(transactional_db, stripe_stand_in):
    payment_method = stripe_stand_in.create_payment_method()
    stripe_stand_in.set_faults(per_second=2)

    async def retrieve_concurrently():
        def send_request(client):
            return client.v1.payment_methods.retrieve_async(payment_method)

        return await asyncio.gather(*(call_stripe(send_request, endpoint="test") for _ in range(5)))

    assert [method.id for method in run_coroutine(retrieve_concurrently())] == [payment_method] * 5
    assert stripe_stand_in.get_ledger()["rate_limited"] > 0


def test_only_signed_events_reach_receivers(shop, stripe_stand_in):
    hints = []

    def record_hint(event_type, payment_intent_id, **kwargs):
        hints.append((event_type, payment_intent_id))

    stripe_event_received.connect(record_hint)
    charge = {"object": "charge", "id": "ch_1", "payment_intent": "pi_1"}
    assert send_webhook(shop, "charge.updated", charge, secret="whsec_other").status_code == 400
    assert send_webhook(shop, "charge.updated", charge, age_seconds=400).status_code == 400
    assert shop.send_anonymous("POST", WEBHOOK_PATH, json={}).status_code == 400
    assert send_webhook(shop, "charge.updated", charge).status_code == 200
    assert hints == [("charge.updated", "pi_1")]
