"""Copies local product, order and alert events to the Event API's format, and signs each copy as it is published."""

import time
import uuid
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.db import transaction
from msgspec.structs import asdict, replace

from argos_site.bus import topology
from argos_site.bus.backends.registry import get_bus
from argos_site.bus.base import BusUnavailableError
from argos_site.bus.events import (
    AlertRaised,
    Header,
    ProductChanged,
    ProductDetails,
)
from argos_site.bus.message_store import PAGE_SIZE, TO_SIGN, get_stored_messages, scan_stored_messages, store_messages
from argos_site.bus.messages import NO_ROUTE_REASON, Message
from argos_site.bus.order_events import OrderStep, OrderUpdated
from argos_site.bus.signed import config, tokens
from argos_site.db.locks import acquire_process_lock
from argos_site.runtime import counters
from argos_site.runtime.loops import Loop

APPLICATION = "argos"
CATEGORIES = ("model", "system")


def store_copies_for_signing(relayed: list[Message]) -> None:
    copies = []
    for message in relayed:
        if event := _translate_message(message):
            category, _, routing_key = event["name"].partition(".")
            exchange = config.add_event_exchange(APPLICATION, category).name
            copies.append(Message(exchange, routing_key, msgspec.json.encode(event), message.id))
    if copies:
        store_messages(TO_SIGN, copies)
        transaction.on_commit(signing_relay.wake)


def publish_signed_batch() -> bool:
    if not get_stored_messages(TO_SIGN).exists():
        return False
    with acquire_process_lock("signer", wait=False) as has_lock:  # the Ruby listeners do not deduplicate
        if has_lock:
            scan_stored_messages(TO_SIGN, _sign_and_publish, limit=PAGE_SIZE)
    return has_lock


signing_relay = Loop("The Event API's relay", publish_signed_batch, interval=1)


def _sign_and_publish(messages: list[Message]) -> list[Message]:
    key, algorithm = config.get_signing_key()

    def sign_message(message: Message) -> Message:
        event, jti = msgspec.json.decode(message.body), str(uuid.UUID(message.id, version=4))
        body = tokens.sign_token(event, issuer=APPLICATION, key=key, algorithm=algorithm, jti=jti, now=time.time())
        return replace(message, body=body, content_type="application/octet-stream")

    unpublished = get_bus(config.BROKER).publish([sign_message(message) for message in messages])
    if failure := next((message for message in unpublished if message.reason != NO_ROUTE_REASON), None):
        raise BusUnavailableError(failure.reason)
    for message in unpublished:  # not kept: a listener is optional, and the token expires in a minute
        counters.increment_counter(counters.SIGNED_UNROUTED, message.routing_key)
    return messages


def _translate_message(message: Message) -> dict[str, Any] | None:
    if topology.PRODUCTS.bindings[0].matches(message.exchange, message.routing_key):
        return _build_product_event(message)
    if message.exchange == OrderUpdated.exchange:
        return _build_order_event(OrderUpdated.decode(message.body))
    if message.exchange == topology.ALERT.name:
        alert = AlertRaised.decode(message.body)
        record = {"type": alert.type, "severity": alert.severity, "source_ip": alert.source_ip}
        record |= {
            "detail": message.get_text_header(Header.DETAIL),
            "created_at": _format_timestamp(alert.occurred_at),
        }
        return {"record": record, "name": "system.alert.raised"}
    return None


def _build_product_event(message: Message) -> dict[str, Any]:
    record = asdict(ProductChanged.decode(message.body).product)
    event: dict[str, Any] = {"record": record, "name": f"model.product.{message.routing_key.rpartition('.')[2]}"}
    if previous := message.headers.get(Header.PREVIOUS):
        previous_record = asdict(msgspec.json.decode(previous, type=ProductDetails))
        event["changes"] = {name: value for name, value in previous_record.items() if value != record[name]}
    return event


def _build_order_event(event: OrderUpdated) -> dict[str, Any] | None:
    order, occurred_at = event.order, _format_timestamp(event.occurred_at)
    items = [{"product_id": line.product_id, "quantity": line.quantity} for line in order.lines]
    record: dict[str, Any] = {"id": order.order_id, "state": event.step, "items": items}
    if event.step == OrderStep.PLACED:
        record |= {"total": order.total, "currency": order.currency, "created_at": occurred_at}
        return {"record": record | ({"country": order.country} if order.country else {}), "name": "model.order.created"}
    if event.step in (OrderStep.SHIPPED, OrderStep.CANCELLED) and order.placed_at:
        record["updated_at"] = occurred_at
        return {"record": record, "changes": {"state": "placed"}, "name": "model.order.updated"}
    return None


def _format_timestamp(timestamp: datetime) -> str:
    return f"{timestamp.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
