"""The dead-letter page acts on what it showed, and shows the same totals to simultaneous requests."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from argos_site.bus import topology
from argos_site.bus.backends.registry import get_bus
from argos_site.bus.operations import dead_letters
from argos_site.db.locks import acquire_process_lock
from tests.support import servers
from tests.support.waiting import wait_until

URL, SALES = "/admin/bus/deadletter/", topology.SALES.name


@pytest.fixture
def add_dead_letters(event_bus):
    event_bus.expects_failures = True
    return lambda *bodies: event_bus.publish_as_peer("shop.exchange", "shop.event.sold", *bodies)


def get_bodies():
    return [entry.text for entry in dead_letters.list_dead_letters(SALES)]


@pytest.mark.parametrize(("action", "message"), [("discard-all", "Discarded: 3."), ("replay-all", "Replayed: 3.")])
def test_action_on_all_skips_newer_dead_letters(add_dead_letters, admin_client, monkeypatch, action, message):
    monkeypatch.setattr(dead_letters, "PAGE_SIZE", 2)
    add_dead_letters(b"one", b"two", b"three")
    form = {"queue": SALES, "action": action, "snapshot": admin_client.get(URL).context["snapshot"]}
    form["confirmed"] = "1"
    add_dead_letters(b"four", b"five")
    assert message in admin_client.post(URL, form, follow=True).text
    assert get_bodies()[:2] == ["four", "five"]


def test_discard_requires_confirmation(add_dead_letters, admin_client):
    add_dead_letters(b"one", b"two")
    form = {"queue": SALES, "action": "discard", "id": dead_letters.list_dead_letters(SALES)[0].id}
    assert f"Discard 1 dead letter of {SALES}" in admin_client.post(URL, form).text
    assert get_bodies() == ["one", "two"]
    admin_client.post(URL, form | {"confirmed": "1"})
    assert get_bodies() == ["two"]


def test_page_reports_a_lock_timeout(add_dead_letters, admin_client, monkeypatch):
    monkeypatch.setattr(dead_letters, "LOCK_TIMEOUT_SECONDS", 0.05)
    add_dead_letters(b"one")
    with acquire_process_lock("dead-letters", wait=False):
        page = admin_client.get(URL).text
    assert "held the dead-letter lock for 0.05 seconds" in page
    assert "There are no dead letters" not in page


def test_discard_all_is_refused_after_another_removal(add_dead_letters, admin_client):
    add_dead_letters(b"one", b"two")
    form = {"queue": SALES, "action": "discard-all", "snapshot": admin_client.get(URL).context["snapshot"]}
    form["confirmed"] = "1"
    dead_letters.discard_dead_letters(SALES, [dead_letters.list_dead_letters(SALES)[0].id])
    add_dead_letters(b"three")
    assert "nothing was done" in admin_client.post(URL, form, follow=True).text
    assert get_bodies() == ["two", "three"]


def test_simultaneous_loads_on_rabbitmq_have_the_same_totals(transactional_db, broker_url, settings):
    def load_totals(_):
        try:
            page = dead_letters.get_first_page(SALES)
            return page.snapshot.count, len(page.entries)
        finally:
            connection.close()

    settings.ARGOS_BROKER_URL = broker_url
    get_bus().get_queue_stats([topology.SALES])  # declares the queues
    with servers.open_plain_channel(broker_url) as channel:
        for index in range(30):
            channel.basic_publish("", topology.SALES.dead_letter_queue_name, str(index).encode())
    wait_until(lambda: get_bus().get_queue_stats([topology.SALES])[SALES].dead == 30)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(load_totals, range(8))) == {(30, 30)}
