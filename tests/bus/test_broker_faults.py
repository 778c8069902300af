"""Broker configurations and peers that could lose messages or stall the bus."""

import json
import os
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command

from argos_site.bus import topology
from argos_site.bus.alerts import get_active_conditions
from argos_site.bus.backends.rabbitmq.backend import RabbitBus
from argos_site.bus.backends.rabbitmq.declarations import argument_conflicts
from argos_site.bus.backends.rabbitmq.subscription import RabbitSubscription
from argos_site.bus.backends.rabbitmq.urls import validate_broker_url
from argos_site.bus.backends.registry import override_bus
from argos_site.bus.base import BusUnavailableError
from argos_site.bus.events import Event
from argos_site.bus.message_store import TO_SIGN, get_stored_messages, store_messages
from argos_site.bus.messages import Message
from argos_site.bus.operations.dead_letters import list_dead_letters
from argos_site.bus.operations.peer_conflicts import check_argument_conflicts, check_time_offsets
from argos_site.bus.operations.status import get_bus_status
from argos_site.bus.signed import config, consumers, publishing, retention
from argos_site.bus.testing.signing_peer import _get_test_key
from argos_site.runtime import counters
from argos_site.server.subprocess_runner import find_free_port
from notify.models import Alert
from tests.bus.harness import DeeplyNestedProperties
from tests.support.servers import open_plain_channel
from tests.support.waiting import wait_until

pytestmark = pytest.mark.xdist_group("contract")
requires_dedicated_rabbit = pytest.mark.skipif(
    bool(os.environ.get("TEST_ON_POSTGRES")), reason="does not depend on the database"
)

ACCOUNT = {"email": "alice@example.com", "confirmation_token": "s3cret"}
ACCOUNT_QUEUE = "argos.notify.barong.model.account_created"


@pytest.fixture
def queue(monkeypatch):
    monkeypatch.setattr(topology, "queues", {})
    yield topology.add_queue("faults", Event, topology.INTERNAL, "faults", purpose="")
    argument_conflicts.clear()


@pytest.fixture
def create_bus():
    with ExitStack() as stack:
        yield lambda url, *arguments: stack.enter_context(closing(RabbitBus(url, *arguments)))


def build_messages(count, *, padding_bytes=0):
    return [Message(topology.INTERNAL.name, "faults", b"%d" % n + b" " * padding_bytes, str(n)) for n in range(count)]


def subscribe(bus, queue):
    republish = partial(bus.send, queue.name)
    return closing(RabbitSubscription(bus.url, queue, prefetch=200, threads=1, republish=republish))


def fetch_message_ids(subscription, count):
    message_ids = set()

    def fetch_batch():
        message_ids.update(message.id for message in subscription.fetch_batch(0.2))
        return len(message_ids) >= count

    wait_until(fetch_batch)
    return message_ids


def get_counter_total(counter, label):
    counters.flush_counters()
    return counters.get_totals(counter).get(label, 0)


@requires_dedicated_rabbit
@pytest.mark.skipif(not os.environ.get("TEST_RABBITMQ4_PREFIX"), reason="only RabbitMQ 4 has a default delivery limit")
def test_reconnects_delete_no_message_when_the_default_queue_type_is_quorum(dedicated_rabbit, queue, create_bus):
    dedicated_rabbit.run_rabbitmqctl("add_vhost", "quorum", "--default-queue-type", "quorum")
    dedicated_rabbit.run_rabbitmqctl("set_permissions", "-p", "quorum", "guest", ".*", ".*", ".*")
    bus = create_bus(dedicated_rabbit.url.replace("%2F", "quorum"))
    bus.publish(messages := build_messages(50))
    for _ in range(23):
        with subscribe(bus, queue) as subscription:
            assert fetch_message_ids(subscription, 50) == {message.id for message in messages}
    wait_until(lambda: bus.get_queue_stats([queue])[queue.name].ready == 50)
    with open_plain_channel(bus.url) as channel:
        channel.queue_declare(queue.name, durable=True)  # as a Java peer declares it
        channel.queue_declare(queue.name, durable=True, arguments={"x-queue-type": "quorum"})


