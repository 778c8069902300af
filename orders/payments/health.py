"""Detects an outage of the payment provider from the results of all processes' gateway calls."""

from collections import Counter
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from django.urls import reverse

from argos_site.bus.alerts import end_condition, get_active_conditions, report_condition
from argos_site.bus.events import Severity
from argos_site.runtime import counters
from orders.payments.gateway import AuthorizationResult

ALERT_TYPE = "Payments Failing"
MIN_SAMPLE_SECONDS = 10
MIN_SAMPLE_SIZE = 5
OUTAGE_FAILURE_RATIO = 0.5
RECOVERY_FAILURE_RATIO = 0.1  # far below the other ratio, so that a partial outage does not page repeatedly

# A declined or invalid card is a valid response from a working provider.
FAILURE_LABELS = {result.name.lower() for result in (AuthorizationResult.NOT_PROCESSED, AuthorizationResult.UNKNOWN)}


class PaymentSample(NamedTuple):
    attempt_count: int
    failure_count: int


def count_payment_attempt(result: AuthorizationResult) -> None:
    counters.increment_counter(counters.PAYMENT_ATTEMPTS, result.name.lower())


def get_recent_sample() -> PaymentSample:
    """Cover MIN_SAMPLE_SECONDS, and as many older periods as a shop with little traffic needs for MIN_SAMPLE_SIZE."""
    buckets = counters.get_recent_buckets(counters.PAYMENT_ATTEMPTS, seconds=counters.RETENTION_SECONDS)
    oldest_required_period = counters.get_current_period() - MIN_SAMPLE_SECONDS
    counts = Counter[str]()
    for period, period_buckets in groupby(buckets.order_by("-period"), attrgetter("period")):
        if period < oldest_required_period and counts.total() >= MIN_SAMPLE_SIZE:
            break
        counts.update({bucket.label: bucket.value for bucket in period_buckets})
    return PaymentSample(counts.total(), sum(counts[label] for label in FAILURE_LABELS))


def check_payment_health() -> None:
    """Report or end the outage. A sample that is too small changes nothing: no traffic does not prove a recovery."""
    attempt_count, failure_count = get_recent_sample()
    if attempt_count < MIN_SAMPLE_SIZE:
        return
    if failure_count >= MIN_SAMPLE_SIZE and failure_count > attempt_count * OUTAGE_FAILURE_RATIO:
        report_condition(
            type=ALERT_TYPE,
            severity=Severity.CRITICAL,
            detail=f"{failure_count} of the last {attempt_count} calls to the payment provider failed.",
            link=reverse("admin:orders_order_changelist"),
        )
    elif failure_count <= attempt_count * RECOVERY_FAILURE_RATIO:
        end_condition(type=ALERT_TYPE)


def get_outage_detail() -> str | None:
    """Return None unless an outage is in progress."""
    return get_active_conditions().filter(type=ALERT_TYPE).values_list("detail", flat=True).first()
