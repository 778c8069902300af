"""The contract that every backend must meet, tested with real threads and a real broker."""

import json
import os
import time
from contextlib import ExitStack
from functools import partial
from unittest.mock import Mock

import pytest
from django.db import OperationalError

from argos_site.bus import inbox, poison_messages, topology
from argos_site.bus.backends.rabbitmq.routing_check import probe_broker_routes
from argos_site.bus.backends.registry import create_bus, override_bus
from argos_site.bus.base import BusUnavailableError
from argos_site.bus.delivery import Reject
from argos_site.bus.events import CacheInvalidated
from argos_site.bus.message_store import UNROUTABLE
from argos_site.bus.messages import Message
from argos_site.bus.models import OutboxMessage
from argos_site.bus.operations import dead_letters
from argos_site.bus.operations.monitor import check_bus_health
from argos_site.bus.operations.routing_probes import PROBED_QUEUES, PROBES, get_routing_errors, probe_memory_routes
from argos_site.bus.outbox import build_message, emit, emit_messages, relay_batch
from argos_site.runtime import counters
from notify.models import Alert
from tests.bus.harness import BusHarness, DeeplyNestedProperties, Note, make_failing_side_effect
from tests.support.servers import open_plain_channel
from tests.support.waiting import wait_until

pytestmark = pytest.mark.xdist_group("contract")

RABBITMQ4 = os.environ.get("TEST_RABBITMQ4_PREFIX")
BACKENDS = ["memory", "rabbitmq"]
if not os.environ.get("TEST_ON_POSTGRES"):
    BACKENDS += ["rabbitmq-quorum", *(["rabbitmq4", "rabbitmq4-quorum"] if RABBITMQ4 else [])]


@pytest.fixture
def rabbitmq4_url(dedicated_rabbit):
    return dedicated_rabbit.url


@pytest.fixture(params=BACKENDS)
def backend(request, settings):
    backend = request.param
    settings.ARGOS_RETRY_SECONDS = (1, 2)
    settings.ARGOS_QUEUE_TYPE = "quorum" if backend.endswith("quorum") else "classic"
    if backend != "memory":
        settings.ARGOS_BROKER_URL = request.getfixturevalue("rabbitmq4_url" if "4" in backend else "broker_url")


@pytest.fixture
def harness(backend, transactional_db, settings, monkeypatch):
    monkeypatch.setattr(topology, "queues", {})
    bus = create_bus(settings.ARGOS_BROKER_URL)
    with override_bus(bus), ExitStack() as stack:
        stack.callback(bus.close)
        yield BusHarness(bus, stack)


def test_each_probe_reaches_the_expected_queues(backend, settings):
    probe_routes = (
        partial(probe_broker_routes, settings.ARGOS_BROKER_URL) if settings.ARGOS_BROKER_URL else probe_memory_routes
    )
    assert get_routing_errors(probe_routes(PROBED_QUEUES, list(PROBES))) == []


def test_each_bound_queue_gets_every_message_in_order_and_once(harness):
    texts = [f"note {n}" for n in range(300)]
    messages = [build_message(Note(text), routing_key=harness.routing_key) for text in texts]
    peer_message = Message(Note.exchange, harness.routing_key, b'{"text": "peer", "addedLater": true}')
    harness.start()
    assert harness.bus.publish([*messages, peer_message, *messages, peer_message]) == []
    harness.emit("last")
    wait_until(lambda: "last" in harness.second_queue_texts and "last" in harness.get_committed_texts())
    assert [text for text, *_ in harness.calls] == harness.second_queue_texts == [*texts, "peer", "last"]


def test_failed_message_is_retried_with_backoff_then_dead_lettered_without_blocking_others(harness):
    harness.side_effect = make_failing_side_effect("bad")
    harness.start()
    harness.emit("before", "bad", "after")
    wait_until(lambda: harness.get_committed_texts() == {"before", "after"})
    (entry,) = wait_until(harness.list_dead_letters)
    *_, first, second, third = harness.get_call_times("bad")
    assert second - first >= 0.9
    assert third - second >= 1.9
    assert entry.reason.startswith("Failed 3 times, last with RuntimeError: handler error")
    assert entry.message.exchange == Note.exchange
    assert entry.message.routing_key == harness.routing_key
    assert {message.attempts for text, _, message in harness.calls if text != "bad"} == {0}

    harness.side_effect = make_failing_side_effect()
    assert dead_letters.replay_dead_letters(harness.queue.name, [entry.id]) == 1
    wait_until(lambda: "bad" in harness.get_committed_texts())
    assert harness.list_dead_letters() == []
    assert harness.second_queue_texts == ["before", "bad", "after"]


