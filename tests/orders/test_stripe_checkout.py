import os
import subprocess
import sys
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from argos_site.runtime import counters
from argos_site.runtime.event_loop import run_coroutine, wait_for_tasks
from argos_site.server.subprocess_runner import get_sanitized_environment
from orders.checkout import stripe_worker
from orders.checkout.card_admission import MAX_DECLINES
from orders.checkout.challenge_holds import release_challenge_holds
from orders.checkout.settlement import expire_payments
from orders.models import Order, Payment
from orders.payments import health
from tests.support.payments import get_charged_amounts
from tests.support.stripe_stand_in import CHALLENGED_CARD, DECLINED_CARD, send_webhook
from tests.support.waiting import map_concurrently, wait_until


@pytest.fixture
def stripe(stripe_stand_in, monkeypatch):
    monkeypatch.setattr(stripe_worker, "MIN_RETRY_SECONDS", 0.02)
    monkeypatch.setattr(stripe_worker, "MAX_RETRY_SECONDS", 0.05)
    yield stripe_stand_in
    stripe_stand_in.set_faults()
    run_coroutine(wait_for_tasks(timeout=10))


@pytest.fixture
def cart(shop, product_id, stripe):
    return shop.create_cart({product_id: 2})


def get_cart_order(shop, cart):
    return shop.get(cart).json()["order"]


def resume_payments():
    Payment.objects.filter(resume_at__isnull=False).update(resume_at=timezone.now())
    stripe_worker.resume_stripe_payments()
    run_coroutine(wait_for_tasks(timeout=10))


def backdate_payments(seconds):
    age = timedelta(seconds=seconds)
    Payment.objects.update(created_at=F("created_at") - age, sent_at=F("sent_at") - age)


def cancel_payment_tasks():
    """Leave the state that a killed process would."""

    async def cancel_tasks():
        for task in stripe_worker._tasks.values():
            task.cancel()
        await wait_for_tasks(timeout=10)

    run_coroutine(cancel_tasks())


@pytest.fixture
def unknown_payment(shop, cart, stripe, settings, monkeypatch):
    """Return a payment that is marked as sent, and that Stripe never received."""
    payment_method = stripe.create_payment_method()
    stripe.set_faults(down=True)
    settings.ARGOS_AUTHORIZER_SECONDS = 0.1
    assert shop.checkout_with_stripe(cart, payment_method).status_code == 202
    cancel_payment_tasks()
    Payment.objects.update(sent_at=timezone.now())
    return Payment.objects.get()


def test_purchase_takes_two_requests_and_a_repeat_takes_none(shop, cart, stripe):
    payment_method = stripe.create_payment_method()
    bodies = [shop.checkout_with_stripe(cart, payment_method).raise_for_status().json() for _ in range(2)]
    payment = Payment.objects.get()
    assert bodies == [{"order_id": payment.order_id, "total": 9, "currency": "USD"}] * 2
    assert get_charged_amounts(stripe) == [900]
    assert len(stripe.get_ledger()["requests"]) == 2
    assert stripe.get_intent(payment.reference)["status"] == "succeeded"
    assert payment.card_fingerprint == stripe.get(f"/v1/payment_methods/{payment_method}").json()["card"]["fingerprint"]
    assert get_cart_order(shop, cart) == {"order_id": payment.order_id, "status": "placed", "refund": "none"}


def test_concurrent_checkouts_charge_once(shop, cart, stripe):
    methods = [stripe.create_payment_method() for _ in range(8)]
    responses = map_concurrently(lambda method: shop.checkout_with_stripe(cart, method), methods)
    assert {response.status_code for response in responses} - {202} == {200}
    assert get_charged_amounts(stripe) == [900]


