"""Takes a reserved Stripe payment through its steps: fingerprint, admit, charge, record.

Each step is idempotent, so a second process that resumes the same payment cannot charge it again.
"""

import asyncio
import logging
import random
from contextlib import suppress

from django.conf import settings
from django.utils import timezone
lazy import stripe

from argos_site.core.errors import ArgosError, InvalidInputError, OutcomeUnknownError, UnavailableError
from argos_site.core.logs import request_id
from argos_site.db.writer import WriteBatcher
from argos_site.runtime.event_loop import run_coroutine, start_task
from orders.checkout import stripe_state
from orders.checkout.stripe_state import Admission, CardLookup, StripeResult
from orders.models import Payment
from orders.payments.cards import PaymentMethod
from orders.payments.gateway import AuthorizationResult
from orders.payments.health import count_payment_attempt
from orders.payments.polling import claim_due_rows
from orders.payments.stripe_client import describe_error
from orders.payments.stripe_gateway import StripeGateway, get_charge_deadline, retrieve_card

logger = logging.getLogger(__name__)

MIN_RETRY_SECONDS = 0.25
MAX_RETRY_SECONDS = 10

_admission_writer = WriteBatcher[CardLookup, Admission](stripe_state.admit_payments, is_priority=True)
_result_writer = WriteBatcher[StripeResult, None](stripe_state.record_stripe_results, is_priority=True)
_lease_writer = WriteBatcher[int, None](stripe_state.renew_leases)
_tasks: dict[str, asyncio.Task[ArgosError | None]] = {}  # by payment key


def start_payment_task(payment: Payment) -> asyncio.Task[ArgosError | None]:
    """Return this process's one task for the payment. Its result is the reason for a refusal, if there was one."""
    if payment.key not in _tasks:
        _tasks[payment.key] = start_task(_process_payment(payment))
    return _tasks[payment.key]


def resume_stripe_payments() -> None:
    """Poll the payments that wait for 3-D Secure, and take over those whose process has died."""

    async def start_tasks(payments: list[Payment]) -> None:
        for payment in payments:
            start_payment_task(payment)

    if settings.STRIPE_SECRET_KEY and (payments := claim_due_rows(Payment, lease_period=stripe_state.LEASE_PERIOD)):
        run_coroutine(start_tasks(payments))


async def _process_payment(payment: Payment) -> ArgosError | None:
    lease_renewal, retry_seconds = asyncio.create_task(_renew_lease(payment)), MIN_RETRY_SECONDS
    try:
        while True:
            try:
                if payment.sent_at is None:
                    lookup = CardLookup(payment, await _look_up_card(payment))
                    payment, refusal = await _admission_writer.submit(lookup)
                    if refusal:
                        return refusal
                return await _charge_and_record(payment)
            except stripe.StripeError as error:
                _report_failure(payment, error)
            except UnavailableError, OutcomeUnknownError:
                pass  # the database writer logs its own outage
            await asyncio.sleep(retry_seconds * random.uniform(0.5, 1.5))
            retry_seconds = min(2 * retry_seconds, MAX_RETRY_SECONDS)
    finally:
        lease_renewal.cancel()
        del _tasks[payment.key]


async def _look_up_card(payment: Payment) -> PaymentMethod | ArgosError:
    try:
        if timezone.now() < get_charge_deadline(payment):
            return await retrieve_card(payment.payment_method, priority=payment.created_at.timestamp())
    except InvalidInputError as refusal:
        return refusal
    except (stripe.AuthenticationError, stripe.PermissionError) as error:  # a retry cannot correct the key
        _report_failure(payment, error)
    return UnavailableError("The payment service cannot be reached. Nothing was charged; try again.")


async def _charge_and_record(payment: Payment) -> ArgosError | None:
    if payment.sent_at is None or payment.status not in Payment.UNSETTLED:
        return None
    if payment.reference:
        authorization = await StripeGateway(payment).refresh_authorization(sent_at=payment.sent_at)
    else:
        authorization = await StripeGateway(payment).authorize(sent_at=payment.sent_at)
        count_payment_attempt(authorization.result)
    await _result_writer.submit(StripeResult(payment, authorization, request_id.get()))
    if authorization.error_code:
        return InvalidInputError(f"Stripe refused the payment with {authorization.error_code}. Nothing was charged.")
    return None


def _report_failure(payment: Payment, error: stripe.StripeError) -> None:
    logger.warning("Stripe failed for order %d: %s", payment.order_id, describe_error(error))
    if not payment.reference:  # successful polls are not counted either
        count_payment_attempt(AuthorizationResult.UNKNOWN if payment.sent_at else AuthorizationResult.NOT_PROCESSED)


async def _renew_lease(payment: Payment) -> None:
    interval = stripe_state.LEASE_PERIOD.total_seconds() / 3
    while True:
        await asyncio.sleep(interval - timezone.now().timestamp() % interval)  # aligned, to share one transaction
        with suppress(UnavailableError, OutcomeUnknownError):
            await _lease_writer.submit(payment.pk)
