import json
from datetime import timedelta

import pytest
from django.utils import timezone

from argos_site.db import address_search
from notify.models import Alert, Incident, Silence

ALERTS_URL = "/admin/notify/alert/"


@pytest.fixture(autouse=True)
def _create_alerts(event_bus):
    for address, severity, detail in [
        ("203.0.113.7", "HIGH", "card 0123456789abcdef, product 3 exceeded 10 units"),
        ("203.0.113.200", "LOW", ""),
        ("2001:db8::1", "HIGH", "card Xt5EWLLDS7FJjR1c exceeded 5 declines"),
        ("0.0.0.0", "LOW", ""),
    ]:
        Alert.objects.create(
            type="Scalping", severity=severity, source_ip=address, detail=detail, occurred_at=timezone.now()
        )


@pytest.mark.parametrize(
    ("term", "expected_addresses"),
    [
        ("203.0.113.0/24", {"203.0.113.7", "203.0.113.200"}),
        ("203.0.113.128/25", {"203.0.113.200"}),
        ("2001:db8::/64, product 3", {"2001:db8::1"}),
        ("0123456789abcdef", {"203.0.113.7"}),
        ("Xt5EWLLDS7FJjR1c", {"2001:db8::1"}),
        ("card Xt5EWLLDS7FJjR1c, product 3", {"2001:db8::1"}),
    ],
)
def test_alert_search(admin_client, term, expected_addresses):
    rows = admin_client.get(ALERTS_URL, {"q": term}).context["cl"].result_list
    assert {alert.source_ip for alert in rows} == expected_addresses


def test_incident_search_finds_the_addresses_of_its_alerts(admin_client):
    incident = Incident.objects.create(type="Scalping")
    Incident.objects.create(type="Other")
    Alert.objects.update(incident=incident)
    for term in ["203.0.113.0/24", "from 2001:db8::9", "scalping"]:
        assert list(admin_client.get("/admin/notify/incident/", {"q": term}).context["cl"].result_list) == [incident]


@pytest.mark.parametrize(("alert_type", "expects_warning"), [("scalping", False), ("Scalpign", True)])
def test_silence_warns_of_an_unknown_type(admin_client, alert_type, expects_warning):
    page = admin_client.post("/admin/notify/silence/add/", {"type": alert_type, "seconds": "1h"}, follow=True)
    assert ("Check its spelling" in page.text) == expects_warning


def test_api_filters_by_range(shop):
    assert len(shop.list_items("/notify/alerts", address="203.0.113.0/24")) == 2


def test_search_reports_too_many_matching_addresses(admin_client, monkeypatch):
    monkeypatch.setattr(address_search, "MAX_MATCH_COUNT", 1)
    assert "Search a smaller range" in admin_client.get(ALERTS_URL, {"q": "203.0.113.0/24"}).text


def test_export_link_follows_search_and_filters(admin_client):
    query = "?q=203.0.113.0%2F24&severity=LOW"
    export_url = f"{ALERTS_URL}export.jsonl{query}"
    assert export_url.replace("&", "&amp;") in admin_client.get(ALERTS_URL + query).text
    assert json.loads(admin_client.get(export_url).getvalue())["sourceIp"] == "203.0.113.200"


def test_export_requires_view_permission(client, django_user_model):
    client.force_login(django_user_model.objects.create(username="staff", is_staff=True))
    assert client.get(f"{ALERTS_URL}export.csv").status_code == 403


def test_alert_without_address_shows_no_placeholder(admin_client):
    alert = Alert.objects.get(source_ip="0.0.0.0")
    assert "0.0.0.0" not in admin_client.get(ALERTS_URL).text
    assert "0.0.0.0" not in admin_client.get(f"{ALERTS_URL}{alert.pk}/change/").text


def test_silence_takes_any_duration_and_is_labelled_when_expired(admin_client, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    admin_client.post("/admin/notify/silence/add/", {"type": "Scalping", "seconds": "95m"})
    assert Silence.objects.get().expires_at == timezone.now() + timedelta(minutes=95)
    assert "Expired" not in admin_client.get("/admin/notify/silence/").text
    time_machine.shift(timedelta(minutes=95))
    assert "Expired" in admin_client.get("/admin/notify/silence/").text


def test_channel_is_working_only_after_delivery_to_its_current_url(admin_client, webhook, settings):
    url, settings.ARGOS_NOTIFY_URLS = "/admin/notify/channel/", [webhook.url]
    assert "Not tried yet" in admin_client.get(url).text
    assert "Working" in admin_client.post(url, {"action": "send_test", "_selected_action": "json"}, follow=True).text
    settings.ARGOS_NOTIFY_URLS = [f"{webhook.url}/other"]
    assert "Not tried yet" in admin_client.get(url).text
