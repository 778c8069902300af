import pytest

from argos_site.models import CounterBucket
from argos_site.runtime import counters
from orders.doctor import check_orders
from orders.panels import render_payments
from orders.payments.health import check_payment_health, get_outage_detail

pytestmark = pytest.mark.usefixtures("event_bus")


def record_attempts(*, age_seconds=0, **counts):
    period = counters.get_current_period() - age_seconds
    for label, count in counts.items():
        CounterBucket.objects.create(name=counters.PAYMENT_ATTEMPTS.name, label=label, period=period, value=count)
    check_payment_health()


@pytest.mark.parametrize(
    ("counts", "is_outage"),
    [
        ({"not_processed": 90}, True),
        ({"unknown": 6, "approved": 4}, True),
        ({"declined": 80, "invalid_card": 10}, False),
        ({"unknown": 10, "approved": 90}, False),
        ({"not_processed": 4}, False),
    ],
)
def test_outage_needs_mostly_provider_failures(counts, is_outage):
    record_attempts(**counts)
    assert bool(get_outage_detail()) == is_outage


def test_outage_is_detected_at_one_checkout_per_minute():
    record_attempts(age_seconds=600, approved=1000)
    for minutes in range(5, 0, -1):
        record_attempts(age_seconds=minutes * 60, not_processed=1)
    assert get_outage_detail() == "5 of the last 5 calls to the payment provider failed."


def test_outage_ends_only_after_successful_attempts():
    record_attempts(age_seconds=600, not_processed=20)
    CounterBucket.objects.all().delete()
    record_attempts(age_seconds=300)
    assert get_outage_detail()
    record_attempts(age_seconds=200, not_processed=4, approved=6)
    assert get_outage_detail()
    record_attempts(approved=5)
    assert get_outage_detail() is None


def test_doctor_and_dashboard_show_outage(rf):
    record_attempts(not_processed=90)
    assert any("90 of the last 90" in finding.problem and finding.is_fault for finding in check_orders())
    assert "90 of the last 90" in render_payments(rf.get("/"))
