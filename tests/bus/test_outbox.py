import threading
import time

import pytest
from django.db import connection, connections, transaction

from argos_site.bus.alerts import raise_alert
from argos_site.bus.backends.memory import MemoryBus
from argos_site.bus.backends.registry import override_bus
from argos_site.bus.base import BusUnavailableError
from argos_site.bus.events import Severity
from argos_site.bus.models import OutboxMessage
from argos_site.bus.outbox import relay_batch
from notify.models import Alert
from tests.support.waiting import map_concurrently


def raise_test_alert(name):
    raise_alert(type=name, severity=Severity.LOW, detail="")


def test_event_is_published_only_when_its_transaction_commits(event_bus):
    with transaction.atomic():
        raise_test_alert("rolled back")
        transaction.set_rollback(True)
    with transaction.atomic():
        raise_test_alert("committed")
        assert event_bus.published == []
    assert Alert.objects.get().type == "committed"
    assert not OutboxMessage.objects.exists()


def test_row_remains_in_the_outbox_if_publishing_fails(transactional_db):
    class UnavailableBus(MemoryBus):
        def publish(self, messages):
            raise BusUnavailableError

    raise_test_alert("waiting")
    with override_bus(UnavailableBus()), pytest.raises(BusUnavailableError):
        relay_batch()
    assert OutboxMessage.objects.count() == 1


def test_a_row_that_commits_after_a_later_one_is_not_skipped(event_bus):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has one writer, so rows commit in order")
    written, may_commit = threading.Event(), threading.Event()

    def commit_late():
        with transaction.atomic():
            raise_test_alert("first")
            written.set()
            may_commit.wait()
        connections.close_all()

    thread = threading.Thread(target=commit_late)
    thread.start()
    written.wait()
    raise_test_alert("second")
    may_commit.set()
    thread.join()
    assert [row.type for row in Alert.objects.order_by("pk")] == ["second", "first"]


def test_concurrent_relays_publish_each_row_once(transactional_db, settings):
    class SlowBus(MemoryBus):
        def publish(self, messages):
            published.extend(messages)
            time.sleep(0.3)
            return []

    settings.ARGOS_BROKER_URL, published = "amqp://unused", []
    raise_test_alert("once")
    with override_bus(SlowBus()):
        map_concurrently(lambda _: relay_batch(), range(3))
    assert len(published) == 1
