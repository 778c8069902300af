import pytest

from argos_site.bus.alerts import end_condition, report_condition
from argos_site.bus.operations.monitor import check_bus_health
from notify.alerts.silences import add_silence
from notify.models import Alert, Incident
from orders.checkout.conditions import report_unknown_payments
from orders.models import Order, Payment, Refund
from orders.refunds.conditions import report_due_refunds

pytestmark = pytest.mark.usefixtures("webhook_channel")


def test_condition_reminds_until_it_ends_and_its_end_is_announced(advance_and_get_titles, webhook):
    report_condition(type="Fault", detail="First detail.")
    assert advance_and_get_titles() == ["HIGH Fault"]
    report_condition(type="Fault", detail="Current detail.")
    assert advance_and_get_titles(59) == []
    assert advance_and_get_titles(600) == ["Unacknowledged: HIGH Fault"]
    assert "Current detail." in webhook.messages[-1]["message"]
    end_condition(type="Fault")
    assert advance_and_get_titles() == ["Resolved: HIGH Fault"]
    assert advance_and_get_titles(600) == []
    assert Alert.objects.count() == 1


def test_condition_with_ttl_ends_without_a_call(advance_and_get_titles):
    report_condition(type="Fault", detail="", ttl_seconds=30)
    assert advance_and_get_titles(1) == ["HIGH Fault", "Resolved: HIGH Fault"]


def test_condition_that_holds_cannot_be_resolved_manually(shop):
    report_condition(type="Fault", detail="")
    assert shop.post(f"/notify/incidents/{Incident.objects.get().pk}/resolve").status_code == 409


def test_condition_pages_when_it_outlasts_a_silence(advance_and_get_titles):
    add_silence(type="Fault", seconds=600, performed_by="test")
    report_condition(type="Fault", detail="")
    assert advance_and_get_titles(9) == []
    assert advance_and_get_titles(2) == ["HIGH Fault"]


def test_each_queue_has_its_own_incident(event_bus, advance_and_get_titles):
    event_bus.publish_as_peer("alert.exchange", "argos.alert.low", b"invalid")
    event_bus.publish_as_peer("shop.exchange", "shop.event.sold", b"invalid")
    event_bus.failures.clear()
    check_bus_health()
    assert sorted(advance_and_get_titles()) == [
        "HIGH Messages Quarantined: argos.alert.queue",
        "HIGH Messages Quarantined: argos.sales.queue",
    ]


@pytest.fixture
def payment(shop, authorizer):
    shop.checkout(shop.create_cart({shop.add_product(stock=1): 1}))
    return Payment.objects.get()


def test_unknown_payment_is_open_until_it_is_settled(shop, payment, advance_and_get_titles):
    Order.objects.update(status="unknown")
    Payment.objects.update(status="unknown")
    report_unknown_payments()
    assert advance_and_get_titles(600) == [
        "HIGH Payment Outcome Unknown",
        "Unacknowledged: HIGH Payment Outcome Unknown",
    ]
    shop.post(f"/orders/orders/{payment.order_id}/settle", json={"was_charged": False}).raise_for_status()
    report_unknown_payments()
    assert advance_and_get_titles() == ["Resolved: HIGH Payment Outcome Unknown"]


def test_due_refund_is_open_until_it_is_made(payment, advance_and_get_titles):
    Refund.objects.create(order=payment.order, payment=payment, amount=1)
    report_due_refunds()
    assert advance_and_get_titles() == ["HIGH Refund Due"]
    Refund.objects.update(status="made")
    report_due_refunds()
    assert advance_and_get_titles() == ["Resolved: HIGH Refund Due"]
