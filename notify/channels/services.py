"""Apprise transports: a general one, and one for each paging service that keeps alerts open."""

import re
import time
from copy import replace
from typing import Any
from urllib.parse import quote, urlencode

lazy import apprise
lazy import httpx
lazy from apprise.conversion import convert_between

from argos_site.bus.events import Severity
from notify.channels.notifications import Notification, truncate_text
from notify.retries import DeliveryError

TIMEOUT_SECONDS = 20  # must be shorter than LEASE_DURATION
MAX_THROTTLE_SECONDS = 2

_NOTIFY_TYPES = {Severity.CRITICAL.level: "failure", Severity.HIGH.level: "warning"}


class AppriseTransport:
    tracks_incidents = False

    def __init__(self, url: str) -> None:
        self._url = url
        self._retry_after_seconds = 0.0
        self._service = self._build_service()

    def send(self, notification: Notification) -> None:
        self._notify(self._service, notification)

    def _build_service(self, **parameters: str) -> Any:
        query = urlencode({"overflow": "truncate", **parameters})
        service: Any = apprise.Apprise.instantiate(f"{self._url}{'&' if '?' in self._url else '?'}{query}")
        original_throttle = service.throttle

        def throttle(last_io: Any = None, wait: float | None = None) -> None:
            # After a 429, Discord and others would sleep past the lease, then send a duplicate of the retry.
            if wait is not None and wait > MAX_THROTTLE_SECONDS:
                self._retry_after_seconds = wait
                raise DeliveryError("rate limited")
            original_throttle(last_io=last_io, wait=wait)

        service.throttle = throttle
        return service

    def _notify(self, service: Any, notification: Notification) -> None:
        title, body = _fit_to_service(notification, service)
        self._retry_after_seconds, statuses = 0, []
        result = apprise.Apprise(service).notify(
            title=title,
            body=body,
            body_format="text",  # so that Apprise escapes it for a channel that reads HTML or Markdown
            notify_type="success" if notification.is_resolution else _NOTIFY_TYPES.get(notification.level, "info"),
            timeout=TIMEOUT_SECONDS,
            # Apprise's result has no HTTP status code. Most plugins log it, and the error below omits it otherwise.
            log_callback=lambda entry, service: statuses.extend(re.findall(r"error=(\d{3})", entry.message)),
        )
        if result:
            return
        if seconds := self._retry_after_seconds:
            reason = f"{service.service_name} is rate limited for {seconds:.0f} s"
            raise DeliveryError(reason, retry_after_seconds=seconds)
        outcome = f"answered {statuses[-1]}" if statuses else "could not be reached, or refused the message"
        raise DeliveryError(f"{service.service_name} {outcome}")


class PagerDutyTransport(AppriseTransport):
    tracks_incidents = True

    def send(self, notification: Notification) -> None:
        action = "resolve" if notification.is_resolution else "trigger"
        self._notify(self._build_service(action=action, dedup=_get_alert_key(notification)), notification)


class OpsgenieTransport(AppriseTransport):
    tracks_incidents = True
    alert_urls = {"us": "https://api.opsgenie.com/v2/alerts", "eu": "https://api.eu.opsgenie.com/v2/alerts"}

    def send(self, notification: Notification) -> None:
        alias = _get_alert_key(notification)
        if notification.is_resolution:
            self._close_alert(alias)
        else:  # by default, Apprise turns LOW and MEDIUM into a note on an alert that does not exist
            self._notify(self._build_service(action="new", alias=alias), notification)

    def _close_alert(self, alias: str) -> None:
        """Apprise cannot do this: it closes by a request ID that only the sending process remembers."""
        service = self._service
        try:
            response = httpx.post(
                f"{self.alert_urls[service.region_name]}/{quote(alias, safe='')}/close",
                params={"identifierType": "alias"},
                headers={"Authorization": f"GenieKey {service.apikey}"},
                json={"source": "Argos"},
            )
        except httpx.HTTPError:
            raise DeliveryError(f"{service.service_name} could not be reached") from None
        if not response.is_success:
            raise DeliveryError(f"{service.service_name} answered {response.status_code}")


class JiraTransport(OpsgenieTransport):
    alert_urls = dict.fromkeys(["us", "eu"], "https://api.atlassian.com/jsm/ops/integration/v2/alerts")


TRANSPORT_CLASSES = {"Pager Duty": PagerDutyTransport, "Opsgenie": OpsgenieTransport, "Jira": JiraTransport}


def _get_alert_key(notification: Notification) -> str:
    return notification.deduplication_key or f"argos-{time.time_ns()}"


def _fit_to_service(notification: Notification, service: Any) -> tuple[str, str]:
    """Return a title and a body that fit after escaping. Apprise's own truncation would remove the links."""
    lines = [_escape_mentions(line) for line in notification.lines]
    escaped = replace(notification, title=_escape_mentions(notification.title), lines=lines)
    body_format = service.resolve_format("text")

    def get_size(text: str) -> int:
        return len(convert_between("text", body_format, text).encode())  # some services count bytes

    title = truncate_text(escaped.title, service.title_maxlen) if service.title_maxlen > 0 else ""
    limit = service.body_maxlen - (get_size(f"{title}\r\n") if title and service.overflow_amalgamate_title else 0)
    return title, escaped.truncate_to(limit, include_title=not title, get_size=get_size)


def _escape_mentions(text: str) -> str:
    """Chat services act on @everyone, <!channel> and <url|label> even in text that is escaped."""
    return re.sub(r"([@!])(?=\S)", "\\1\N{ZERO WIDTH SPACE}", text).replace("|", "\N{BROKEN BAR}")
