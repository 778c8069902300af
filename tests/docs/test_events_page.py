"""Checks the examples, routing keys and headers in docs/reference/events.md against the event classes."""

import base64
import json
import re

import pytest
from joserfc.jwk import ECKey
from msgspec.structs import replace

from argos_site.bus import events, order_events
from argos_site.bus.operations import topology_report
from argos_site.bus.outbox import build_message
from argos_site.bus.signed.publishing import _translate_message
from argos_site.bus.signed.tokens import SignedEvent, sign_token
from argos_site.core.json import decode_exact_json, encode_json
from tests.docs.pages import ROOT, read_page

PAGE = read_page("reference/events.md")
SECTIONS = dict(re.findall(r"^### ([A-Z][a-z]+[A-Z]\w+)\n(.*?)(?=^##)", PAGE, re.MULTILINE | re.DOTALL))
HEADER_EXAMPLES = dict(
    re.findall(r"^\| `((?:x-)?argos-[a-z-]+)` \|(?:[^|]*\|)?? `([\"\d][^|]*)` \|", PAGE, re.MULTILINE)
)
PACKAGES = ("argos_site", "orders", "sentinel", "notify", "warehouse")

# For the classes whose routing key is chosen when the event is emitted.
VARIABLE_ROUTING_KEYS = {
    events.ProductChanged: set(events.ProductChange),
    events.AlertRaised: {f"argos.alert.{severity.lower()}" for severity in events.Severity},
    events.OrderChanged: {
        events.build_order_routing_key(region, event_type)
        for region in ("eu", "world")
        for event_type in events.OrderEventType
    },
    order_events.OrderUpdated: {f"order.{step}" for step in order_events.OrderStep},
    order_events.EntryUpdated: {f"entry.{step}" for step in order_events.EntryStep},
}


def iter_subclasses(base_class):
    for subclass in base_class.__subclasses__():
        yield subclass
        yield from iter_subclasses(subclass)


EVENT_CLASSES = [
    event_class
    for event_class in iter_subclasses(events.Event)
    if event_class.__module__.partition(".")[0] in PACKAGES and event_class is not events.TimedEvent
]
UNSIGNED_EVENT_CLASSES = [event_class for event_class in EVENT_CLASSES if event_class is not SignedEvent]


def get_example_bodies(event_class):
    return [body.encode() for body in re.findall(r"```json\n(.*?)```", SECTIONS[event_class.__name__], re.DOTALL)]


def decode_example(event_class):
    return event_class.decode(get_example_bodies(event_class)[0])


def test_routing_table_and_diagram_match_topology():
    assert topology_report.render_markdown() in PAGE


def test_every_event_class_has_a_section():
    assert set(SECTIONS) == {event_class.__name__ for event_class in EVENT_CLASSES}


@pytest.mark.parametrize("event_class", UNSIGNED_EVENT_CLASSES)
def test_example_body_is_unchanged_by_decoding_and_encoding(event_class):
    """Decoding alone would ignore an unknown field, and accept a missing one that has a default."""
    [body] = get_example_bodies(event_class)
    assert decode_exact_json(encode_json(event_class.decode(body))) == decode_exact_json(body)


@pytest.mark.parametrize("event_class", UNSIGNED_EVENT_CLASSES)
def test_section_names_the_exchange(event_class):
    assert f"- Exchange: `{event_class.exchange}`\n" in SECTIONS[event_class.__name__]


@pytest.mark.parametrize("event_class", UNSIGNED_EVENT_CLASSES)
def test_section_lists_every_routing_key(event_class):
    key_list = re.search(r"- Routing keys?: (.*?)\n\n", SECTIONS[event_class.__name__], re.DOTALL)[1]
    expected_keys = VARIABLE_ROUTING_KEYS.get(event_class) or {event_class.routing_key} - {""}
    assert set(re.findall(r"`(.+?)`", key_list)) == expected_keys


def test_every_buyer_activity_type_is_documented():
    documented_types = re.findall(r"^\| `(\w+)` \|", SECTIONS["BuyerActivityRecorded"], re.MULTILINE)
    assert set(documented_types) - {"conduct"} == set(events.BuyerActivityType)


def test_every_header_has_an_example():
    source = "".join(path.read_text() for path in (ROOT / "argos_site/bus").rglob("*.py"))
    assert set(HEADER_EXAMPLES) == {*events.Header, *re.findall(r'"((?:x-)?argos-[a-z-]+)"', source)}


def test_signed_payload_example_matches_the_signer():
    claims = decode_example(SignedEvent)
    token = sign_token(
        claims.event, issuer="argos", key=ECKey.generate_key(), algorithm="ES256", jti=claims.jti, now=claims.iat
    )
    payload = base64.urlsafe_b64decode(json.loads(token)["payload"] + "==")
    assert json.loads(payload) == json.loads(get_example_bodies(SignedEvent)[0])


def test_signed_event_examples_are_the_translations_of_the_unsigned_examples():
    product, order = decode_example(events.ProductChanged), decode_example(order_events.OrderUpdated)
    previous, detail = (
        {header: json.loads(HEADER_EXAMPLES[header])} for header in (events.Header.PREVIOUS, events.Header.DETAIL)
    )
    messages = [
        build_message(product, routing_key=events.ProductChange.CREATED),
        build_message(product, routing_key=events.ProductChange.UPDATED, headers=previous),
        build_message(product, routing_key=events.ProductChange.DELETED),
        build_message(order, routing_key="order.placed"),
        build_message(replace(order, step=order_events.OrderStep.SHIPPED), routing_key="order.shipped"),
        build_message(decode_example(events.AlertRaised), routing_key="argos.alert.critical", headers=detail),
    ]
    translations = json.loads(json.dumps([_translate_message(message) for message in messages], default=str))
    assert translations == [decode_example(SignedEvent).event, *json.loads(get_example_bodies(SignedEvent)[1])]
