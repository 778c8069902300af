"""The monitor, the metrics, and the commands and pages for operators."""

from datetime import timedelta
from io import StringIO
from unittest.mock import Mock

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from argos_site.bus import topology
from argos_site.bus.base import BusUnavailableError
from argos_site.bus.messages import Message
from argos_site.bus.models import OutboxMessage
from argos_site.bus.operations import dead_letters
from argos_site.bus.operations.monitor import check_bus_health
from argos_site.bus.outbox import emit_messages
from argos_site.bus.panels import render_queues_panel
from argos_site.runtime import counters
from notify.models import Alert
from orders.models import Product
from tests.support.commands import run_command

SALES = topology.SALES.name


def run_checks_and_get_alert_types(count):
    for _ in range(count):
        check_bus_health()
    return [alert.type for alert in Alert.objects.order_by("pk")]


@pytest.fixture
def invalid_entries(event_bus):
    event_bus.expects_failures = True
    event_bus.publish_as_peer("shop.exchange", "shop.event.sold", b"<script>\x1b[2J", b"two", b"three")
    return dead_letters.list_dead_letters(SALES)


def test_the_command_lists_shows_replays_and_discards(invalid_entries, event_bus):
    assert run_command("dead_letters", "list").count("Not a valid ProductSold") == 3
    assert "<script>\\x1b[2J" in run_command("dead_letters", "show", invalid_entries[0].id)
    assert run_command("dead_letters", "discard", invalid_entries[0].id) == "Discarded: 1\n"
    assert run_command("dead_letters", "replay", "--all", "--queue", SALES) == "Replayed: 2\n"
    event_bus.retry_now()
    assert [entry.text for entry in dead_letters.list_dead_letters(SALES)] == ["two", "three"]
    for arguments in (["discard"], ["replay", "0123456789ab"]):
        with pytest.raises(CommandError):
            run_command("dead_letters", *arguments)


def test_the_admin_lists_shows_and_discards(invalid_entries, admin_client):
    url = "/admin/bus/deadletter/"
    assert invalid_entries[2].id in admin_client.get(url).text
    assert "&lt;script&gt;" in admin_client.get(url, {"queue": SALES, "id": invalid_entries[0].id}).text
    ids = [invalid_entries[0].id, invalid_entries[2].id]
    admin_client.post(url, {"queue": SALES, "action": "discard", "id": ids, "confirmed": "1"})
    assert [entry.text for entry in dead_letters.list_dead_letters(SALES)] == ["two"]


def test_queues_panel_has_a_row_for_each_queue(invalid_entries, rf):
    html = render_queues_panel(rf.get("/admin/"))
    assert [name for name in topology.queues if name not in html] == []


def test_staff_without_the_permission_cannot_see_dead_letters(invalid_entries, client, django_user_model):
    client.force_login(django_user_model.objects.create(username="packer", is_staff=True))
    assert client.get("/admin/bus/deadletter/").status_code == 403
    assert client.post("/admin/bus/deadletter/", {"queue": SALES, "action": "discard-all"}).status_code == 403


def test_increase_in_dead_letters_or_unroutable_messages_alerts_once(invalid_entries):
    assert run_checks_and_get_alert_types(3) == ["Messages Quarantined"]
    emit_messages([Message("shop.exchange", "shop.typo", b"{}")])
    assert run_checks_and_get_alert_types(3) == ["Messages Quarantined", "Unroutable Messages"]


def test_queue_without_consumer_alerts_even_if_it_is_the_alert_queue(event_bus):
    event_bus.attach([])
    event_bus.publish_as_peer("alert.exchange", "argos.alert.low", b"{}")
    assert run_checks_and_get_alert_types(1) == []
    assert run_checks_and_get_alert_types(3) == ["Queue Building Up"]


def test_an_ageing_outbox_alerts(event_bus):
    OutboxMessage.objects.create(headers="{}", created_at=timezone.now() - timedelta(minutes=2))
    event_bus.pause_relay()
    assert run_checks_and_get_alert_types(3) == ["Outbox Ageing"]


def test_broker_outage_alerts_without_the_broker_and_metrics_still_respond(shop, event_bus, monkeypatch):
    monkeypatch.setattr(event_bus, "get_queue_stats", Mock(side_effect=BusUnavailableError("connection refused")))
    event_bus.pause_relay()
    assert run_checks_and_get_alert_types(4) == ["Broker Down"]
    assert "argos_broker_up 0.0" in shop.get("/metrics").text


def test_metrics_count_sales_refusals_and_messages(shop, invalid_entries):
    product_id = shop.add_product(stock=1000)
    for _ in range(53):
        shop.sell(product_id, address="203.0.113.7")
    counters.flush_counters()
    assert set(shop.get("/metrics").text.splitlines()) >= {
        'argos_sales_total{via="sell"} 50.0',
        'argos_refusals_total{reason="banned"} 3.0',
        f'argos_messages_handled_total{{queue="{SALES}"}} 50.0',
        f'argos_consumer_lag_seconds_count{{queue="{SALES}"}} 50.0',
        f'argos_queue_dead{{queue="{SALES}"}} 3.0',
    }


def test_topology_verify_fails_on_a_mistyped_binding(monkeypatch):
    assert "Every routing key reached the expected queues" in run_command("topology", "verify")
    monkeypatch.setattr(topology, "queues", dict(topology.queues))
    del topology.queues["order_queue"]
    topology.add_queue("order_queue", topology.FULFILMENT.event, topology.ORDER, "order.*.place", purpose="")
    with pytest.raises(CommandError, match=r"order\.world\.placed reached \['argos.orders.audit.queue'\]"):
        run_command("topology", "verify")


def test_doctor_passes_a_consistent_shop_and_reports_a_stock_mismatch(shop, event_bus):
    shop.sell(shop.add_product())
    event_bus.attach([])
    assert "FAULT" not in run_command("doctor")
    Product.objects.update(stock=99)
    with pytest.raises(CommandError):
        call_command("doctor", stdout=(output := StringIO()))
    assert "its movements add up to 9" in output.getvalue()


def test_doctor_fails_a_public_shop_without_trusted_proxies(event_bus, settings):
    event_bus.attach([])
    settings.ARGOS_TRUSTED_PROXIES = None
    assert "FAULT" not in run_command("doctor")
    settings.ARGOS_PUBLIC_URL = "https://shop.example"
    with pytest.raises(CommandError):
        call_command("doctor", stdout=(output := StringIO()))
    assert "ARGOS_TRUSTED_PROXIES" in output.getvalue()
