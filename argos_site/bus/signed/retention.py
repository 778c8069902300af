"""Deletes old dead letters of Barong's events, because they can contain confirmation and password reset tokens."""

import logging
import time
from functools import partial

from argos_site.bus import topology
from argos_site.bus.alerts import raise_alert
from argos_site.bus.backends.registry import get_bus
from argos_site.bus.events import Severity
from argos_site.bus.messages import Message
from argos_site.bus.signed.queues import SignedQueue

logger = logging.getLogger(__name__)

APPLICATION = "barong"
RETENTION_DAYS = 7


def delete_expired_dead_letters() -> None:
    for queue in topology.queues.values():
        if isinstance(queue, SignedQueue) and queue.application == APPLICATION:
            get_bus(queue.broker).scan_dead_letters(queue, partial(_report_expired_messages, queue.name))


def _report_expired_messages(queue_name: str, messages: list[Message]) -> list[Message]:
    """Return the messages to delete. The alert is stored first, so that no deletion goes unreported."""
    cutoff = time.time() - RETENTION_DAYS * 24 * 3600
    if expired := [message for message in messages if 0 < message.failed_at < cutoff]:
        for message in expired:
            logger.warning("Deleting the expired dead letter %r of %s: %s", message, queue_name, message.reason)
        raise_alert(
            type="Dead Letters Expired",
            severity=Severity.MEDIUM,
            detail=f"Dead letters from {queue_name} that were deleted after {RETENTION_DAYS} days, because they can "
            f"contain account tokens: {len(expired)}. The log has each one's routing key and failure reason.",
        )
    return expired
