"""One bad message, hook or actor does not affect the others."""

import threading
from contextlib import ExitStack
from decimal import InvalidOperation

import pytest

from argos_site.bus import actors, inbox, outbox, poison_messages, topology
from argos_site.bus.backends.memory import MemoryBus
from argos_site.bus.backends.rabbitmq.backend import RabbitBus
from argos_site.bus.backends.registry import override_bus
from argos_site.bus.message_store import UNROUTABLE, store_messages
from argos_site.bus.messages import build_deduplication_key
from argos_site.bus.models import OutboxMessage, StoredMessage
from argos_site.bus.operations import dead_letters, slow_batches
from argos_site.bus.operations.broker_handover import move_stored_messages_to_broker
from notify.models import Alert
from tests.bus.harness import BusHarness, Note
from tests.support.waiting import wait_until
from warehouse.models import Shipment


@pytest.fixture
def create_harness(transactional_db, monkeypatch):
    monkeypatch.setattr(topology, "queues", {})
    monkeypatch.setattr(actors, "registry", dict(actors.registry))
    with ExitStack() as stack:

        def create_harness(bus):
            stack.enter_context(override_bus(bus))
            stack.callback(bus.close)
            return BusHarness(bus, stack)

        yield create_harness


def build_note(harness, text, **headers):
    return outbox.build_message(Note(text), routing_key=harness.routing_key, headers=headers)


def test_any_decoding_exception_dead_letters_only_that_message(create_harness, monkeypatch):
    def decode_note(body):
        if b"bad" in body:
            raise InvalidOperation
        return Note("good")

    monkeypatch.setattr(Note, "decode", decode_note)
    harness = create_harness(MemoryBus())
    harness.emit("bad", "good")
    harness.start()
    (entry,) = wait_until(harness.list_dead_letters)
    assert "InvalidOperation" in entry.reason
    assert harness.get_committed_texts() == {"good"}


def test_failing_post_publish_hook_affects_only_its_message(create_harness, monkeypatch):
    def copy_messages(messages):
        store_messages("copies", messages)
        if any(b"bad" in message.body for message in messages):
            raise KeyError("bad")

    monkeypatch.setattr(outbox, "post_publish_hooks", [copy_messages])
    harness = create_harness(MemoryBus())
    harness.emit("before", "bad", "after")
    outbox.relay_batch()
    assert not OutboxMessage.objects.exists()
    assert harness.get_stats(harness.queue).ready == 3
    assert StoredMessage.objects.filter(queue_name="copies").count() == 2
    (entry,) = dead_letters.list_dead_letters(UNROUTABLE)
    assert "hook raised KeyError" in entry.reason


@pytest.mark.parametrize(("query", "header_length"), [("", 140_000), ("?frame_max=8192", 9000)])
def test_headers_above_frame_max_affect_only_their_message(create_harness, broker_url, query, header_length):
    harness = create_harness(RabbitBus(broker_url + query))
    messages = [build_note(harness, "oversized", detail="x" * header_length), build_note(harness, "small")]
    (rejected,) = harness.bus.publish(messages)
    assert rejected.id == messages[0].id
    assert "frame_max" in rejected.reason
    assert harness.get_stats(harness.queue).ready == 1


def test_dead_letter_is_trimmed_to_frame_max(create_harness, broker_url):
    harness = create_harness(RabbitBus(f"{broker_url}?frame_max=8192"))
    message = build_note(harness, "failed", **dict.fromkeys("abcdefghij", "x" * 1000))
    harness.bus.send(harness.queue.dead_letter_queue_name, [message])
    assert [entry.message.routing_key for entry in harness.list_dead_letters()] == [harness.routing_key]


def test_blocked_actor_on_the_memory_bus_raises_an_alert_and_delays_no_other_queue(create_harness, monkeypatch):
    monkeypatch.setattr(slow_batches, "MAX_BATCH_AGE_SECONDS", 0)
    monkeypatch.setattr(poison_messages, "MAX_LOCK_SECONDS", 0.1)
    harness, may_finish = create_harness(MemoryBus()), threading.Event()
    blocked_actor = actors.actor(harness.queue, atomic=False)(lambda batch: may_finish.wait(30))
    other_actor = actors.actor(harness.second_queue)(harness._handle)
    harness.bus.publish([build_note(harness, "redelivered")])
    with harness.bus.run_consumers([blocked_actor, other_actor], on_broadcast=lambda: None):
        wait_until(blocked_actor.get_batch_age)
        harness.bus.publish([build_note(harness, "new")])
        wait_until(lambda: harness.get_stats(harness.second_queue).ready == 0, timeout=10)
        slow_batches.report_slow_batches()
        may_finish.set()
    assert harness.get_committed_texts() == {"redelivered", "new"}
    assert harness.queue.name in Alert.objects.get(type="Slow Consumer").detail


def test_stored_retries_and_dead_letters_move_to_the_broker(create_harness, broker_url):
    harness = create_harness(RabbitBus(broker_url))
    store_messages(harness.queue.name, [build_note(harness, "due")])
    store_messages(harness.queue.name, [build_note(harness, "not due")], delay=60)
    store_messages(harness.queue.dead_letter_queue_name, [build_note(harness, "dead")])
    move_stored_messages_to_broker()
    assert harness.get_stats(harness.queue).ready == 1
    assert [entry.text for entry in harness.list_dead_letters()] == ['{"text":"dead"}']
    assert StoredMessage.objects.count() == 1


def build_peer_order(*product_ids):
    return {"orderId": 1, "shoppingCartId": 2, "items": [{"productId": n, "quantity": 1} for n in product_ids]}


def test_peer_order_that_reuses_ids_is_a_duplicate_only_with_the_same_items(event_bus):
    for product_ids in [(1, 2), (2, 1), (3,)]:
        event_bus.publish_as_peer("order.exchange", "order.eu.placed", build_peer_order(*product_ids))
    assert Shipment.objects.count() == 2


def test_peer_order_recorded_under_its_legacy_identity_is_a_duplicate(event_bus):
    inbox.insert_keys([build_deduplication_key("order_queue", b"placed 1 2")])
    event_bus.publish_as_peer("", "order_queue", build_peer_order(1))
    assert not Shipment.objects.exists()
