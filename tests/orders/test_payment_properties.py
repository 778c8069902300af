"""Property tests of a buyer's details, Stripe's amounts and Stripe's webhook."""

import json
from decimal import Decimal
from email import message_from_bytes, policy
from unittest.mock import patch

import pycountry
import pytest
from django.core.mail import EmailMessage
from django.test import override_settings
from hypothesis import example, given
from hypothesis import strategies as st

from argos_site.bus.order_events import ShippingAddress
from argos_site.core.errors import InvalidFieldsError, InvalidInputError
from orders.checkout.buyers import parse_buyer
from orders.payments.stripe_client import from_minor_units, to_minor_units
from orders.payments.stripe_webhooks import receive_stripe_event, stripe_event_received
from tests.support.stripe_stand_in import WEBHOOK_SECRET, sign_webhook

EVENT = {"type": "payment_intent.succeeded", "data": {"object": {"object": "payment_intent", "id": "pi_1"}}}
EVENT_BODY = json.dumps(EVENT).encode()

local_parts = st.text("qZ.+=?'", min_size=1, max_size=6) | st.text('qZ@,\\" \v\x01', max_size=4).map('"{}"'.format)
domains = st.text("qZü。\u2028\u200b\N{FULLWIDTH COMMERCIAL AT}", min_size=1, max_size=3).map("{}.example".format)
json_values = st.recursive(
    st.none() | st.integers() | st.sampled_from(["payment_intent", "pi_1", "v2.core.event", "pi_\0", "\ud800"]),
    lambda values: (
        st.lists(values, max_size=1)
        | st.dictionaries(st.sampled_from(["type", "data", "object", "id", "payment_intent"]), values)
    ),
    max_leaves=4,
)


@given(st.builds("{}@{}".format, local_parts, domains) | st.emails())
def test_accepted_email_is_one_recipient_and_rejected_email_is_not_quoted(email):
    try:
        buyer = parse_buyer(email=f" {email} ")
    except InvalidFieldsError as error:
        messages = error.messages
    else:
        assert buyer.email == email
        assert buyer.email.isprintable()
        message = EmailMessage(to=[buyer.email], from_email="shop@example.com").message(policy=policy.SMTPUTF8)
        assert len(message_from_bytes(message.as_bytes(), policy=policy.SMTPUTF8)["To"].addresses) == 1
        return
    assert messages == {"email": "expected an address such as name@example.com"}


@given(st.text("deGBß ", max_size=3), st.text("deGB ", max_size=2))
def test_accepted_buyer_has_one_iso_country_and_parses_to_itself(address_country, country):
    address = ShippingAddress(name="A", line1="B", city="C", country=address_country.strip() or "DE")
    try:
        buyer = parse_buyer(shipping_address=address, country=country)
    except InvalidFieldsError as error:
        field_names = error.fields
    else:
        assert pycountry.countries.get(alpha_2=address.country).alpha_2 == buyer.country
        assert buyer.shipping_address.country == buyer.country
        assert country.strip().upper() in ("", buyer.country)
        assert parse_buyer(**buyer._asdict()) == buyer
        return
    assert field_names <= {"country", "shipping_address.country"}


@pytest.mark.parametrize(
    ("currency", "smallest_amount", "factor"),
    [("usd", "0.01", 100), ("JPY", "1", 1), ("ISK", "1", 100), ("KWD", "0.001", 1000)],
)
@given(amount=st.integers(0, 4).flatmap(lambda places: st.decimals(0, 10**12, places=places)))
def test_amount_is_converted_exactly_or_rejected(currency, smallest_amount, factor, amount):
    if amount % Decimal(smallest_amount):
        with pytest.raises(InvalidInputError, match=currency.upper()):
            to_minor_units(amount, currency)
    else:
        assert to_minor_units(amount, currency) == amount * factor
        assert from_minor_units(to_minor_units(amount, currency), currency) == amount


def receive_event(body, signature):
    """Return the arguments of each `stripe_event_received` signal, or None if the event is rejected."""
    with override_settings(STRIPE_WEBHOOK_SECRET=WEBHOOK_SECRET), patch.object(stripe_event_received, "send") as send:
        try:
            receive_stripe_event(body=body, signature=signature)
        except InvalidInputError:
            send.assert_not_called()
            return None
    return [call.kwargs for call in send.call_args_list]


@given(st.lists(st.sampled_from(["t=", "v1=", "v0=", ",", "=", "1", "-", "9" * 5000, "é", "\0", " ", "0" * 64])))
@example(["é"])
def test_header_without_the_signature_is_rejected(parts):
    signature = sign_webhook(EVENT_BODY)
    assert receive_event(EVENT_BODY, signature) == [{"event_type": EVENT["type"], "payment_intent_id": "pi_1"}]
    timestamp_item = signature.partition(",")[0]
    for prefix in ("", f"{timestamp_item},", f"{timestamp_item},v1="):
        assert receive_event(EVENT_BODY, prefix + "".join(parts)) is None


@given(st.integers(0, len(EVENT_BODY)), st.binary(min_size=1, max_size=2))
def test_changed_body_is_rejected(index, inserted_bytes):
    assert receive_event(EVENT_BODY[:index] + inserted_bytes + EVENT_BODY[index:], sign_webhook(EVENT_BODY)) is None


@given(
    json_values
    | json_values.map(lambda value: EVENT | {"type": value})
    | json_values.map(lambda value: EVENT | {"data": {"object": value}})
    | json_values.map(lambda value: EVENT | {"data": {"object": {"payment_intent": value}}})
)
def test_signed_event_of_any_shape_gives_receivers_only_storable_text(event):
    body = json.dumps(event).encode()
    for arguments in receive_event(body, sign_webhook(body)) or []:
        assert isinstance(arguments["event_type"], str)
        assert arguments["payment_intent_id"].isprintable()
