import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from apprise.plugins import discord, jira, opsgenie, pagerduty
from django.utils import timezone

from notify.alerts import incidents
from notify.channels.notifications import build_notification
from notify.channels.services import JiraTransport, OpsgenieTransport
from notify.channels.transports import get_transports
from notify.models import Delivery, Incident
from tests.notify.conftest import send_due_deliveries
from tests.support.receivers import Mailbox


class ServiceHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        self.send_response_only(self.server.status)
        self.send_header("Retry-After", "120")
        self.end_headers()
        self.wfile.write(b'{"requestId": "request-1"}')


@pytest.fixture
def service(monkeypatch):
    """Redirects each service's API to a mock on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ServiceHandler) as server:
        server.requests, server.status = [], 202
        url = f"http://127.0.0.1:{server.server_port}/alerts"
        lookups = [pagerduty.PAGERDUTY_API_LOOKUP, opsgenie.OPSGENIE_API_LOOKUP, jira.JIRA_API_LOOKUP]
        for lookup in [*lookups, OpsgenieTransport.alert_urls, JiraTransport.alert_urls]:
            monkeypatch.setitem(lookup, "us", url)
        monkeypatch.setattr(discord.NotifyDiscord, "notify_url", url)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def test_pagerduty_gets_one_key_per_incident_and_a_resolution(settings, service, publish_alert, advance_and_get_titles):
    settings.ARGOS_NOTIFY_URLS = ["pagerduty://integration@key?dedup=constant&action=trigger"]
    publish_alert()
    advance_and_get_titles(15)
    advance_and_get_titles(60)
    publish_alert()
    send_due_deliveries()
    assert [request.body["event_action"] for request in service.requests] == ["trigger"] * 2 + ["resolve", "trigger"]
    *first_keys, second_key = [request.body["dedup_key"] for request in service.requests]
    assert len(set(first_keys)) == 1
    assert second_key not in first_keys


@pytest.mark.parametrize("scheme", ["opsgenie", "jira"])
def test_alert_is_closed_by_its_alias(settings, service, publish_alert, scheme):
    settings.ARGOS_NOTIFY_URLS = [f"{scheme}://secret-key"]
    publish_alert()
    incidents.resolve_incident(incident_id=Incident.objects.get().pk, performed_by="test")
    send_due_deliveries()
    creation, closure = service.requests
    assert closure.path == f"/alerts/{creation.body['alias']}/close?identifierType=alias"
    assert closure.headers["Authorization"] == "GenieKey secret-key"


@pytest.mark.parametrize("level", [0, 1], ids=["LOW", "MEDIUM"])
@pytest.mark.parametrize("scheme", ["opsgenie", "jira"])
def test_low_and_medium_create_an_alert(settings, service, scheme, level):
    settings.ARGOS_NOTIFY_URLS = [f"{scheme}://secret-key"]
    get_transports()[scheme].send(build_notification("Title", ["Line"], "/admin/", level))
    assert [request.body["message"] for request in service.requests] == ["Title"]


def test_discord_rate_limit_schedules_the_retry_instead_of_sleeping(settings, service, publish_alert):
    settings.ARGOS_NOTIFY_URLS, service.status = [f"discord://{'1' * 24}/{'t' * 64}"], 429
    publish_alert()
    send_due_deliveries()
    assert len(service.requests) == 1
    assert 110 < (Delivery.objects.get().due_at - timezone.now()).total_seconds() < 140


@pytest.mark.parametrize("body_format", ["text", "html", "markdown"])
def test_escaped_sms_keeps_its_link(settings, webhook, monkeypatch, body_format):
    settings.ARGOS_NOTIFY_URLS = [f"{webhook.url}?format={body_format}"]
    transport = get_transports()["json"]
    monkeypatch.setattr(type(transport._service), "body_maxlen", 160)
    monkeypatch.setattr(type(transport._service), "title_maxlen", 0)
    transport.send(build_notification("@a " * 30, ["<@b> *!c* " * 30], "/admin/incident/1/", 3))
    assert webhook.messages[0]["message"].endswith("/admin/incident/1/")


def test_refused_recipient_is_reported_and_retried_alone(request, settings, publish_alert, monkeypatch):
    refused_addresses, accepted_addresses = {"absent@example.com"}, []

    async def handle_recipient(self, server, session, envelope, address, options):
        if address in refused_addresses:
            return "550 No such user"
        accepted_addresses.append(address)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    monkeypatch.setattr(Mailbox, "handle_RCPT", handle_recipient, raising=False)
    request.getfixturevalue("mailbox")
    settings.ARGOS_ALERT_EMAILS = ["absent@example.com", "ops@example.com"]
    publish_alert()
    send_due_deliveries()
    assert Delivery.objects.get().error == "SMTPRecipientsRefused 550 for absent@example.com"
    refused_addresses.clear()
    Delivery.objects.update(due_at=timezone.now())
    send_due_deliveries()
    assert accepted_addresses == ["ops@example.com", "absent@example.com"]
