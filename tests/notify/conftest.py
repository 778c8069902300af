import itertools
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from notify.alerts import incidents
from notify.channels.deliveries import release_capped_deliveries, send_next_delivery
from notify.channels.transports import get_transports


@pytest.fixture
def publish_alert(event_bus):
    """Publishes alerts as another service does."""
    start = datetime.now(UTC)
    times = (start + timedelta(milliseconds=n) for n in itertools.count())

    def publish(severity="CRITICAL", type="DDoS Attack", addresses=("203.0.113.7",)):
        bodies = [{"type": type, "sourceIp": ip, "severity": severity, "timeStamp": next(times)} for ip in addresses]
        event_bus.publish_as_peer("alert.exchange", "argos.alert.any", *bodies)

    return publish


@pytest.fixture
def webhook_channel(settings, webhook, event_bus):
    settings.ARGOS_NOTIFY_URLS, settings.ARGOS_PUBLIC_URL = [webhook.url], "https://shop.example"


@pytest.fixture
def two_channels(settings, mailbox, webhook):
    settings.ARGOS_ALERT_EMAILS, settings.ARGOS_NOTIFY_URLS = ["ops@example.com"], [webhook.url]
    settings.ARGOS_PUBLIC_URL = "https://shop.example"


def send_due_deliveries():
    for name in get_transports():
        while send_next_delivery(name):
            pass


@pytest.fixture
def advance_and_get_titles(webhook, time_machine):
    """Advances the clock by `minutes`, and returns the titles of the notifications that the webhook then receives."""

    def advance(minutes=0):
        time_machine.move_to(timezone.now() + timedelta(minutes=minutes))
        incidents.process_open_incidents()
        release_capped_deliveries()
        previous_count = len(webhook.messages)
        send_due_deliveries()
        return [message["title"] for message in webhook.messages[previous_count:]]

    return advance
