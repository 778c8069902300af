"""Builds notification text: the event, the action that Argos took, and a link to the admin."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from django.conf import settings
from django.db.models import Count
from django.template.defaultfilters import pluralize
from django.urls import reverse

from argos_site.bus.events import Severity
from argos_site.core.addresses import NO_ADDRESS
from notify.models import Incident
from notify.runbook import get_runbook_path

MAX_LISTED_ADDRESSES = 3
MAX_DIGEST_LINES = 10
MAX_TITLE_NAMES = 2


@dataclass(frozen=True)
class Notification:
    title: str
    lines: list[str]  # the most important first
    url: str
    level: int
    runbook_url: str = ""
    deduplication_key: str = ""  # shared by one incident's notifications, so that a paging service keeps one alert
    is_resolution: bool = False
    recipients: list[str] = field(default_factory=list)  # of an email that others have already received

    def truncate_to(self, limit: int, *, include_title: bool, get_size: Callable[[str], int] = len) -> str:
        """Return text whose `get_size` is at most `limit`. The links are kept while they use under half of `limit`."""
        links = ""
        for link in filter(None, [self.url, self.runbook_url and f"Runbook: {self.runbook_url}"]):
            if get_size(extended_links := f"{links}\n{link}") <= limit // 2:
                links = extended_links
        title_lines = [truncate_text(self.title, limit // 3)] if include_title else []
        text, length = "\n".join(title_lines + self.lines), limit - len(links)
        while (size := get_size(result := truncate_text(text, length) + links)) > limit and length > len("..."):
            length = max(min(length, len(text)) * limit // size, len("..."))
        return result


def truncate_text(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def build_notification(
    title: str,
    lines: Sequence[str],
    path: str,
    level: int,
    *,
    alert_type: str = "",
    deduplication_key: str = "",
    is_resolution: bool = False,
) -> Notification:
    """`path` is the admin page to look at. `alert_type` selects the runbook's section."""
    return Notification(
        _sanitize_line(title),
        [_sanitize_line(line) for line in lines],
        settings.ARGOS_PUBLIC_URL + path,
        level,
        runbook_url=alert_type and settings.ARGOS_PUBLIC_URL + get_runbook_path(alert_type),
        deduplication_key=deduplication_key,
        is_resolution=is_resolution,
    )


def build_incident_notification(incident: Incident, title_prefix: str, *, detail: str = "") -> Notification:
    """`detail` defaults to that of the latest alert with the incident's severity."""
    severity = incident.get_level_display()
    if not detail and (latest_alert := incident.alerts.filter(severity=severity).order_by("-pk").first()):
        detail = latest_alert.detail or "Another service raised it, and Argos has archived it."
    return build_notification(
        " ".join(filter(None, [title_prefix and f"{title_prefix}:", severity, str(incident)])),
        [*_format_totals(incident), detail, f"It began at {incident.opened_at:%Y-%m-%d %H:%M:%S} UTC."],
        reverse("admin:notify_incident_change", args=[incident.pk]),
        incident.level,
        alert_type=incident.type,
        # The timestamp keeps the key unique when two shops share one paging service.
        deduplication_key=f"argos-{incident.pk}-{incident.opened_at.timestamp():.0f}",
        is_resolution=incident.resolved_at is not None,
    )


def build_digest_notification(incidents: Sequence[Incident]) -> Notification:
    incidents = sorted(incidents, key=lambda incident: -incident.unreported_alert_count)
    lines = [f"{incident.unreported_alert_count} of {incident}" for incident in incidents]
    return build_notification(
        f"Digest: {_format_names([str(incident) for incident in incidents])}",
        _limit_lines(lines),
        reverse("admin:notify_incident_changelist"),
        Severity.MEDIUM.level,
        alert_type=incidents[0].type,
    )


def build_cap_summary(notifications: Sequence[Notification]) -> Notification:
    titles = [notification.title for notification in sorted(notifications, key=lambda item: -item.level)]
    return build_notification(
        f"Over the hourly cap: {_format_names(titles)}",
        _limit_lines(titles),
        reverse("admin:notify_delivery_changelist"),
        max(notification.level for notification in notifications),
        alert_type="Over the Hourly Cap",
    )


def _format_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - MAX_TITLE_NAMES
    return ", ".join(names[:MAX_TITLE_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def _limit_lines(lines: Sequence[str]) -> list[str]:
    omitted_count = len(lines) - MAX_DIGEST_LINES
    return [*lines[:MAX_DIGEST_LINES], *([f"and {omitted_count} more"] if omitted_count > 0 else [])]


def _format_totals(incident: Incident) -> list[str]:
    total = f"{incident.alert_count} alert{pluralize(incident.alert_count)}"
    sources = incident.alerts.exclude(source_ip__in=["", NO_ADDRESS.text]).values("source_ip")
    top_addresses = [
        row["source_ip"]
        for row in sources.annotate(count=Count("pk")).order_by("-count", "source_ip")[:MAX_LISTED_ADDRESSES]
    ]
    if not top_addresses:
        return [total] if incident.alert_count > 1 else []
    address_count = sources.order_by().distinct().count()
    return [f"{total} from {f'{address_count} addresses: ' if address_count > 1 else ''}{', '.join(top_addresses)}"]


def _sanitize_line(text: str) -> str:
    """Replace line breaks and control characters, so that alert text cannot inject a mail header or a line."""
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())
