"""What differs on a cluster and needs only one node to test. tests/system/test_broker_cluster.py runs three."""

import socket
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from pika.exceptions import ChannelClosedByBroker

from argos_site.bus import doctor, topology
from argos_site.bus.backends.rabbitmq import cluster, connection
from argos_site.bus.backends.rabbitmq.backend import RabbitBus
from argos_site.bus.backends.rabbitmq.cluster import RabbitClusterBus
from argos_site.bus.backends.rabbitmq.publisher import NACK_REASON
from argos_site.bus.backends.registry import create_bus, override_bus
from argos_site.bus.messages import Message
from argos_site.bus.operations import broker_handover
from argos_site.bus.operations.dead_letters import list_dead_letters
from argos_site.server.subprocess_runner import find_free_port
from tests.bus.test_broker_faults import build_messages, queue  # noqa: F401
from tests.support.servers import open_plain_channel
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("queue")
QUEUE_NAME = "faults"


@pytest.fixture
def bus(broker_url):
    with closing(RabbitClusterBus(broker_url)) as bus, override_bus(bus):
        yield bus


@pytest.mark.parametrize(
    ("url", "queue_type", "expected_class"),
    [
        ("amqp://127.0.0.1:1", "classic", RabbitBus),
        ("amqp://127.0.0.1:1", "quorum", RabbitClusterBus),
        ("amqp://127.0.0.1:1,amqp://127.0.0.1:2", "classic", RabbitClusterBus),
    ],
)
def test_several_nodes_or_quorum_queues_select_the_cluster_bus(settings, url, queue_type, expected_class):
    settings.ARGOS_QUEUE_TYPE = queue_type
    assert type(create_bus(url)) is expected_class


def test_no_dead_letter_queue_is_declared_on_the_broker(broker_url, bus, db):
    assert bus.get_queue_stats([topology.queues[QUEUE_NAME]])[QUEUE_NAME].dead == 0
    with open_plain_channel(broker_url) as channel, pytest.raises(ChannelClosedByBroker, match="no queue"):
        channel.queue_declare(topology.queues[QUEUE_NAME].dead_letter_queue_name, passive=True)


def test_doctor_warns_about_an_unreachable_node(broker_url, settings, db):
    settings.ARGOS_BROKER_URL = f"amqp://127.0.0.1:{(port := find_free_port())},{broker_url}"
    with closing(create_bus(settings.ARGOS_BROKER_URL)) as bus, override_bus(bus):
        with open_plain_channel(broker_url) as channel:  # stands in for a consumer of the failed node
            channel.queue_declare(QUEUE_NAME, durable=True)
            channel.basic_consume(QUEUE_NAME, lambda *_: None)
            assert list(doctor.check_queues()) == []
        finding = next(doctor.check_broker())
    assert f"127.0.0.1:{port}" in finding.problem
    assert not finding.is_fault


def test_dead_letters_move_to_the_database_and_back(broker_url, bus, transactional_db):
    dead_letter_queue_name = topology.queues[QUEUE_NAME].dead_letter_queue_name
    with closing(RabbitBus(broker_url)) as single_node_bus:
        single_node_bus.send(dead_letter_queue_name, build_messages(3))
        broker_handover.move_dead_letters_to_database()
        broker_handover.move_stored_messages_to_broker()
        assert [entry.text for entry in list_dead_letters(QUEUE_NAME)] == ["0", "1", "2"]
        with override_bus(single_node_bus):
            assert list_dead_letters(QUEUE_NAME) == []
            broker_handover.move_stored_messages_to_broker()
            assert [entry.text for entry in list_dead_letters(QUEUE_NAME)] == ["0", "1", "2"]


def test_dead_letter_with_any_amqp_header_type_is_stored(broker_url, bus, transactional_db):
    kept_headers = {"text": "a", "long": 2**40, "flag": True}
    headers = kept_headers | {"time": datetime.now(UTC), "decimal": Decimal("1.5"), b"\xff": b"\xff", "table": {"a": 1}}
    dead_letter_queue_name = topology.queues[QUEUE_NAME].dead_letter_queue_name
    with closing(RabbitBus(broker_url)) as single_node_bus:
        assert single_node_bus.publish([Message("", QUEUE_NAME, b"\xff", headers=headers)]) == []
        with open_plain_channel(broker_url) as channel:
            _, properties, body = channel.basic_get(QUEUE_NAME, auto_ack=True)
            channel.basic_publish("", dead_letter_queue_name, body, properties)
            wait_until(lambda: channel.queue_declare(dead_letter_queue_name, passive=True).method.message_count)
    broker_handover.move_dead_letters_to_database()
    (entry,) = list_dead_letters(QUEUE_NAME)
    assert (entry.message.body, entry.message.headers) == (b"\xff", kept_headers)


@pytest.fixture
def limited_channel(broker_url):
    """Yield a channel, after declaring the queue so that it nacks a second message."""
    with open_plain_channel(broker_url) as channel:
        channel.queue_declare(QUEUE_NAME, durable=True, arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
        yield channel


def test_only_nacked_messages_are_published_again(limited_channel, bus, monkeypatch):
    received_bodies = []

    def get_retry_delays():
        received_bodies.append(limited_channel.basic_get(QUEUE_NAME, auto_ack=True)[2])
        yield 0

    monkeypatch.setattr(cluster, "NACK_RETRY_SECONDS", get_retry_delays())
    assert bus.publish(build_messages(2)) == []
    assert [*received_bodies, limited_channel.basic_get(QUEUE_NAME, auto_ack=True)[2]] == [b"0", b"1"]


def test_full_queue_is_not_retried_during_the_cooldown(limited_channel, bus, monkeypatch):
    monkeypatch.setattr(cluster, "NACK_RETRY_SECONDS", (0, 0))
    bus.publish([])  # declares the exchange
    observer_name = limited_channel.queue_declare("", exclusive=True).method.queue
    limited_channel.queue_bind(observer_name, topology.INTERNAL.name, QUEUE_NAME)
    accepted, retried, not_retried = build_messages(3)
    for message, expected_reasons in [(accepted, []), (retried, [NACK_REASON]), (not_retried, [NACK_REASON])]:
        assert [rejected.reason for rejected in bus.publish([message])] == expected_reasons
    bodies = iter(lambda: limited_channel.basic_get(observer_name, auto_ack=True)[2], None)
    assert list(bodies) == [b"0", b"1", b"1", b"1", b"2"]


def test_node_that_does_not_respond_is_tried_last_afterwards(broker_url, monkeypatch):
    monkeypatch.setattr(connection, "_failure_times", {})
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = f"amqp://127.0.0.1:{listener.getsockname()[1]}/?stack_timeout=0.5,{broker_url}"
        for _ in range(2):
            stack.callback(connection.disconnect, connection.connect(url, "test"))
        listener.setblocking(False)
        listener.accept()[0].close()
        with pytest.raises(BlockingIOError):
            listener.accept()
