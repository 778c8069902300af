"""Property tests of what another service can publish: any body, and any AMQP properties."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from msgspec import inspect
from msgspec.structs import replace
from pika import BasicProperties
from pika.frame import Header as HeaderFrame
from pika.frame import decode_frame
from pika.spec import Basic

from argos_site.bus import actors, topology
from argos_site.bus.backends.rabbitmq import properties
from argos_site.bus.events import Header, ProductChange
from argos_site.bus.message_store import decode_stored_message, get_stored_messages
from argos_site.bus.messages import Message, build_deduplication_key
from argos_site.bus.models import HandledMessage, StoredMessage
from argos_site.core.ids import generate_id
from argos_site.core.json import encode_json
from argos_site.core.limits import MAX_ID, MAX_INTEGER

MIN_FRAME_MAX = 4096
MESSAGES_PER_BATCH = 8
PEER_EXCHANGES = (topology.SHOP, topology.ALERT, topology.ORDER)

texts = st.sampled_from(["", "a\0b", "203.0.113.7", "eu", "placed", "\N{GRINNING FACE}" * 1500]) | st.text(max_size=3)
integers = st.sampled_from([-1, 0, 1, MAX_INTEGER, MAX_INTEGER + 1, MAX_ID])
header_values = texts | integers | st.sampled_from([None, True, b"\xff", [1], {"a": 1}, Decimal("1.5"), 1.5])
header_names = st.sampled_from([*map(str, Header), "x-death", "CC", "é" * 127])
failure_header_names = st.sampled_from(
    [properties.EXCHANGE, properties.ROUTING_KEY, properties.ATTEMPTS, properties.REASON, properties.FAILED_AT]
)
short_strings = st.text(max_size=20) | st.binary(max_size=5) | st.just("a" * 255)


def build_json_strategy(type_info, parent_classes=()):
    """Return a strategy for the JSON of a msgspec type, with the boundary values that the type permits."""
    match type_info:
        case inspect.StructType(cls=cls, fields=fields):
            if cls in parent_classes:
                return st.nothing()
            nested_classes = (*parent_classes, cls)
            return st.fixed_dictionaries(
                {field.encode_name: build_json_strategy(field.type, nested_classes) for field in fields}
            )
        case inspect.ListType(item_type=item_type):
            items = build_json_strategy(item_type, parent_classes)
            return st.just([]) if items.is_empty else st.lists(items, max_size=2)
        case inspect.UnionType(types=types):
            return st.one_of(build_json_strategy(member, parent_classes) for member in types)
        case inspect.EnumType(cls=cls):
            return st.sampled_from(cls)
        case inspect.IntType(ge=minimum, le=maximum):
            return st.sampled_from([1, 2, -1 if minimum is None else minimum, maximum or MAX_ID + 1])
        case inspect.DecimalType():
            return st.sampled_from(["9.99", "0", "-1", "0.001", "9999999999.999", "1e-99999"])
        case inspect.DateTimeType():
            return st.sampled_from([datetime.now(UTC), "1971-01-01T00:00:00", "8999-12-31T23:59:59-23:59"])
        case inspect.StrType():
            return texts
        case inspect.BoolType():
            return st.booleans()
        case inspect.NoneType():
            return st.none()
    raise TypeError(f"build_json_strategy has no case for {type_info!r}")


def build_message_strategy(queue):
    bodies = build_json_strategy(inspect.type_info(queue.event)).map(encode_json)
    truncated_bodies = st.builds(lambda body, length: body[:length], bodies, st.integers(0, 60))
    routing_keys = [binding.pattern for binding in queue.bindings]
    routing_keys += [*ProductChange, "order.eu.placed", "order.eu.shipped", "order.eu.cancelled", "order.\0.\0"]
    return st.builds(
        Message,
        st.just(queue.bindings[0].exchange.name),
        st.sampled_from(routing_keys),
        st.sampled_from([bodies] * 5 + [truncated_bodies, st.binary(max_size=8)]).flatmap(lambda strategy: strategy),
        headers=st.dictionaries(header_names, header_values, max_size=8),
    )


def is_handled(queue, message):
    try:
        identity = queue.decode(message).get_identity(message)
    except ValueError:
        return False
    return HandledMessage.objects.filter(key=build_deduplication_key(queue.name, identity)).exists()


def get_stored_messages_by_id(queue_name):
    messages = [decode_stored_message(row.pk, row.message) for row in get_stored_messages(queue_name)]
    return {message.id: message for message in messages}


@pytest.mark.parametrize("queue_name", sorted(actors.registry))
@settings(max_examples=4, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_each_message_is_handled_or_kept_with_a_reason(event_bus, queue_name, data):
    event_bus.expects_failures, queue = True, topology.queues[queue_name]
    StoredMessage.objects.all().delete()
    batches = st.lists(build_message_strategy(queue), min_size=MESSAGES_PER_BATCH, max_size=MESSAGES_PER_BATCH)
    messages = [replace(message, id=generate_id()) for message in data.draw(batches)]
    actors.registry[queue_name].deliver(event_bus, messages)
    kept_messages = get_stored_messages_by_id(queue_name) | get_stored_messages_by_id(queue.dead_letter_queue_name)
    for message in messages:
        if kept_message := kept_messages.get(message.id):
            assert (kept_message.body, kept_message.routing_key) == (message.body, message.routing_key)
            assert kept_message.reason
            if queue.bindings[0].exchange in PEER_EXCHANGES:  # any body that decodes is also accepted by the handler
                assert kept_message.reason.startswith("Not a valid")
        else:
            assert is_handled(queue, message)


def transmit_properties(amqp_properties, exchange="", routing_key="queue"):
    """Return the `Message` that a consumer parses from the encoded frame, and the frame's size."""
    frame = HeaderFrame(1, 2, amqp_properties).marshal()
    method = Basic.Deliver(delivery_tag=1, exchange=exchange, routing_key=routing_key)
    return properties.parse_message(method, decode_frame(frame)[1].properties, b"{}"), len(frame)


@given(
    headers=st.dictionaries(header_names | failure_header_names | short_strings, header_values, max_size=30),
    message_id=st.none() | short_strings,
    content_type=st.none() | short_strings,
    reason=st.sampled_from(["Failed", "\N{GRINNING FACE}" * 1000]),
)
def test_failed_copy_fits_one_frame_and_keeps_its_route_and_attempts(headers, message_id, content_type, reason):
    original_properties = BasicProperties(content_type=content_type, message_id=message_id, headers=headers)
    message, _ = transmit_properties(original_properties, "shop.exchange", "shop.event.sold")
    failed_message = replace(message, attempts=2, reason=reason, failed_at=1_800_000_000)
    copy, frame_size = transmit_properties(properties.build_failure_properties(failed_message, MIN_FRAME_MAX))
    assert frame_size <= MIN_FRAME_MAX
    assert (copy.id or "", copy.attempts, copy.failed_at) == (message.id or "", 2, 1_800_000_000)
    assert copy.reason
    assert reason.startswith(copy.reason)
    if properties.ATTEMPTS not in headers:  # otherwise the route is also from the generated headers
        assert (copy.exchange, copy.routing_key) == ("shop.exchange", "shop.event.sold")
    assert not {"CC", "x-death"} & copy.headers.keys()
