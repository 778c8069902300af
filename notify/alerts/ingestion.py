"""Stores consumed alerts in the archive, and assigns them to incidents."""

import logging
from collections.abc import Sequence

from argos_site.bus.events import AlertRaised, Header, Severity
from argos_site.bus.messages import Received
from argos_site.core.addresses import parse_address
from notify.alerts import incidents
from notify.alerts.silences import SilenceMatcher
from notify.models import Alert

logger = logging.getLogger("notify")


def ingest_alerts(batch: Sequence[Received[AlertRaised]]) -> None:
    alerts, silences = [_build_alert(received) for received in batch], SilenceMatcher()
    for alert in alerts:
        alert.was_silenced = silences.matches_alert(alert)
    assignments = incidents.assign_alerts([alert for alert in alerts if alert.level > Severity.LOW.level])
    Alert.objects.bulk_create(alerts)
    incidents.escalate_incidents(assignments, silences)
    for alert in alerts:
        logger.warning("Alert %r %r from %r: %r", alert.severity, alert.type, alert.source_ip, alert.detail)


def _build_alert(received: Received[AlertRaised]) -> Alert:
    event, link = received.event, received.message.get_text_header(Header.LINK)
    address = parse_address(source := event.source_ip or "")
    return Alert(
        type=_sanitize_text(event.type),
        subject=_sanitize_text(received.message.get_text_header(Header.SUBJECT)),
        severity=_sanitize_text(event.severity.strip().upper()),
        source_ip=address.text if address else _sanitize_text(source),
        occurred_at=event.occurred_at,
        detail=received.message.get_text_header(Header.DETAIL),
        link=link if link.startswith("/admin/") else "",
    )


def _sanitize_text(text: str) -> str:
    return text[:200].replace("\0", "\N{REPLACEMENT CHARACTER}")
