"""The Stripe requests that save an entry's card. Each is idempotent, and none charges the card."""

from functools import partial
from typing import NamedTuple

lazy import stripe

from orders.models import DrawEntry
from orders.payments.stripe_client import call_stripe

Status = DrawEntry.Status

_STATUSES = {
    "succeeded": Status.ENTERED,
    "requires_payment_method": Status.CARD_NOT_SAVED,
    "canceled": Status.CARD_NOT_SAVED,
}


class CardSetup(NamedTuple):
    status: DrawEntry.Status
    stripe_customer: str = ""
    setup_intent: str = ""
    client_secret: str = ""


async def save_card(entry: DrawEntry) -> CardSetup:
    """Start or poll the SetupIntent. Raise `stripe.StripeError` if there is no definite result."""
    call = partial(call_stripe, priority=entry.created_at.timestamp())
    if entry.setup_intent:
        intent = await call(
            lambda client: client.v1.setup_intents.retrieve_async(entry.setup_intent),
            endpoint="setup_intents.retrieve",
        )
        return _build_setup(intent, entry.stripe_customer)
    metadata = {"draw_entry_id": str(entry.pk)}
    customer = await call(
        lambda client: client.v1.customers.create_async(
            {"metadata": metadata}, {"idempotency_key": f"{entry.key}-customer"}
        ),
        endpoint="customers.create",
    )
    parameters: stripe.params.SetupIntentCreateParams = {
        "customer": customer.id,
        "payment_method": entry.payment_method,
        "allowed_payment_method_types": ["card"],
        "usage": "off_session",
        "confirm": True,
        "use_stripe_sdk": True,
        "metadata": metadata,
    }
    try:
        intent = await call(
            lambda client: client.v1.setup_intents.create_async(parameters, {"idempotency_key": f"{entry.key}-setup"}),
            endpoint="setup_intents.create",
        )
    except stripe.CardError, stripe.InvalidRequestError:
        return CardSetup(Status.CARD_NOT_SAVED, customer.id)
    return _build_setup(intent, customer.id)


def _build_setup(intent: stripe.SetupIntent, stripe_customer: str) -> CardSetup:
    client_secret = intent.client_secret if intent.status == "requires_action" else None
    return CardSetup(_STATUSES.get(intent.status, Status.SAVING_CARD), stripe_customer, intent.id, client_secret or "")
