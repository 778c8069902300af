"""Refunds, disputes and `reconcile`, against the Stripe stand-in."""

from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from argos_site.bus.alerts import get_active_conditions
from argos_site.models import JobRun
from orders.models import Order, OrderEvent, Payment, Refund
from orders.payments import stripe_client
from orders.refunds import conditions, sending
from orders.refunds.discovery import discover_changes
from orders.refunds.recording import record_stripe_refunds
from tests.support.commands import run_command
from tests.support.payments import get_refunded_amounts, place_stripe_order, post_refund, run_order_action
from tests.support.stripe_stand_in import send_webhook
from tests.support.waiting import map_concurrently


def create_intent(stand_in, amount=900, currency="usd"):
    form = {"amount": amount, "currency": currency, "confirm": "true"}
    form["payment_method"] = stand_in.create_payment_method()
    return stand_in.post("/v1/payment_intents", data=form).raise_for_status().json()["id"]


@pytest.fixture
def payment(shop, product_id, stripe_stand_in):
    """Return the Stripe payment of an unshipped order of 2 units, for 9.00."""
    place_stripe_order(shop, stripe_stand_in, {product_id: 2})
    return Payment.objects.get()


def refund_at_stripe(stand_in, payment, amount):
    form = {"payment_intent": payment.reference, "amount": amount}
    return stand_in.post("/v1/refunds", data=form).raise_for_status().json()


def get_statuses():
    return [refund.status for refund in Refund.objects.all()]


def send_without_backoff():
    Refund.objects.update(next_attempt_at=timezone.now())
    sending.send_due_refunds()


def poll_stripe():
    JobRun.objects.all().delete()
    discover_changes()


def get_condition_types():
    conditions.report_due_refunds()
    conditions.report_failed_refunds()
    conditions.report_disputes()
    return [condition.type for condition in get_active_conditions()]


def get_difference_kinds(*arguments):
    with pytest.raises(CommandError) as raised:
        call_command("reconcile", *arguments, stdout=(output := StringIO()))
    assert raised.value.returncode == 1
    return sorted(line.split()[0] for line in output.getvalue().splitlines()[1:])


def test_cancellation_refunds_the_remainder_without_paging(shop, payment, stripe_stand_in):
    post_refund(shop, payment.order_id, amount=2.5)
    sending.send_due_refunds()
    shop.close_shipment(payment.order_id, "cancel")
    assert get_condition_types() == []
    sending.send_due_refunds()
    assert get_refunded_amounts(stripe_stand_in) == [250, 650]
    assert shop.get(f"/orders/orders/{payment.order_id}").json()["refund"] == "made"
    assert "agree" in run_command("reconcile")


def test_zero_decimal_currency(shop, payment, stripe_stand_in):
    Payment.objects.update(currency="JPY", amount=900, reference=create_intent(stripe_stand_in, 900, "jpy"))
    assert post_refund(shop, payment.order_id, amount=0.5).status_code == 400
    post_refund(shop, payment.order_id, amount=300)
    sending.send_due_refunds()
    assert get_refunded_amounts(stripe_stand_in) == [300]


@pytest.mark.parametrize("faults", [{"lose_every": 1}, {"fail_writes": True}, {"per_second": 0}, {"down": True}])
def test_retry_after_key_expiry_refunds_once(shop, payment, stripe_stand_in, monkeypatch, faults):
    monkeypatch.setattr(stripe_client, "RATE_LIMIT_RETRY_SECONDS", ())
    post_refund(shop, payment.order_id, amount=2)
    stripe_stand_in.set_faults(**faults)
    sending.send_due_refunds()
    assert get_statuses() == ["due"]
    stripe_stand_in.set_faults()
    stripe_stand_in.post("/_expire_keys").raise_for_status()
    send_without_backoff()
    assert get_refunded_amounts(stripe_stand_in) == [200]
    assert get_statuses() == ["made"]


def test_crash_before_recording_the_response_refunds_once(shop, payment, stripe_stand_in, monkeypatch):
    def crash_on_response(payment, stripe_refunds):
        if stripe_refunds:
            raise SystemExit
        return record_stripe_refunds(payment, stripe_refunds)

    post_refund(shop, payment.order_id, amount=2)
    with monkeypatch.context() as patch:
        patch.setattr(sending, "record_stripe_refunds", crash_on_response)
        with pytest.raises(SystemExit):
            sending.send_due_refunds()
    stripe_stand_in.post("/_expire_keys").raise_for_status()
    send_without_backoff()
    assert get_refunded_amounts(stripe_stand_in) == [200]
    assert get_statuses() == ["made"]


def test_concurrent_senders_refund_once(shop, payment, stripe_stand_in, monkeypatch):
    post_refund(shop, payment.order_id, amount=2)
    stripe_stand_in.set_faults(delay=0.05)
    monkeypatch.setattr(sending, "_claim_payments", lambda: [payment])  # as if each claim had expired
    map_concurrently(lambda _: sending.send_due_refunds(), range(4), threads=4)
    assert get_refunded_amounts(stripe_stand_in) == [200]
    assert OrderEvent.objects.filter(step="refunded").count() == 1


