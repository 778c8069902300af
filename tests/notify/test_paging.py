import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from argos_site.bus.events import Severity
from notify.alerts import incidents
from notify.channels.identities import get_channels
from notify.channels.transports import get_transports
from notify.models import Alert, Channel, Delivery, Incident, Silence
from tests.notify.conftest import send_due_deliveries

pytestmark = pytest.mark.usefixtures("two_channels")


def post_incident_action(shop, action):
    return shop.post(f"/notify/incidents/{Incident.objects.first().pk}/{action}").json()


def test_ban_notification_has_cause_action_and_link(shop, mailbox, advance_and_get_titles):
    for _ in range(51):
        shop.sell(0, address="203.0.113.7")
    assert advance_and_get_titles() == ["CRITICAL DDoS Attack"]
    (mail,) = mailbox.messages
    assert mail["To"] == "ops@example.com"
    assert mail["Subject"] == "[Argos] CRITICAL DDoS Attack"
    for expected_text in [
        "50 purchase attempts in 10 seconds",
        "banned for 10 minutes",
        "https://shop.example/admin/notify/incident/",
    ]:
        assert expected_text in mail.get_content()


def test_update_intervals_increase(publish_alert, advance_and_get_titles):
    notification_minutes = []
    for minute in range(100):
        publish_alert("HIGH")
        notification_minutes += [minute for _ in advance_and_get_titles(bool(minute))]
    assert notification_minutes == [0, 1, 5, 21, 81]


def test_medium_waits_for_the_digest_and_low_is_only_archived(publish_alert, advance_and_get_titles, webhook):
    for severity, type in [("LOW", "Noise"), ("MEDIUM", "Scalping"), ("MEDIUM", "Scalping"), ("odd", "Other")]:
        publish_alert(severity, type)
    assert advance_and_get_titles(90) == []
    assert Alert.objects.count() == 4
    for _ in range(2):
        incidents.send_digest()
    assert advance_and_get_titles() == ["Digest: Scalping, Other"]
    assert webhook.messages[0]["message"].startswith("2 of Scalping\n1 of Other\n")


def test_severity_increase_notifies_even_when_acknowledged(shop, publish_alert, advance_and_get_titles):
    publish_alert("MEDIUM")
    publish_alert("HIGH")
    assert advance_and_get_titles() == ["HIGH DDoS Attack"]
    assert post_incident_action(shop, "acknowledge")["status"] == "acknowledged"
    publish_alert("HIGH")
    assert advance_and_get_titles(30) == []
    publish_alert("CRITICAL")
    assert advance_and_get_titles() == ["CRITICAL DDoS Attack"]


def test_critical_incident_repeats_until_acknowledged_and_resolves_when_inactive(
    shop, publish_alert, advance_and_get_titles
):
    publish_alert()
    assert len(advance_and_get_titles()) == 1
    assert advance_and_get_titles(14) == []
    assert advance_and_get_titles(1) == ["Unacknowledged: CRITICAL DDoS Attack"]
    post_incident_action(shop, "acknowledge")
    assert advance_and_get_titles(46) == []
    assert Incident.objects.get().status == "resolved"
    publish_alert()
    assert advance_and_get_titles() == ["CRITICAL DDoS Attack"]
    assert post_incident_action(shop, "resolve")["status"] == "resolved"


def test_hourly_cap_exempts_only_first_critical_notification(publish_alert, advance_and_get_titles):
    get_channels().update(hourly_cap=1)
    publish_alert("HIGH", "A")
    publish_alert("HIGH", "B")
    publish_alert("CRITICAL", "C")
    assert advance_and_get_titles() == ["HIGH A", "CRITICAL C"]
    assert Delivery.objects.filter(status="capped").count() == 2


def test_channel_skips_alerts_below_its_minimum_severity(publish_alert, advance_and_get_titles, mailbox):
    get_channels().filter(name="json").update(min_level=Severity.CRITICAL.level)
    publish_alert("HIGH")
    assert advance_and_get_titles() == []
    assert len(mailbox.messages) == 1


