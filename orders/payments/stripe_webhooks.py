"""Stripe's events are hints: they may come late, twice, out of order or never, so receivers ask Stripe for state."""

from typing import Annotated

import msgspec
from django.conf import settings
from django.dispatch import Signal
lazy import stripe

from argos_site.core.errors import InvalidInputError, UnavailableError

# Sent in a thread with `event_type` and `payment_intent_id`. A receiver should only schedule work.
# If it raises, the response is an error, and Stripe sends the event again.
stripe_event_received = Signal()

type _StripeId = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]  # PostgreSQL cannot compare text with NUL


class _Subject(msgspec.Struct):
    object: str = ""
    id: _StripeId | None = None
    payment_intent: _StripeId | None = None


class _EventData(msgspec.Struct):
    object: _Subject = msgspec.field(default_factory=_Subject)


class _Event(msgspec.Struct):
    type: str
    data: _EventData = msgspec.field(default_factory=_EventData)


def receive_stripe_event(*, body: bytes, signature: str) -> None:
    if not settings.STRIPE_WEBHOOK_SECRET:
        raise UnavailableError("The event cannot be verified, because STRIPE_WEBHOOK_SECRET is not set.")
    if not _is_signature_valid(body, signature):
        raise InvalidInputError("Stripe-Signature is missing or expired, or does not match the JSON body.")
    try:
        event = msgspec.json.decode(body, type=_Event)
    except msgspec.DecodeError as error:
        raise InvalidInputError(f"The body is not a Stripe event: {error}") from None
    subject = event.data.object
    if intent_id := subject.id if subject.object == "payment_intent" else subject.payment_intent:
        stripe_event_received.send(None, event_type=event.type, payment_intent_id=intent_id)


def _is_signature_valid(body: bytes, signature: str) -> bool:
    if not signature.isascii():  # Stripe's comparison would raise TypeError
        return False
    try:
        stripe.WebhookSignature.verify_header(
            body, signature, settings.STRIPE_WEBHOOK_SECRET, stripe.Webhook.DEFAULT_TOLERANCE
        )
    except stripe.SignatureVerificationError, UnicodeDecodeError:
        return False
    return True