def test_overdue_refund_pages_and_cannot_be_marked_as_made(shop, admin_client, payment):
    post_refund(shop, payment.order_id, amount=2)
    Refund.objects.update(created_at=timezone.now() - conditions.OVERDUE_AFTER)
    run_order_action(admin_client, "mark_refunded", payment.order_id)
    assert get_condition_types() == ["Refund Due"]


def test_rejected_refund_pages_until_dismissed(shop, admin_client, payment, stripe_stand_in):
    post_refund(shop, payment.order_id, amount=6)
    refund_at_stripe(stripe_stand_in, payment, 600)
    sending.send_due_refunds()
    assert get_statuses() == ["failed", "made"]
    run_order_action(admin_client, "mark_refunded", payment.order_id)  # 6 + 6 would exceed the payment
    assert get_condition_types() == ["Refund Failed"]
    run_order_action(admin_client, "dismiss_refund", payment.order_id)
    assert get_condition_types() == []


def test_due_refund_is_cancelled_by_a_whole_refund_at_stripe(shop, payment, stripe_stand_in):
    shop.close_shipment(payment.order_id, "cancel")
    refund_at_stripe(stripe_stand_in, payment, 900)
    sending.send_due_refunds()
    assert get_statuses() == ["cancelled", "made"]
    assert get_condition_types() == []


def test_refund_that_fails_later_pages_until_made_manually(shop, admin_client, payment, stripe_stand_in):
    post_refund(shop, payment.order_id, amount=2)
    sending.send_due_refunds()
    stripe_stand_in.patch(f"/_refunds/{Refund.objects.get().reference}", json={"status": "failed"})
    poll_stripe()
    assert get_condition_types() == ["Refund Failed"]
    post_refund(shop, payment.order_id, amount=7)
    run_order_action(admin_client, "mark_refunded", payment.order_id)
    poll_stripe()
    assert get_statuses() == ["made", "due"]
    assert Order.objects.get().status == "cancelled"
    assert "agree" in run_command("reconcile")


def test_polling_imports_refunds_once_and_stops_the_shipment(shop, payment, stripe_stand_in, monkeypatch):
    monkeypatch.setattr(stripe_client, "PAGE_SIZE", 2)
    for amount in (200, 300, 400):
        refund_at_stripe(stripe_stand_in, payment, amount)
    poll_stripe()
    poll_stripe()
    assert sorted(refund.amount for refund in Refund.objects.all()) == [2, 3, 4]
    assert Order.objects.get().status == "cancelled"


def test_webhooks_import_refunds_and_disputes_between_polls(shop, payment, stripe_stand_in):
    poll_stripe()
    refund = refund_at_stripe(stripe_stand_in, payment, 200)
    dispute = stripe_stand_in.put(f"/_disputes/{payment.reference}", json={"status": "needs_response"}).json()
    discover_changes()
    assert get_statuses() == []
    for event_type, subject in [("refund.created", refund), ("charge.dispute.created", dispute)] * 2:
        send_webhook(shop, event_type, subject).raise_for_status()
        discover_changes()
    assert get_statuses() == ["made"]
    assert get_condition_types() == ["Payment Disputed"]
    stripe_stand_in.put(f"/_disputes/{payment.reference}", json={"status": "won"})
    poll_stripe()
    assert shop.get(f"/orders/orders/{payment.order_id}").json()["dispute_status"] == "won"
    assert get_condition_types() == []


def test_reconcile_names_each_difference(shop, payment, stripe_stand_in):
    post_refund(shop, payment.order_id, amount=2)
    assert "agree" in run_command("reconcile")  # the refund is in progress
    sending.send_due_refunds()
    Refund.objects.update(amount=3)
    Refund.objects.create(order=payment.order, payment=payment, amount=1, status="made")
    Payment.objects.update(amount=8)
    refund_at_stripe(stripe_stand_in, payment, 100)
    create_intent(stripe_stand_in)
    stripe_stand_in.put(f"/_disputes/{payment.reference}", json={"status": "lost"})
    assert get_difference_kinds() == [
        "charge_amount_differs",
        "charge_missing_in_argos",
        "dispute_differs",
        "refund_amount_differs",
        "refund_missing_at_stripe",
        "refund_missing_in_argos",
    ]
    assert "agree" in run_command("reconcile", "--since", (timezone.now() + timedelta(minutes=1)).isoformat())


def test_reconcile_finds_missing_charges_and_reports_an_outage(payment, stripe_stand_in):
    Payment.objects.update(status="not_charged")
    assert get_difference_kinds() == ["charge_missing_in_argos"]
    Payment.objects.update(status="approved")
    stripe_stand_in.post("/_reset")
    assert get_difference_kinds("--since", "2020-01-01") == ["charge_missing_at_stripe"]
    stripe_stand_in.set_faults(down=True)
    with pytest.raises(CommandError, match="did not finish") as raised:
        run_command("reconcile")
    assert raised.value.returncode == 2
