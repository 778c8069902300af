import pytest
from django.utils import timezone

from argos_site.runtime.health import DatabaseFailure, database_health
from notify.channels import database_outage
from notify.channels.database_outage import MemorySender, OutagePager
from notify.models import Incident


@pytest.fixture
def sender(db, settings, webhook, monkeypatch):
    settings.ARGOS_NOTIFY_URLS = [webhook.url]
    monkeypatch.setattr(database_outage, "RECOVERY_SECONDS", 0)
    monkeypatch.setattr(database_outage, "RETRY_SECONDS", 0)
    return MemorySender("json")


def run_outage(monkeypatch, pagers, *, seconds):
    failure = DatabaseFailure(timezone.now(), seconds)
    for state in (failure, failure, None, None):
        monkeypatch.setattr(database_health, "get_failure", lambda state=state: state)
        for pager in pagers:
            pager.check_database()


def test_two_pagers_send_one_page_and_recovery_in_order_after_channel_failure(sender, webhook, monkeypatch):
    run_outage(monkeypatch, [OutagePager([sender]), OutagePager([sender])], seconds=20)
    webhook.status = 500
    assert not sender.send_next_notification()
    webhook.status = 200
    while sender.send_next_notification():
        pass
    titles = [message["title"] for message in webhook.messages]
    assert titles == ["CRITICAL Database Down", "Resolved: CRITICAL Database Down"]
    assert Incident.objects.get().status == Incident.Status.RESOLVED


def test_short_outage_sends_no_page(sender, monkeypatch):
    run_outage(monkeypatch, [OutagePager([sender])], seconds=10)
    assert not sender.send_next_notification()
