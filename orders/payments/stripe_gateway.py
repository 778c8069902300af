"""The Stripe requests of a payment. Each raises `stripe.StripeError` when it has no definite result."""

from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone
lazy import stripe

from argos_site.core.errors import InvalidInputError
from orders.models import Payment
from orders.payments.cards import PaymentMethod
from orders.payments.gateway import AuthorizationResult
from orders.payments.stripe_client import REQUEST_TIMEOUT_SECONDS, call_stripe, iter_stripe_objects, to_minor_units

IN_FLIGHT_PERIOD = timedelta(seconds=3 * REQUEST_TIMEOUT_SECONDS)  # how long Stripe may still act on a sent request
MAX_REPLAY_PERIOD = timedelta(hours=23)  # Stripe may forget an idempotency key after 24 hours
MAX_CLOCK_SKEW_SECONDS = 300

_FINAL_RESULTS = {
    "succeeded": AuthorizationResult.APPROVED,
    "requires_payment_method": AuthorizationResult.DECLINED,
    "canceled": AuthorizationResult.DECLINED,
}


class Authorization(NamedTuple):
    result: AuthorizationResult
    reference: str = ""
    client_secret: str = ""  # only while 3-D Secure is required
    error_code: str = ""


class ChargeDeadlineError(Exception):
    """The charge was not sent, because the payment's stock may be released."""


def get_charge_deadline(payment: Payment) -> datetime:
    return payment.created_at + min(timedelta(seconds=settings.ARGOS_HOLD_SECONDS), MAX_REPLAY_PERIOD)


async def retrieve_card(payment_method: str, *, priority: float) -> PaymentMethod:
    """Raise an ArgosError if the card cannot be used. This charges nothing."""
    try:
        method = await call_stripe(
            lambda client: client.v1.payment_methods.retrieve_async(payment_method),
            endpoint="payment_methods.retrieve",
            priority=priority,
        )
    except stripe.InvalidRequestError:
        raise InvalidInputError("payment_method: Stripe does not know this id.") from None
    if method.type != "card" or method.card is None:
        raise InvalidInputError(f"payment_method: expected the type card, got {method.type}.")
    return PaymentMethod(method.id, (method.card.fingerprint or method.id)[:32], method.card.last4)


class StripeGateway:
    """Older payments go first in the rate limiter's queue, so a started purchase finishes before a new one."""

    def __init__(self, payment: Payment) -> None:
        self._payment = payment
        self._priority = payment.created_at.timestamp()
        self._call_stripe = partial(call_stripe, priority=self._priority)

    async def authorize(self, *, sent_at: datetime) -> Authorization:
        """Safe to repeat: the idempotency key replays the first response. After the deadline, it only searches."""
        try:
            intent = await self._call_stripe(self._create_intent, endpoint="payment_intents.create")
        except ChargeDeadlineError:
            return await self._search_intents(sent_at, last_sent_at=get_charge_deadline(self._payment))
        except stripe.CardError as error:
            declined_intent = error.error and error.error.payment_intent
            return Authorization(AuthorizationResult.DECLINED, declined_intent.id if declined_intent else "")
        except stripe.InvalidRequestError as error:
            return Authorization(AuthorizationResult.INVALID_CARD, error_code=error.code or "invalid_request_error")
        except stripe.APIError as error:
            if (error.headers or {}).get("Idempotent-Replayed") != "true":
                raise
            return await self._search_intents(sent_at, last_sent_at=sent_at)  # the key replays this 500 for ever
        return _build_authorization(intent)

    async def refresh_authorization(self, *, sent_at: datetime) -> Authorization:
        """Cancel a failed or expired challenge, because its `client_secret` could still confirm the intent."""
        intent_id = self._payment.reference
        intent = await self._call_stripe(
            lambda client: client.v1.payment_intents.retrieve_async(intent_id), endpoint="payment_intents.retrieve"
        )
        is_expired = timezone.now() > sent_at + timedelta(seconds=settings.ARGOS_HOLD_SECONDS)
        if intent.status == "requires_payment_method" or (is_expired and intent.status.startswith("requires_")):
            intent = await self._call_stripe(
                lambda client: client.v1.payment_intents.cancel_async(intent_id), endpoint="payment_intents.cancel"
            )
        return _build_authorization(intent)

    async def _create_intent(self, client: stripe.StripeClient) -> stripe.PaymentIntent:
        payment = self._payment
        if timezone.now() >= get_charge_deadline(payment):  # checked here, after the wait for the rate limiter
            raise ChargeDeadlineError
        parameters: stripe.params.PaymentIntentCreateParams = {
            "amount": to_minor_units(payment.amount, payment.currency),
            "currency": payment.currency.lower(),
            "payment_method": payment.payment_method,
            "allowed_payment_method_types": ["card"],
            "confirm": True,
            "use_stripe_sdk": True,
            "metadata": {"order_id": str(payment.order_id), "payment_key": payment.key},
        }
        if payment.stripe_customer:
            parameters["customer"], parameters["off_session"] = payment.stripe_customer, True
        return await client.v1.payment_intents.create_async(parameters, {"idempotency_key": payment.key})

    async def _search_intents(self, sent_at: datetime, *, last_sent_at: datetime) -> Authorization:
        """Use the list endpoint, because the search endpoint is only eventually consistent."""
        is_conclusive = timezone.now() > last_sent_at + IN_FLIGHT_PERIOD
        created = {
            "gte": int(sent_at.timestamp()) - MAX_CLOCK_SKEW_SECONDS,
            "lte": int(get_charge_deadline(self._payment).timestamp()) + MAX_CLOCK_SKEW_SECONDS,
        }
        async for intent in iter_stripe_objects("payment_intents", {"created": created}, priority=self._priority):
            if intent.to_dict()["metadata"].get("payment_key") == self._payment.key:
                return _build_authorization(intent)
        return Authorization(AuthorizationResult.NOT_PROCESSED if is_conclusive else AuthorizationResult.UNKNOWN)


def _build_authorization(intent: stripe.PaymentIntent) -> Authorization:
    client_secret = intent.client_secret if intent.status == "requires_action" else None
    return Authorization(_FINAL_RESULTS.get(intent.status, AuthorizationResult.PENDING), intent.id, client_secret or "")
