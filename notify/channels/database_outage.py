"""Pages a database outage from memory, because incidents and deliveries are stored in the database.

Processes that share ARGOS_DATA_DIR elect one sender with a file lock. Others cannot coordinate, so each of them pages.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime

import filelock
from django.conf import settings
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from argos_site.bus.events import Severity
from argos_site.core.addresses import NO_ADDRESS
from argos_site.runtime.health import database_health
from argos_site.runtime.loops import Loop
from notify.channels.notifications import Notification, build_notification
from notify.channels.transports import RecipientsRefusedError, get_transports
from notify.models import Alert, Incident
from notify.retries import DeliveryError

logger = logging.getLogger("notify")

ALERT_TYPE = "Database Down"
PAGE_AFTER_SECONDS = 15  # longer than a restart of the database
RECOVERY_SECONDS = 5
RETRY_SECONDS = 10


class MemorySender:
    """Sends one channel's notifications in order, and retries each until the channel accepts it."""

    def __init__(self, channel_name: str) -> None:
        self._channel_name = channel_name
        self._pending = deque[Notification]()
        self._retry_at = 0.0
        self.loop = Loop(f"Outage pages to {channel_name}", self.send_next_notification, interval=1)

    def enqueue_notification(self, notification: Notification) -> None:
        self._pending.append(notification)
        self.loop.wake()

    def send_next_notification(self) -> bool:
        """Return whether one was sent."""
        if not self._pending or time.monotonic() < self._retry_at:
            return False
        try:
            get_transports()[self._channel_name].send(self._pending[0])
        except DeliveryError as error:
            logger.error("The channel %s failed: %s", self._channel_name, error)
            # Once one recipient has the page, a retry would repeat it, and would delay the recovery notice.
            if not (isinstance(error, RecipientsRefusedError) and error.is_partial):
                self._retry_at = time.monotonic() + max(RETRY_SECONDS, error.retry_after_seconds)
                return False
        self._pending.popleft()
        return True


class OutagePager:
    def __init__(self, senders: list[MemorySender]) -> None:
        self._senders = senders
        self._lock = filelock.FileLock(settings.ARGOS_DATA_DIR / "outage.lock", thread_local=False)
        self._outage_started_at: datetime | None = None  # set only in the process that paged
        self._last_failure_time = 0.0

    def check_database(self) -> None:
        if failure := database_health.get_failure():
            self._last_failure_time = time.monotonic()
            if not self._outage_started_at and failure.seconds >= PAGE_AFTER_SECONDS and self._try_acquire_lock():
                self._outage_started_at = failure.started_at
                detail = f"Argos cannot sell: the database has accepted no write since {failure.started_at:%F %T} UTC."
                logger.critical(detail)
                self._send_notification(detail, started_at=failure.started_at, is_resolution=False)
        elif self._outage_started_at and time.monotonic() - self._last_failure_time >= RECOVERY_SECONDS:
            seconds = (timezone.now() - self._outage_started_at).total_seconds() - RECOVERY_SECONDS
            detail = f"The database accepted no write for about {seconds:.0f} s. Argos is selling again."
            _archive_outage(started_at=self._outage_started_at, detail=detail)
            self._send_notification(detail, started_at=self._outage_started_at, is_resolution=True)
            self._outage_started_at = None
            self._lock.release()

    def _try_acquire_lock(self) -> bool:
        with suppress(OSError):  # with a full or read-only disk, a duplicate page is better than none
            try:
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                return False
        return True

    def _send_notification(self, detail: str, *, started_at: datetime, is_resolution: bool) -> None:
        notification = build_notification(
            f"{'Resolved: ' if is_resolution else ''}{Severity.CRITICAL} {ALERT_TYPE}",
            [detail],
            reverse("admin:notify_incident_changelist"),
            Severity.CRITICAL.level,
            alert_type=ALERT_TYPE,
            deduplication_key=f"argos-database-{started_at.timestamp():.3f}",
            is_resolution=is_resolution,
        )
        for sender in self._senders:
            sender.enqueue_notification(notification)


@transaction.atomic
def _archive_outage(*, started_at: datetime, detail: str) -> None:
    """Store the outage as a resolved incident, which causes no further notification."""
    incident = Incident.objects.create(
        type=ALERT_TYPE,
        level=Severity.CRITICAL.level,
        status=Incident.Status.RESOLVED,
        opened_at=started_at,
        alert_count=1,
        notified_alert_count=1,
        resolved_at=timezone.now(),
        resolved_by="recovery",
    )
    Alert.objects.create(
        type=ALERT_TYPE,
        severity=Severity.CRITICAL,
        source_ip=NO_ADDRESS.text,
        occurred_at=started_at,
        detail=detail,
        incident=incident,
    )


@contextmanager
def run_outage_pager() -> Iterator[None]:
    senders = [MemorySender(name) for name in get_transports()]
    with ExitStack() as stack:
        for sender in senders:
            stack.enter_context(sender.loop)
        stack.enter_context(Loop("Outage pager", OutagePager(senders).check_database, interval=1))
        yield