@pytest.mark.parametrize("silence", [{"type": "ddos attack"}, {"target": "203.0.113.0/24"}])
def test_silence_suppresses_notifications_until_it_expires(shop, publish_alert, advance_and_get_titles, silence):
    assert shop.post("/notify/silences", json={**silence, "seconds": 60}).status_code == 201
    publish_alert()
    publish_alert(type="Other", addresses=["192.0.2.1"])
    assert advance_and_get_titles() == ["CRITICAL Other"]
    assert Alert.objects.count() == 2
    Silence.objects.update(expires_at=timezone.now())
    publish_alert()
    assert advance_and_get_titles() == ["CRITICAL DDoS Attack"]
    assert shop.post("/notify/silences", json={"seconds": 60}).status_code == 400


def test_failing_channel_is_retried_shown_and_reported_on_the_others(
    publish_alert, webhook, mailbox, admin_client, caplog
):
    caplog.set_level("DEBUG")
    webhook.status = 500
    publish_alert()
    retry_delays = []
    for _ in range(4):
        Delivery.objects.update(due_at=timezone.now())
        send_due_deliveries()
        retry_delays.append(round((Delivery.objects.get(channel="json").due_at - timezone.now()).total_seconds()))
    assert retry_delays == [2, 4, 8, 16]
    assert [mail["Subject"] for mail in mailbox.messages][1:] == ["[Argos] The channel json is failing"]
    pages = "".join(admin_client.get(f"/admin/notify/{name}/").text for name in ("channel", "delivery"))
    assert "JSON answered 500" in pages
    assert "hunter2" not in pages + caplog.text + mailbox.messages[1].get_content()
    webhook.status = 200
    Delivery.objects.update(due_at=timezone.now())
    send_due_deliveries()
    assert len(webhook.messages) == 1
    assert Channel.objects.get(name="json").failure_count == 0


def test_command_and_admin_send_test_notification(webhook, mailbox, admin_client):
    call_command("test_channels")
    admin_client.post("/admin/notify/channel/", {"action": "send_test", "_selected_action": "email"})
    assert len(webhook.messages) == 1
    assert len(mailbox.messages) == 2
    webhook.status = 403
    with pytest.raises(CommandError, match="json failed: JSON answered 403"):
        call_command("test_channels")


def test_large_incident_fits_an_sms_with_its_total_and_top_addresses(
    publish_alert, webhook, advance_and_get_titles, monkeypatch
):
    service = type(get_transports()["json"]._service)
    monkeypatch.setattr(service, "body_maxlen", 160)
    monkeypatch.setattr(service, "title_maxlen", 0)
    publish_alert(addresses=["203.0.113.7"] * 5 + [f"198.18.{n // 250}.{n % 250}" for n in range(999)])
    advance_and_get_titles()
    text = webhook.messages[0]["message"]
    assert len(text) <= 160
    assert text.startswith("CRITICAL DDoS Attack\n1004 alerts from 1000 addresses: 203.0.113.7, ")
    assert text.endswith("/change/")


def test_alert_text_is_escaped_in_mail_chat_and_admin(
    publish_alert, webhook, mailbox, advance_and_get_titles, settings, admin_client, monkeypatch
):
    monkeypatch.setattr(type(get_transports()["json"]._service), "title_maxlen", 0)  # HTML and no title, as Telegram
    settings.ARGOS_NOTIFY_URLS = [f"{webhook.url}?format=html"]
    publish_alert(type="<b>x</b>\r\nBcc: thief@example.com <!channel> @everyone")
    advance_and_get_titles()
    assert mailbox.messages[0]["Bcc"] is None
    assert mailbox.messages[0].get_content_type() == "text/plain"
    assert "&lt;b&gt;x" in webhook.messages[0]["message"]
    assert not any(markup in webhook.messages[0]["message"] for markup in ("<b>", "!channel", "@everyone"))
    assert "<b>x" not in admin_client.get("/admin/notify/incident/").text