def test_zero_decimal_currency(shop, product_id, cart, stripe, settings):
    settings.ARGOS_CURRENCY = "JPY"
    assert shop.checkout_with_stripe(cart, stripe.create_payment_method()).status_code == 200
    fractional_cart = shop.create_cart({product_id: 1})
    assert shop.checkout_with_stripe(fractional_cart, stripe.create_payment_method()).status_code == 400
    assert get_charged_amounts(stripe) == [9]
    assert shop.get_stock(product_id) == 8


@pytest.mark.parametrize(
    ("fields", "expected_name"),
    [
        ({"payment_method": "pm_unknown"}, "payment_method"),
        ({"payment_method": "pm_a/b"}, "payment_method"),
        ({"payment_method": None}, "payment_method"),
        ({"credit_card_number": "4000000000004242"}, "exactly one"),
        ({"email": None}, "email"),
    ],
)
def test_invalid_checkout_keeps_no_stock(shop, product_id, cart, stripe, fields, expected_name):
    response = shop.checkout_with_stripe(cart, **{"payment_method": stripe.create_payment_method()} | fields)
    assert response.status_code == 400
    assert expected_name in response.json()["message"]
    assert shop.get_stock(product_id) == 10


def test_declines_are_limited_by_fingerprint_before_any_charge(shop, product_id, stripe):
    statuses = [
        shop.checkout_with_stripe(
            shop.create_cart({product_id: 1}), stripe.create_payment_method(DECLINED_CARD)
        ).status_code
        for _ in range(MAX_DECLINES + 1)
    ]
    assert statuses == [402] * MAX_DECLINES + [429]
    assert [request["method"] for request in stripe.get_ledger()["requests"]].count("POST") == MAX_DECLINES
    assert shop.get_stock(product_id) == 10


def test_challenge_is_repeated_until_the_buyer_passes(shop, cart, stripe):
    payment_method = stripe.create_payment_method(CHALLENGED_CARD)
    response = shop.checkout_with_stripe(cart, payment_method)
    assert (response.status_code, response.json()["status"]) == (202, "requires_action")
    assert shop.checkout_with_stripe(cart, payment_method).json() == response.json()
    assert get_cart_order(shop, cart).items() >= response.json().items()
    stripe.complete_challenge(response.json()["client_secret"], success=True)
    assert shop.checkout_with_stripe(cart, payment_method).status_code == 200
    assert get_charged_amounts(stripe) == [900]


def test_webhook_schedules_a_poll_and_does_not_settle_the_payment(shop, cart, stripe):
    shop.checkout_with_stripe(cart, stripe.create_payment_method(CHALLENGED_CARD))
    Payment.objects.update(resume_at=timezone.now() + timedelta(hours=1))
    intent = {"object": "payment_intent", "id": Payment.objects.get().reference, "status": "succeeded"}
    send_webhook(shop, "payment_intent.succeeded", intent).raise_for_status()
    assert Payment.objects.get().resume_at <= timezone.now()
    resume_payments()
    assert get_cart_order(shop, cart)["status"] == "requires_action"


@pytest.mark.parametrize("is_abandoned", [False, True])
def test_unpassed_challenge_is_cancelled_and_releases_stock(shop, product_id, cart, stripe, is_abandoned):
    payment_method = stripe.create_payment_method(CHALLENGED_CARD)
    client_secret = shop.checkout_with_stripe(cart, payment_method).json()["client_secret"]
    if is_abandoned:
        backdate_payments(1000)
    else:
        stripe.complete_challenge(client_secret, success=False)
    expire_payments()
    assert shop.get_stock(product_id) == 8
    resume_payments()
    assert stripe.get_intent(Payment.objects.get().reference)["status"] == "canceled"
    assert shop.get_stock(product_id) == 10
    assert get_cart_order(shop, cart)["status"] == "declined"
    assert shop.checkout_with_stripe(cart, payment_method).status_code == 402
    assert shop.checkout_with_stripe(cart, stripe.create_payment_method()).status_code == 200


