import pytest

from argos_site.bus.alerts import end_condition, report_condition
from argos_site.bus.events import Severity
from notify.alerts import incidents
from notify.alerts.silences import add_silence
from notify.channels.deliveries import retire_removed_channels
from notify.channels.identities import get_channels
from notify.models import Channel, Incident
from tests.notify.conftest import send_due_deliveries

pytestmark = pytest.mark.usefixtures("webhook_channel")


def test_page_over_the_cap_is_deferred(publish_alert, advance_and_get_titles):
    get_channels().update(hourly_cap=1)
    publish_alert("HIGH", "A")
    publish_alert("HIGH", "B")
    assert advance_and_get_titles() == ["HIGH A"]
    assert advance_and_get_titles(61) == ["HIGH B"]


def test_deferred_pages_that_exceed_the_cap_are_summarised(publish_alert, advance_and_get_titles):
    get_channels().update(hourly_cap=1)
    for alert_type in "ABCD":
        publish_alert("HIGH", alert_type)
    assert advance_and_get_titles() == ["HIGH A"]
    assert advance_and_get_titles(61) == ["Over the hourly cap: HIGH B, HIGH C and 1 more"]
    assert advance_and_get_titles(61) == []


@pytest.fixture
def _fail_page_and_reminders(webhook_channel, webhook, advance_and_get_titles):
    webhook.status = 500
    report_condition(type="Fault", detail="", severity=Severity.CRITICAL)
    for _ in range(3):
        advance_and_get_titles(15)
    webhook.status = 200


@pytest.mark.usefixtures("_fail_page_and_reminders")
def test_first_page_precedes_one_reminder_after_a_channel_outage(advance_and_get_titles):
    assert advance_and_get_titles() == []
    assert advance_and_get_titles(1) == ["CRITICAL Fault", "Unacknowledged: CRITICAL Fault"]


@pytest.mark.usefixtures("_fail_page_and_reminders")
def test_resolution_cancels_unsent_reminders(advance_and_get_titles):
    end_condition(type="Fault")
    assert advance_and_get_titles(1) == ["CRITICAL Fault", "Resolved: CRITICAL Fault"]


def test_digest_omits_a_silenced_type(publish_alert, advance_and_get_titles):
    publish_alert("MEDIUM", "A")
    publish_alert("MEDIUM", "B")
    add_silence(type="A", seconds=600, performed_by="test")
    incidents.send_digest()
    assert advance_and_get_titles() == ["Digest: B"]


@pytest.mark.parametrize(("target", "reminder_count"), [("203.0.113.0/24", 0), ("203.0.113.7", 1)])
def test_silence_of_every_address_stops_reminders(publish_alert, advance_and_get_titles, target, reminder_count):
    publish_alert(addresses=["203.0.113.7", "203.0.113.8"])
    advance_and_get_titles()
    add_silence(target=target, seconds=3600, performed_by="test")
    assert len(advance_and_get_titles(16)) == reminder_count


def test_silenced_alerts_keep_their_incident_open(publish_alert, advance_and_get_titles):
    publish_alert()
    add_silence(type="DDoS Attack", seconds=86_400, performed_by="test")
    advance_and_get_titles(45)
    publish_alert()
    advance_and_get_titles(45)
    assert Incident.objects.get().status == "open"


@pytest.fixture
def urls(settings, webhook):
    settings.ARGOS_NOTIFY_URLS = [f"{webhook.url}?:target=first", f"{webhook.url}?:target=second"]
    get_channels().filter(name="json").update(hourly_cap=7)
    return settings.ARGOS_NOTIFY_URLS


def get_hourly_caps():
    return dict(get_channels().values_list("name", "hourly_cap"))


def test_removal_leaves_the_next_url_its_name_settings_and_pages(settings, urls, publish_alert, webhook):
    publish_alert()
    settings.ARGOS_NOTIFY_URLS = urls[1:]
    retire_removed_channels()
    send_due_deliveries()
    assert get_hourly_caps() == {"json-2": 30}
    assert [message["target"] for message in webhook.messages] == ["second"]


def test_reordering_keeps_each_urls_settings(settings, urls, publish_alert, webhook):
    settings.ARGOS_NOTIFY_URLS = urls[::-1]
    get_channels().filter(name="json").update(min_level=Severity.CRITICAL.level)
    publish_alert("HIGH")
    send_due_deliveries()
    assert [message["target"] for message in webhook.messages] == ["second"]


def test_page_that_only_a_removed_channel_had_moves_to_the_others(settings, urls, publish_alert, webhook):
    get_channels().filter(name="json-2").update(min_level=Severity.CRITICAL.level)
    publish_alert("HIGH")
    settings.ARGOS_NOTIFY_URLS = urls[1:]
    retire_removed_channels()
    send_due_deliveries()
    assert [message["target"] for message in webhook.messages] == ["second"]


def test_edited_url_keeps_its_settings(settings, urls):
    settings.ARGOS_NOTIFY_URLS = [urls[1], f"{urls[0]}-edited"]
    assert get_hourly_caps() == {"json": 7, "json-2": 30}


def test_rows_without_a_fingerprint_keep_their_settings_and_pages(urls, publish_alert, webhook):
    publish_alert()
    Channel.objects.update(fingerprint="")
    send_due_deliveries()
    assert get_hourly_caps() == {"json": 7, "json-2": 30}
    assert [message["target"] for message in webhook.messages] == ["first", "second"]