@requires_dedicated_rabbit
def test_large_publish_fails_during_a_disk_alarm_and_succeeds_after_it(dedicated_rabbit, queue, create_bus):
    bus, messages = create_bus(dedicated_rabbit.url), build_messages(40, padding_bytes=500_000)

    def try_publish(messages):
        try:
            return bus.publish(messages) == []
        except BusUnavailableError:
            return False

    dedicated_rabbit.run_rabbitmqctl("set_disk_free_limit", "1000000GB")
    try:
        with pytest.raises(BusUnavailableError, match="disk or memory alarm"):
            bus.publish(messages)
    finally:
        dedicated_rabbit.run_rabbitmqctl("set_disk_free_limit", "50MB")
    wait_until(lambda: try_publish(messages))
    with subscribe(bus, queue) as subscription:
        assert fetch_message_ids(subscription, 40) == {message.id for message in messages}


def test_queue_with_other_arguments_is_used_and_reported(broker_url, queue, create_bus, transactional_db):
    with open_plain_channel(broker_url) as channel:
        channel.queue_declare(queue.name, durable=True, arguments={"x-max-priority": 5})
        channel.queue_declare("faults.retry.999s", durable=True)
    with override_bus(bus := create_bus(broker_url)):
        assert bus.publish(build_messages(1)) == []
        bus.send(queue.name, build_messages(2)[1:], delay=999)
        assert get_bus_status().outages == {}
        with subscribe(bus, queue) as subscription:
            assert fetch_message_ids(subscription, 2) == {"0", "1"}
        check_argument_conflicts()
    assert {condition.subject for condition in get_active_conditions()} == {"faults", "faults.retry.999s"}
    assert Alert.objects.filter(type="Queue Arguments Differ", detail__contains="x-max-priority").exists()


def test_next_node_is_used_when_the_first_refuses_connections(broker_url, queue, create_bus):
    bus = create_bus(f"amqp://127.0.0.1:{find_free_port()},{broker_url}")
    assert bus.publish(build_messages(1)) == []
    with subscribe(bus, queue) as subscription:
        assert fetch_message_ids(subscription, 1) == {"0"}


def test_outage_error_names_every_node_and_no_password(create_bus):
    addresses = [f"127.0.0.1:{find_free_port()}" for _ in range(2)]
    with pytest.raises(BusUnavailableError, match=".*".join(addresses)) as error:
        create_bus(",".join(f"amqp://argos:s3cret@{address}" for address in addresses)).publish([])
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("amqp://argos:s3cret@localhost/?heartbeet=5", "'heartbeet' is unknown"),
        ("amqp://localhost/?heartbeat=s3cret", "'heartbeat'"),
        ("amqp://localhost/?verify", "'verify'"),
        ("amqp://localhost:1,amqp://localhost:2/?password=s3cret", "in URL 2: the query parameter 'password'"),
        ("amqp://argos:s3cret/x@localhost", "percent-encode"),
        ("amqp://argos:1?s3cret=x@localhost", "percent-encode"),
        ("amqp://localhost,localhost", "complete URL"),
    ],
)
def test_invalid_url_error_names_the_cause_and_no_secret(url, expected):
    with pytest.raises(ImproperlyConfigured, match=expected) as error:
        validate_broker_url("ARGOS_BROKER_URL", url)
    assert "s3cret" not in str(error.value)


def test_unknown_url_parameter_stops_the_start(embedded):
    embedded.environment["ARGOS_BROKER_URL"] = "amqp://127.0.0.1:1,amqp://127.0.0.1:2/?heartbeat=5&heartbeet=5"
    assert "'heartbeet' is unknown" in embedded.run("run_consumers").stderr


def test_rejected_delivery_is_counted_without_a_later_delivery(broker_url, queue, create_bus, db):
    initial_count = get_counter_total(counters.DISCARDED, queue.name)
    with subscribe(bus := create_bus(broker_url), queue) as subscription, open_plain_channel(broker_url) as channel:
        channel.basic_publish("", queue.name, b"{}", DeeplyNestedProperties())
        wait_until(lambda: get_counter_total(counters.DISCARDED, queue.name) > initial_count)
        bus.publish(build_messages(1))
        fetch_message_ids(subscription, 1)
    assert get_counter_total(counters.DISCARDED, queue.name) == initial_count + 1


