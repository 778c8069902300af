"""Finds the refunds and disputes that originate at Stripe. Polling finds all; a webhook only finds one sooner."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from itertools import batched
from typing import Any

from django.conf import settings
from django.dispatch import receiver
from django.utils import timezone
lazy import stripe

from argos_site.core.errors import UnavailableError
from argos_site.runtime.event_loop import run_coroutine
from argos_site.runtime.loops import Loop
from argos_site.runtime.scheduler import try_claim_interval
from orders.models import Payment, Refund
from orders.payments.stripe_client import describe_error
from orders.payments.stripe_webhooks import stripe_event_received
from orders.refunds import stripe_api
from orders.refunds.recording import record_dispute_status, record_stripe_refunds
from orders.refunds.stripe_api import StripeRecord, StripeRefund

# The interval in seconds, and the maximum age of refunds and of disputes. A refund can fail for 30 days.
POLLS = [
    (30, timedelta(hours=2), timedelta(hours=2)),
    (3600, timedelta(days=35), timedelta(days=180)),
]
QUERY_BATCH_SIZE = 500

# PaymentIntent ids from webhooks. A restart may lose them, because polling finds the same changes.
_refunded_intent_ids: set[str] = set()
_disputed_intent_ids: set[str] = set()


@receiver(stripe_event_received)
def schedule_lookup(*, event_type: str, payment_intent_id: str, **kwargs: Any) -> None:
    if event_type.startswith(("refund.", "charge.refund")):
        _refunded_intent_ids.add(payment_intent_id)
    elif event_type.startswith("charge.dispute."):
        _disputed_intent_ids.add(payment_intent_id)


def discover_changes() -> None:
    if not settings.STRIPE_SECRET_KEY:
        return
    try:
        _look_up_scheduled_intents()
        for seconds, refund_age, dispute_age in POLLS:
            if try_claim_interval(f"orders.refunds.poll.{seconds}", seconds=seconds):
                now = timezone.now()
                _record_refunds(run_coroutine(stripe_api.list_refunds(since=now - refund_age)))
                _record_disputes(run_coroutine(stripe_api.list_disputes(since=now - dispute_age)))
    except stripe.StripeError as error:
        raise UnavailableError(f"Stripe raised {describe_error(error)}.") from None


def _look_up_scheduled_intents() -> None:
    for _ in range(len(_refunded_intent_ids)):
        _record_refunds(run_coroutine(stripe_api.list_refunds(payment_intent=_refunded_intent_ids.pop())))
    for _ in range(len(_disputed_intent_ids)):
        _record_disputes(run_coroutine(stripe_api.list_disputes(payment_intent=_disputed_intent_ids.pop())))


def _record_refunds(stripe_refunds: Sequence[StripeRefund]) -> None:
    for batch in batched(stripe_refunds, QUERY_BATCH_SIZE, strict=False):
        known = Refund.objects.filter(reference__in=[item.id for item in batch])
        statuses = dict(known.values_list("reference", "status"))
        changed = [item for item in batch if statuses.get(item.id) != item.local_status]
        for payment in _get_charged_payments({item.payment_intent for item in changed}):
            record_stripe_refunds(payment, [item for item in changed if item.payment_intent == payment.reference])


def _record_disputes(disputes: Sequence[StripeRecord]) -> None:
    statuses = stripe_api.get_dispute_statuses(disputes)
    for intent_ids in batched(statuses, QUERY_BATCH_SIZE, strict=False):
        for payment in _get_charged_payments(intent_ids):
            if payment.dispute_status != statuses[payment.reference]:
                record_dispute_status(payment, statuses[payment.reference])


def _get_charged_payments(intent_ids: Collection[str | None]) -> list[Payment]:
    return list(Payment.objects.filter(reference__in=intent_ids, status__in=Payment.CHARGED))


stripe_poller = Loop("Stripe refund poller", discover_changes, interval=2)