def test_challenge_that_cannot_be_cancelled_keeps_stock_and_becomes_unknown(shop, product_id, cart, stripe):
    shop.checkout_with_stripe(cart, stripe.create_payment_method(CHALLENGED_CARD))
    backdate_payments(1100)
    expire_payments()
    assert Order.objects.get().status == "unknown"
    assert shop.get_stock(product_id) == 8


@pytest.mark.parametrize("faults", [{"lose_every": 1}, {"fail_writes": True}])
def test_lost_response_settles_with_one_charge(shop, cart, stripe, faults):
    stripe.set_faults(**faults)
    assert shop.checkout_with_stripe(cart, stripe.create_payment_method()).status_code == 200
    assert get_charged_amounts(stripe) == [900]


def test_outage_keeps_stock_counts_failures_and_survives_a_restart(shop, product_id, cart, stripe, settings):
    settings.ARGOS_AUTHORIZER_SECONDS = 0.1
    stripe.set_faults(down=True)
    response = shop.checkout_with_stripe(cart, stripe.create_payment_method())
    assert (response.status_code, response.json()) == (202, {"status": "processing"})
    assert shop.get_stock(product_id) == 8
    wait_until(lambda: len(stripe.get_ledger()["requests"]) > health.MIN_SAMPLE_SIZE)
    cancel_payment_tasks()
    counters.flush_counters()
    health.check_payment_health()
    assert health.get_outage_detail()
    stripe.set_faults()
    resume_payments()
    assert get_cart_order(shop, cart)["status"] == "placed"


def test_order_is_unknown_only_after_two_minutes_and_cannot_be_settled_manually(shop, stripe, unknown_payment):
    backdate_payments(100)
    expire_payments()
    assert Order.objects.get().status == "authorising"
    backdate_payments(30)
    expire_payments()
    assert Order.objects.get().status == "unknown"
    assert shop.post(f"/orders/orders/{unknown_payment.order_id}/settle", json={"was_charged": True}).status_code == 409
    stripe.set_faults()
    resume_payments()
    assert Order.objects.get().status == "placed"


def test_nothing_is_charged_after_the_stock_was_released(shop, product_id, stripe, unknown_payment):
    backdate_payments(1000)
    expire_payments()
    assert shop.get_stock(product_id) == 10
    stripe.set_faults()
    resume_payments()
    assert Order.objects.get().status == "not_charged"
    assert get_charged_amounts(stripe) == []


def test_demo_and_tests_inherit_no_key(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("STRIPE_SECRET_KEY=sk_live_from_file")
    monkeypatch.setenv("STRIPE_SECRET_KEY", "sk_live_from_environment")
    for module, environment in [("argos_site", get_sanitized_environment()), ("tests", dict(os.environ))]:
        command = [sys.executable, "-c", f"import {module}.settings as s; print(repr(s.STRIPE_SECRET_KEY))"]
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
        assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip() == "''"


def test_abandoned_challenges_cannot_hoard_stock(shop, product_id, stripe):
    def open_challenge(quantity):
        cart = shop.create_cart({product_id: quantity})
        response = shop.checkout_with_stripe(cart, stripe.create_payment_method(CHALLENGED_CARD))
        release_challenge_holds()
        return cart, response.json()["client_secret"]

    slow_cart, client_secret = open_challenge(2)
    backdate_payments(200)
    release_challenge_holds()
    assert shop.get_stock(product_id) == 8  # not scarce
    open_challenge(8)
    assert shop.get_stock(product_id) == 2  # scarce, so the overdue challenge lost its hold
    backdate_payments(200)
    release_challenge_holds()
    assert shop.get_stock(product_id) == 10
    open_challenge(10)
    assert shop.get_stock(product_id) == 10  # hoarded, so a new challenge holds nothing
    stripe.complete_challenge(client_secret, success=True)
    resume_payments()
    assert get_cart_order(shop, slow_cart)["status"] == "placed"
    assert shop.get_stock(product_id) == 8
