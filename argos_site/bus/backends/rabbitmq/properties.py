"""Converts between `Message` and AMQP properties. A failed message carries its route and failure in headers."""

import struct
from typing import Any

from pika import BasicProperties, DeliveryMode
from pika.exceptions import AMQPError
from pika.frame import Header
from pika.spec import Basic

from argos_site.bus.messages import MAX_REASON_LENGTH, Message

EXCHANGE = "x-argos-exchange"
ROUTING_KEY = "x-argos-routing-key"
ATTEMPTS = "x-argos-attempts"
REASON = "x-argos-reason"
FAILED_AT = "x-argos-failed-at"  # Unix milliseconds

# The broker interprets these headers: it would drop the copy as a dead-letter cycle, or route extra copies.
_EXCLUDED_HEADER_PREFIXES = ("x-death", "x-first-death-", "x-last-death-", "x-delivery-count", "x-argos-")
_MAX_COPIED_HEADERS = 20
_SMALL_HEADERS_LENGTH = 700  # in characters; such headers fit AMQP's minimum frame_max of 4096 bytes


def build_properties(message: Message) -> BasicProperties:
    return BasicProperties(
        content_type=message.content_type,
        delivery_mode=DeliveryMode.Persistent,
        message_id=message.id,
        headers=dict(message.headers) or None,
    )


def has_oversized_headers(message: Message, frame_max: int) -> bool:
    """Return whether the properties exceed one frame, for which the broker would close the connection."""
    if len(repr(message.headers)) <= _SMALL_HEADERS_LENGTH:  # far cheaper than encoding
        return False
    return _exceeds_frame_max(build_properties(message), frame_max)


def _exceeds_frame_max(properties: BasicProperties, frame_max: int) -> bool:
    try:
        return len(Header(1, 0, properties).marshal()) > frame_max
    except AMQPError, struct.error, UnicodeError:  # the publisher reports a value that cannot be encoded
        return False


def filter_copied_headers(message: Message) -> dict[str, str | int]:
    """Return the headers that a retry or a dead letter of `message` keeps."""
    copied = [
        (name, value[:MAX_REASON_LENGTH] if isinstance(value, str) else _to_builtin_integer(value))
        for name, value in message.headers.items()
        if isinstance(name, str) and not name.startswith(_EXCLUDED_HEADER_PREFIXES) and name not in ("CC", "BCC")
        if isinstance(value, str) or (isinstance(value, int) and abs(value) < 2**63)
    ]
    return dict(copied[:_MAX_COPIED_HEADERS])


def _to_builtin_integer(value: int) -> int:
    """pika decodes a 64-bit integer as a subclass of int, which msgspec cannot encode."""
    return value if isinstance(value, bool) else int(value)


def build_failure_properties(message: Message, frame_max: int) -> BasicProperties:
    properties = build_properties(message)
    properties.headers = {
        **filter_copied_headers(message),
        EXCHANGE: message.exchange,
        ROUTING_KEY: message.routing_key,
        ATTEMPTS: message.attempts,
        REASON: message.reason,
        FAILED_AT: int(message.failed_at * 1000),
    }
    headers = properties.headers
    while _exceeds_frame_max(properties, frame_max):
        longest_name = max(headers, key=lambda name: len(name) + len(str(headers[name])))
        value = headers.pop(longest_name)
        if longest_name == REASON:
            headers[REASON] = str(value)[: len(str(value)) // 2]
    return properties


def parse_message(method: Basic.Deliver | Basic.GetOk, properties: BasicProperties, body: bytes) -> Message:
    message = Message(
        _decode_text(method.exchange),
        _decode_text(method.routing_key),
        body,
        _decode_text(properties.message_id) if properties.message_id else None,
        properties.headers or {},
        _decode_text(properties.content_type) if properties.content_type else None,
        bool(method.redelivered),
        method.delivery_tag or 0,
    )
    if ATTEMPTS in message.headers:
        message.exchange = message.get_text_header(EXCHANGE)
        message.routing_key = message.get_text_header(ROUTING_KEY)
        message.attempts = min(message.get_integer_header(ATTEMPTS) or 0, 1000)
        message.reason = message.get_text_header(REASON)
        message.failed_at = min((message.get_integer_header(FAILED_AT) or 0) / 1000, 2**32)
    return message


def _decode_text(value: Any) -> str:
    """Return `value` as text. pika returns bytes for a value that is not valid UTF-8."""
    return value if isinstance(value, str) else value.decode("ascii", errors="ignore")
