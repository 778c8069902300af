"""Sends due refunds to Stripe, and follows the pending ones.

Each attempt first lists the payment's refunds and matches them by metadata. That finds a refund whose response was
lost, even after Stripe has expired its idempotency key. The key itself deduplicates concurrent attempts.
"""

import asyncio
import logging
from collections.abc import Coroutine, Iterable
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
lazy import stripe

from argos_site.core.errors import ArgosError, InvalidInputError
from argos_site.runtime.event_loop import run_coroutine
from argos_site.runtime.loops import Loop
from orders.models import Payment, Refund
from orders.payments.stripe_client import describe_error
from orders.refunds import stripe_api
from orders.refunds.recording import record_rejection, record_stripe_refunds

logger = logging.getLogger(__name__)

BATCH_SIZE = 20
MIN_RETRY_DELAY = timedelta(seconds=3)
MAX_RETRY_DELAYS: dict[str, timedelta] = {
    Refund.Status.DUE: timedelta(minutes=1),
    Refund.Status.PENDING: timedelta(hours=1),
}


def send_due_refunds() -> bool:
    """Process one batch. Return whether there may be another."""
    payments, due_refunds = _claim_payments(), []
    listings = _run_concurrently(stripe_api.list_refunds(payment_intent=payment.reference) for payment in payments)
    for payment, listing in zip(payments, listings, strict=True):
        if isinstance(listing, Exception):
            _record_retryable_error(payment.refunds.all(), listing)
        else:
            due_refunds += record_stripe_refunds(payment, listing)
    for refund, outcome in zip(due_refunds, _run_concurrently(map(stripe_api.create_refund, due_refunds)), strict=True):
        if isinstance(outcome, stripe.InvalidRequestError | stripe.CardError | InvalidInputError):
            record_rejection(refund, error=str(outcome))
        elif isinstance(outcome, Exception):
            _record_retryable_error(Refund.objects.filter(pk=refund.pk), outcome)
        else:
            record_stripe_refunds(refund.payment, [outcome])
    return bool(payments)


def _claim_payments() -> list[Payment]:
    """Schedule the next attempt before making this one, so that it follows a crash too."""
    now = timezone.now()
    refunds = Refund.objects.filter(
        status__in=Refund.IN_PROGRESS, payment__provider=Payment.Provider.STRIPE, next_attempt_at__lte=now
    )
    if not refunds.exists():  # a transaction would wait for SQLite's write lock on every idle poll
        return []
    with transaction.atomic():
        locked = refunds.select_for_update(skip_locked=True, of=["self"]).select_related("payment")
        claimed = list(locked.order_by("next_attempt_at")[:BATCH_SIZE])
        for refund in claimed:
            backoff = MIN_RETRY_DELAY + (now - refund.created_at) / 4
            refund.next_attempt_at = now + min(backoff, MAX_RETRY_DELAYS[refund.status])
        Refund.objects.bulk_update(claimed, ["next_attempt_at"])
    return list({refund.payment for refund in claimed})


def _run_concurrently[Result](calls: Iterable[Coroutine[Any, Any, Result]]) -> list[Result | Exception]:
    async def capture_error(call: Coroutine[Any, Any, Result]) -> Result | Exception:
        try:
            return await call
        except (stripe.StripeError, ArgosError) as error:
            return error

    async def gather_outcomes() -> list[Result | Exception]:
        return await asyncio.gather(*map(capture_error, pending_calls))

    pending_calls = list(calls)
    return run_coroutine(gather_outcomes()) if pending_calls else []


def _record_retryable_error(refunds: QuerySet[Refund], error: Exception) -> None:
    description = describe_error(error)
    logger.warning("A refund will be retried after %s", description)
    refunds.filter(status=Refund.Status.DUE).update(error=description)


refund_sender = Loop("refund sender", send_due_refunds, interval=1)
