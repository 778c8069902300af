"""Property tests of the event decoders. The bodies use the wire's field names, independently of the schemas."""

from contextlib import suppress
from datetime import datetime
from decimal import Decimal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from argos_site.bus import events
from argos_site.core.json import encode_json
from argos_site.core.limits import MAX_ID, MAX_INTEGER

ids = st.integers(0, MAX_ID)
quantities = st.integers(1, MAX_INTEGER)
texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20)
timestamps = st.datetimes(datetime(1971, 1, 1), datetime(8999, 1, 1))  # noqa: DTZ001 - naive, as on the wire
products = st.fixed_dictionaries(
    {
        "productID": ids,
        "productName": texts,
        "productPrice": st.decimals(0, 10**9, places=2),
        "productStock": quantities,
    }
)
order_items = st.lists(st.fixed_dictionaries({"productId": ids, "quantity": quantities}), max_size=3)

FIELD_STRATEGIES = {
    events.ProductSold: {"productID": ids, "quantity": quantities, "ipAddress": texts, "timeStamp": timestamps},
    events.ProductChanged: {"response": products},
    events.AlertRaised: {"type": texts, "sourceIp": st.none() | texts, "severity": texts, "timeStamp": timestamps},
    events.OrderChanged: {"orderId": ids, "shoppingCartId": ids, "items": order_items},
    events.BuyerActivityRecorded: {
        "conduct": st.sampled_from(["approved", "declined", "held_stock", "impossible_quantity"]),
        "ipAddress": texts,
        "timeStamp": timestamps,
    },
}
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(texts, values, max_size=3),
    max_leaves=4,
)
parse_json = msgspec.json.Decoder(float_hook=Decimal).decode
for_each_event_class = pytest.mark.parametrize("event_class", FIELD_STRATEGIES)


@for_each_event_class
@given(data=st.data())
def test_valid_body_round_trips_with_the_same_fields(event_class, data):
    body = encode_json(data.draw(st.fixed_dictionaries(FIELD_STRATEGIES[event_class])))
    assert parse_json(encode_json(event_class.decode(body))) == parse_json(body)


@for_each_event_class
@given(data=st.data())
def test_body_with_one_arbitrary_field_decodes_or_raises_value_error(event_class, data):
    """Only a ValueError dead-letters the message, so any other exception fails this test."""
    fields = data.draw(st.fixed_dictionaries(FIELD_STRATEGIES[event_class]))
    fields[data.draw(st.sampled_from(list(fields)))] = data.draw(json_values)
    with suppress(ValueError):
        assert isinstance(event_class.decode(encode_json(fields)), event_class)
