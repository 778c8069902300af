import csv
import json
from datetime import timedelta
from io import StringIO

import pytest
from django.utils import timezone

from notify.jobs import apply_retention
from notify.models import Alert
from tests.support.commands import run_command

CHANGELIST_URL = "/admin/notify/alert/"


@pytest.fixture(autouse=True)
def _publish_three_alerts(publish_alert):
    publish_alert("CRITICAL", "DDoS Attack", ["2001:DB8:0::1"])
    publish_alert("LOW", "=cmd|' /c calc'!A0", ["203.0.113.7"])
    publish_alert("whatever", "Odd\0", ["not an address"])


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ({}, 3),
        ({"q": "ddos"}, 1),
        ({"q": "2001:db8::1"}, 1),
        ({"severity": "LOW"}, 1),
        ({"type": "DDoS Attack"}, 1),
        ({"occurred_at_to": "2020-01-01"}, 0),
        ({"occurred_at_from": "2020-01-01", "occurred_at_to": "2200-01-01"}, 3),
    ],
)
def test_admin_searches_and_filters(admin_client, query, count):
    assert admin_client.get(CHANGELIST_URL, query).context["cl"].result_count == count


def test_alert_without_address_is_archived(publish_alert):
    publish_alert(addresses=[None])
    assert Alert.objects.first().source_ip == ""


def test_api_filters(shop):
    assert [alert["type"] for alert in shop.list_items("/notify/alerts", severity="critical")] == ["DDoS Attack"]
    assert shop.list_items("/notify/alerts", until="2020-01-01") == []


def test_archive_cannot_be_edited_even_by_a_superuser(admin_client):
    pk = Alert.objects.first().pk
    assert {
        admin_client.post(f"{CHANGELIST_URL}{path}/", {"post": "yes"}).status_code
        for path in ("add", f"{pk}/change", f"{pk}/delete")
    } == {403}


def test_csv_export_escapes_formulas_and_json_lines_export_does_not(admin_client):
    form = {"action": "export_csv", "select_across": 1, "index": 0, "_selected_action": 1}
    rows = list(csv.DictReader(StringIO(admin_client.post(CHANGELIST_URL, form).getvalue().decode())))
    assert [row["type"] for row in rows][1:] == ["'=cmd|' /c calc'!A0", "DDoS Attack"]
    output = run_command("export_alerts", "--format=jsonl", "--severity=low")
    assert json.loads(output)["type"] == "=cmd|' /c calc'!A0"


@pytest.mark.parametrize(("days", "alert_count", "address_count"), [(29, 3, 3), (31, 3, 0), (366, 0, 0)])
def test_retention_erases_addresses_before_deleting_alerts(time_machine, days, alert_count, address_count):
    time_machine.move_to(timezone.now() + timedelta(days=days))
    apply_retention()
    assert Alert.objects.count() == alert_count
    assert Alert.objects.exclude(source_ip="").count() == address_count


def test_export_includes_since_and_excludes_until():
    occurred_at = Alert.objects.get(severity="LOW").occurred_at.replace(tzinfo=None).isoformat()
    for option, expected_count in [("--since", 1), ("--until", 0)]:
        output = run_command("export_alerts", "--format=jsonl", "--severity=low", option, occurred_at)
        assert len(output.splitlines()) == expected_count
