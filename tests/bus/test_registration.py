"""Registration of queues, actors and buses."""

import pytest
from django.core.exceptions import ImproperlyConfigured

from argos_site.bus import actors, topology
from argos_site.bus.backends.memory import MemoryBus
from argos_site.bus.backends.registry import get_bus
from argos_site.bus.events import Event


class OrdersListed(Event):
    order_ids: list[int]


@pytest.fixture(autouse=True)
def isolated_registries(monkeypatch):
    monkeypatch.setattr(topology, "queues", dict(topology.queues))
    monkeypatch.setattr(actors, "registry", dict(actors.registry))


def add_test_queue(pattern="test"):
    return topology.add_queue("test.queue", OrdersListed, topology.INTERNAL, pattern, purpose="tests")


def test_add_queue_refuses_a_different_queue_with_the_same_name():
    queue = add_test_queue()
    with pytest.raises(ImproperlyConfigured, match=r"different queue named 'test\.queue'"):
        add_test_queue("other")
    assert topology.queues["test.queue"] == queue


def test_add_queue_accepts_an_equal_queue_again():
    assert add_test_queue() == add_test_queue()


def test_non_atomic_actor_repeats_no_side_effect_for_a_duplicate_or_a_failure_in_the_batch(event_bus):
    handled_ids = []

    @actors.actor(add_test_queue(), atomic=False)
    def record_ids(batch):
        for received in batch:
            if not received.event.order_ids:
                raise RuntimeError("order_ids is empty")
            handled_ids.extend(received.event.order_ids)

    event_bus.attach([record_ids])
    event_bus.expects_failures = True
    event_bus.publish_as_peer("argos.exchange", "test", *({"orderIds": ids} for ids in ([1], [1], [], [2])))
    assert handled_ids == [1, 2]


def test_get_bus_is_cached_until_the_broker_url_changes(settings):
    settings.ARGOS_BROKER_URL = ""
    bus = get_bus()
    assert isinstance(bus, MemoryBus)
    assert get_bus() is bus

    settings.ARGOS_BROKER_URL = "amqp://127.0.0.1:1"  # get_bus does not connect
    assert get_bus().url == "amqp://127.0.0.1:1"