def test_invalid_message_is_dead_lettered_without_retry_and_keeps_body(harness):
    bodies = [b"\xff\x00", b"{", b'{"text": 1}', b'{"x":' + b"[" * 10**5, json.dumps({"text": "x" * 2**20}).encode()]
    bodies.append(b'{"text": "rejected"}')
    harness.side_effect = make_failing_side_effect("rejected", error=Reject)
    harness.start()
    invalid_headers = {"x-argos-attempts": "many", "x-argos-exchange": 7, "CC": ["elsewhere"]}
    harness.bus.publish(
        [
            Message(Note.exchange, harness.routing_key, body, headers=invalid_headers if body == b"{" else {})
            for body in bodies
        ]
    )
    wait_until(lambda: harness.get_stats(harness.queue).dead == len(bodies))
    assert [entry.message.body for entry in harness.list_dead_letters()] == bodies
    assert all(entry.message.reason for entry in harness.list_dead_letters())
    assert {entry.message.attempts for entry in harness.list_dead_letters()} == {1}

    for _ in range(22):  # a quorum queue would have dropped them by now
        entries = dead_letters.list_dead_letters(harness.queue.name, limit=2)
    assert dead_letters.discard_dead_letters(harness.queue.name, [entries[1].id]) == 1
    assert [entry.message.body for entry in harness.list_dead_letters()] == [bodies[0], *bodies[2:]]


def test_database_outage_does_not_count_as_an_attempt(harness, monkeypatch):
    monkeypatch.setattr(inbox, "is_database_writable", lambda: False)
    harness.side_effect = make_failing_side_effect("delayed", error=OperationalError)
    harness.start()
    harness.emit("delayed")
    wait_until(lambda: len(harness.get_call_times("delayed")) > 3)
    harness.side_effect = make_failing_side_effect()
    wait_until(harness.get_committed_texts)
    assert {message.attempts for *_, message in harness.calls} == {0}
    assert harness.list_dead_letters() == []


def test_broker_outage_does_not_count_as_an_attempt(harness, monkeypatch):
    harness.side_effect = make_failing_side_effect("bad")
    with monkeypatch.context() as outage:
        outage.setattr(harness.bus, "send", Mock(side_effect=BusUnavailableError))
        harness.start()
        harness.emit("bad")
        wait_until(lambda: len(harness.get_call_times("bad")) > 2)
        assert {message.attempts for *_, message in harness.calls} == {0}


def test_message_over_the_time_limit_is_dead_lettered_and_the_rest_of_its_batch_is_handled(harness):
    def sleep_past_time_limit(text):
        deadline = time.monotonic() + 5
        while text == "endless" and time.monotonic() < deadline:
            time.sleep(0.01)  # short, because the time limit cannot interrupt a system call

    harness.side_effect = sleep_past_time_limit
    harness.emit("before", "endless", "after")
    relay_batch()
    harness.start(time_limit_seconds=0.5)
    (entry,) = wait_until(harness.list_dead_letters)
    assert f"died or hung {poison_messages.MAX_CRASH_COUNT} times" in entry.reason
    wait_until(lambda: harness.get_committed_texts() == {"before", "after"})


def test_unroutable_and_unsendable_messages_are_stored_without_blocking_others(harness):
    unroutable_message = build_message(Note("unroutable"), routing_key=f"{harness.routing_key}.typo")
    emit_messages(
        [Message("no.such.exchange", "a", b"{}"), Message(Note.exchange, "k" * 300, b"{}"), unroutable_message]
    )
    harness.emit(*map(str, range(1000)))
    harness.start()
    wait_until(lambda: len(harness.second_queue_texts) == 1000 and not OutboxMessage.objects.exists())
    assert len(dead_letters.list_dead_letters(UNROUTABLE)) == 3

    late_queue = topology.add_queue(
        f"{harness.routing_key}.late", Note, topology.INTERNAL, unroutable_message.routing_key, purpose=""
    )
    harness.bus.close()  # it declares the topology as it connects again
    assert dead_letters.replay_dead_letters(UNROUTABLE, None) == 3
    wait_until(
        lambda: harness.get_stats(late_queue).ready == 1 and len(dead_letters.list_dead_letters(UNROUTABLE)) == 2
    )


def test_multiple_threads_handle_each_message_once(harness):
    harness.start(threads=4, prefetch=20)
    harness.emit(*map(str, range(300)))
    wait_until(lambda: len(harness.get_committed_texts()) == 300)
    assert len(harness.calls) == 300
    wait_until(lambda: harness.get_stats(harness.queue).ready == 0)


def test_a_broadcast_reaches_the_process(harness):
    harness.start()
    wait_until(lambda: emit(CacheInvalidated("bans")) or harness.broadcast_received.wait(0.2))
    assert dead_letters.list_dead_letters(UNROUTABLE) == []


@pytest.mark.parametrize("backend", ["rabbitmq"], indirect=True)
def test_message_with_undecodable_headers_raises_an_alert_and_blocks_no_other(harness, settings):
    harness.get_stats(harness.queue)  # declares the queue
    with open_plain_channel(settings.ARGOS_BROKER_URL) as channel:
        channel.basic_publish("", harness.queue.name, b'{"text": "before"}')
        channel.basic_publish("", harness.queue.name, b'{"text": "nested"}', DeeplyNestedProperties())
        channel.basic_publish("", harness.queue.name, b'{"text": "after"}')
    harness.start()
    wait_until(lambda: harness.get_committed_texts() == {"before", "after"})
    counters.flush_counters()
    check_bus_health()
    alert = Alert.objects.get(type="Messages Discarded")
    assert f"{harness.queue.name} that were discarded because their headers nest over 32 deep: 1." in alert.detail
