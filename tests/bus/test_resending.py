"""Recovery from message loss on a real broker. The tests run the relay and the resend job themselves."""

from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.utils import timezone

from argos_site.bus import actors, resending, topology
from argos_site.bus.backends.rabbitmq.backend import RabbitBus
from argos_site.bus.backends.rabbitmq.properties import parse_message
from argos_site.bus.backends.registry import override_bus
from argos_site.bus.delivery import Reject
from argos_site.bus.jobs import delete_expired_message_records
from argos_site.bus.message_store import UNROUTABLE
from argos_site.bus.models import HandledMessage, PendingBatch
from argos_site.bus.operations import dead_letters
from argos_site.bus.outbox import relay_batch
from tests.bus.harness import BusHarness, make_failing_side_effect
from tests.support.servers import open_plain_channel
from tests.support.waiting import wait_until


class ResendHarness(BusHarness):
    """Consumes through `basic_get`, so that each test controls what is in the queue."""

    def __init__(self, bus, stack):
        super().__init__(bus, stack)
        self.channel = stack.enter_context(open_plain_channel(bus.url))
        actors.actor(self.queue)(self._handle)
        actors.actor(self.second_queue)(lambda batch: None)

    def publish(self, *texts):
        self.emit(*texts)
        relay_batch()

    def consume(self, count):
        messages = []
        for _ in range(count):
            messages.append(parse_message(*wait_until(self._fetch_delivery)))
        actors.registry[self.queue.name].deliver(self.bus, messages)

    def _fetch_delivery(self):
        delivery = self.channel.basic_get(self.queue.name, auto_ack=True)
        return delivery if delivery[0] else None

    def resend(self):
        """Run the job until it has suspected and then resent each lost batch. Return the first queue's depth."""
        for _ in range(2):
            resending.resend_lost_messages()
        return self.get_stats(self.queue).ready


@pytest.fixture
def harness(transactional_db, settings, broker_url, monkeypatch):
    settings.ARGOS_BROKER_URL, settings.ARGOS_RETRY_SECONDS = broker_url, (60,)
    monkeypatch.setattr(topology, "queues", {})
    monkeypatch.setattr(actors, "registry", {})
    monkeypatch.setattr(resending, "GRACE_PERIOD", timedelta(0))
    monkeypatch.setattr(resending, "TOTAL_PAUSE_SECONDS", 0)
    bus = RabbitBus(broker_url)
    with override_bus(bus), ExitStack() as stack:
        stack.callback(bus.close)
        yield ResendHarness(bus, stack)


def test_purged_messages_are_resent_to_that_queue_alone(harness):
    harness.publish("handled", "lost")
    harness.consume(1)
    harness.channel.queue_purge(harness.queue.name)
    assert harness.resend() == 1
    harness.consume(1)
    assert harness.resend() == 0
    assert [text for text, *_ in harness.calls] == ["handled", "lost"]
    assert harness.calls[-1][2].routing_key == harness.routing_key
    assert harness.get_stats(harness.second_queue).ready == 2
    assert not PendingBatch.objects.filter(queue_name=harness.queue.name).exists()


def test_loss_is_detected_while_the_queue_is_never_empty(harness):
    harness.publish("lost")
    harness.channel.queue_purge(harness.queue.name)
    harness.publish("later")
    harness.publish("backlog")
    harness.consume(1)
    assert harness.resend() == 2
    assert harness.resend() == 2
    harness.consume(2)
    assert [text for text, *_ in harness.calls] == ["later", "backlog", "lost"]


def test_messages_that_lacked_a_binding_are_resent_and_not_stored_as_unroutable(harness):
    harness.bus.publish([])  # connects, and declares the topology
    harness.get_stats(harness.queue)
    for queue in (harness.queue, harness.second_queue):
        harness.channel.queue_unbind(queue.name, topology.INTERNAL.name, harness.routing_key)
    harness.publish("unbound")
    assert harness.get_stats(harness.queue).ready == 0
    assert harness.resend() == 1
    assert dead_letters.list_dead_letters(UNROUTABLE) == []


def test_backlog_is_not_resent(harness):
    for text in "abc":
        harness.publish(text)
    assert harness.resend() == 3
    harness.consume(1)
    assert harness.resend() == 2


def test_prefetched_message_is_not_resent_within_the_grace_period(harness, monkeypatch):
    monkeypatch.setattr(resending, "GRACE_PERIOD", timedelta(seconds=30))
    harness.publish("prefetched")
    harness.channel.basic_get(harness.queue.name)
    assert harness.resend() == 0


def test_skipped_queue_is_not_resent_to_even_after_it_is_enabled_again(harness, settings):
    harness.publish("before skipping")
    settings.ARGOS_SKIP_QUEUES = [harness.queue.name]
    harness.publish("while skipped")
    harness.channel.queue_purge(harness.queue.name)
    assert harness.resend() == 0
    settings.ARGOS_SKIP_QUEUES = []
    assert harness.resend() == 0


def test_discarded_dead_letter_is_not_resent(harness):
    harness.side_effect = make_failing_side_effect("bad", error=Reject)
    harness.publish("bad")
    harness.consume(1)
    assert dead_letters.discard_dead_letters(harness.queue.name, None) == 1
    assert harness.resend() == 0


def test_redundant_copy_of_a_dead_letter_is_dropped_and_a_lost_replay_is_resent(harness):
    harness.side_effect = make_failing_side_effect("bad", error=Reject)
    harness.publish("bad")
    original = parse_message(*harness.channel.basic_get(harness.queue.name, auto_ack=True))
    assert harness.resend() == 1
    actors.registry[harness.queue.name].deliver(harness.bus, [original])
    harness.consume(1)
    assert dead_letters.replay_dead_letters(harness.queue.name, None) == 1
    harness.channel.queue_purge(harness.queue.name)
    assert harness.resend() == 1
    harness.side_effect = make_failing_side_effect()
    harness.consume(1)
    assert harness.get_committed_texts() == {"bad"}


@pytest.mark.parametrize("operation", ["queue_purge", "queue_delete"])
def test_lost_retry_is_resent_with_its_attempt_count(harness, operation):
    harness.side_effect = make_failing_side_effect("flaky", "later")
    harness.publish("flaky")
    harness.consume(1)
    assert harness.resend() == 0
    getattr(harness.channel, operation)(f"{harness.queue.name}.retry.60s")
    harness.publish("later")
    harness.consume(1)
    assert harness.resend() == 1
    harness.consume(1)
    assert harness.list_dead_letters()[0].reason.startswith("Failed 2 times")


def test_handled_record_outlives_the_pending_batch(harness):
    harness.publish("handled before a long shutdown")
    harness.consume(1)
    shutdown_at = timezone.now() - timedelta(days=3)
    HandledMessage.objects.update(handled_at=shutdown_at)
    PendingBatch.objects.update(created_at=shutdown_at)
    delete_expired_message_records()
    assert harness.resend() == 0