def test_topology_verify_says_that_it_did_not_check_live_bindings(broker_url, settings, capsys):
    settings.ARGOS_BROKER_URL = broker_url
    call_command("topology", "verify")
    assert "The live queues and bindings were not checked" in capsys.readouterr().out


def test_signed_event_without_a_binding_is_counted(broker_url, create_bus, settings, monkeypatch, transactional_db):
    settings.EVENT_API = {config.PRIVATE_KEY: config.encode_key(_get_test_key(), private=True)}
    monkeypatch.setattr(topology, "exchanges", {})
    exchange = config.add_event_exchange("argos", "model")
    store_messages(TO_SIGN, [Message(exchange.name, "unbound.key", b"{}", "0" * 32)])
    with override_bus(create_bus(broker_url, config.BROKER)):
        publishing.publish_signed_batch()
    assert get_counter_total(counters.SIGNED_UNROUTED, "unbound.key") == 1
    assert not get_stored_messages(TO_SIGN).exists()


@pytest.mark.parametrize(("clock_skew_seconds", "expected_mail_count"), [(25, 1), (35, 0)])
def test_default_leeway_tolerates_a_small_clock_skew(
    barong, event_bus, mailbox, clock_skew_seconds, expected_mail_count
):
    event_bus.expects_failures = True
    barong.publish("model.account.created", record=ACCOUNT, age=-clock_skew_seconds)
    assert len(mailbox.messages) == expected_mail_count


def test_dead_letter_with_a_token_is_deleted_after_seven_days_with_an_alert(barong, event_bus, time_machine, caplog):
    event_bus.expects_failures = True
    barong.publish("model.account.created", record=ACCOUNT, age=61)
    time_machine.move_to(time.time() + 6 * 86400)
    barong.publish("model.account.created", record=ACCOUNT, age=61)
    recent_entry = list_dead_letters(ACCOUNT_QUEUE)[1]
    time_machine.move_to(time.time() + 86400 + 60)
    retention.delete_expired_dead_letters()
    assert [entry.id for entry in list_dead_letters(ACCOUNT_QUEUE)] == [recent_entry.id]
    assert "account tokens: 1." in Alert.objects.get(type="Dead Letters Expired").detail
    assert "s3cret" not in caplog.text


def test_slow_atomic_consumer_logs_a_warning_only_on_sqlite(signing_peer, settings, monkeypatch, caplog):
    settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, "tests.support.exchange_app"]
    monkeypatch.setattr(consumers, "SLOW_CALL_SECONDS", 0)
    signing_peer("peatio").publish("market.btcusd.order_created", id=7)
    assert ("only write lock" in caplog.text) == (not os.environ.get("TEST_ON_POSTGRES"))


@pytest.mark.parametrize(
    ("offsets_minutes", "expected_offset"),
    [([120] * 4, "+120"), ([-330] * 4, "-330"), ([0] * 4, None), ([-60, -45, -30, -15], None), ([120] * 2, None)],
)
def test_only_a_steady_time_offset_is_reported(event_bus, time_machine, offsets_minutes, expected_offset):
    time_machine.move_to(time.time() - counters.RETENTION_SECONDS)
    counters.flush_counters()  # keeps other tests' pending samples out of the window
    time_machine.shift(counters.RETENTION_SECONDS)
    for minutes in offsets_minutes:
        timestamp = (datetime.now(UTC) + timedelta(minutes=minutes)).replace(tzinfo=None).isoformat()
        sale = {"productID": 1, "quantity": 1, "ipAddress": "203.0.113.7", "timeStamp": timestamp}
        event_bus.publish_as_peer("shop.exchange", "shop.event.sold", json.dumps(sale).encode())
        counters.flush_counters()
        time_machine.shift(120)
    check_time_offsets()
    details = [alert.detail for alert in Alert.objects.filter(type="Peer Time Offset")]
    assert [f"by {expected_offset} minutes" in detail for detail in details] == ([True] if expected_offset else [])
