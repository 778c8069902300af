"""Stores one Delivery per notification and channel in the caller's transaction. One thread per channel sends them."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import timedelta
from functools import partial

from django.db import transaction
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from argos_site.audit import record_action
from argos_site.bus.events import Severity
from argos_site.core.errors import UnavailableError
from argos_site.runtime.loops import Loop
from notify.channels import notifications
from notify.channels.identities import get_channels, get_transport
from notify.channels.notifications import Notification
from notify.channels.transports import RecipientsRefusedError, get_fingerprints, get_transports
from notify.models import Channel, Delivery, Incident
from notify.retries import DeliveryError, claim_next

logger = logging.getLogger("notify")

FAILURE_THRESHOLD = 3

_sender_loops: list[Loop] = []


def get_failing_channels() -> QuerySet[Channel]:
    return get_channels().filter(failure_count__gte=FAILURE_THRESHOLD)


def enqueue_notification(
    notification: Notification,
    *,
    incident: Incident | None = None,
    is_follow_up: bool = False,
    bypass_cap: bool = False,
) -> None:
    """A follow-up is an update or a reminder. The incident's next notification replaces it if it is still unsent."""
    if incident:
        cancel_follow_ups(incident)
    for channel in get_channels().filter(min_level__lte=notification.level):
        is_capped = not bypass_cap and _get_remaining_cap(channel) <= 0
        _create_delivery(channel, notification, incident, is_capped=is_capped, is_follow_up=is_follow_up)


def enqueue_resolution(notification: Notification, incident: Incident) -> None:
    """Notify the channels that were paged: all for a condition, and otherwise those that keep an alert open."""
    for channel in get_channels().filter(pk__in=incident.delivery_set.values("channel")):
        if incident.is_condition or get_transport(channel).tracks_incidents:
            is_capped = incident.delivery_set.filter(channel=channel, status=Delivery.Status.CAPPED).exists()
            _create_delivery(channel, notification, incident, is_capped=is_capped)


def cancel_follow_ups(incident: Incident) -> None:
    incident.delivery_set.filter(is_follow_up=True, status__in=Delivery.UNSENT).update(status=Delivery.Status.CANCELLED)


@transaction.atomic
def release_capped_deliveries() -> None:
    """Send what the hourly cap deferred, as the cap allows. If not all fit, one summary replaces the excess."""
    for channel in get_channels():
        capped_rows = channel.delivery_set.filter(status=Delivery.Status.CAPPED).select_for_update().order_by("pk")
        if not (capped := list(capped_rows)) or (remaining_cap := _get_remaining_cap(channel)) <= 0:
            continue
        released_count = len(capped) if len(capped) <= remaining_cap else remaining_cap - 1
        released, excess = capped[:released_count], capped[released_count:]
        for rows, status in [(released, Delivery.Status.PENDING), (excess, Delivery.Status.SUMMARISED)]:
            Delivery.objects.filter(pk__in_integers=[row.pk for row in rows]).update(status=status)
        if excess:
            summary = notifications.build_cap_summary([Notification(**row.notification) for row in excess])
            _create_delivery(channel, summary)


@transaction.atomic
def retire_removed_channels() -> None:
    """Move a removed channel's unsent notifications to the other channels, unless one of them has a copy."""
    if not (channels := list(get_channels())):
        return
    removed_channels = Channel.objects.exclude(pk__in=[channel.pk for channel in channels])
    removed_channels.filter(is_removed=False).update(is_removed=True)
    unsent = Delivery.objects.filter(channel__in=removed_channels, status__in=Delivery.UNSENT)
    for delivery in unsent.select_for_update().order_by("pk"):
        if not Delivery.objects.filter(channel__in=channels, notification=delivery.notification).exists():
            for channel in channels:
                notification = Notification(**delivery.notification)
                _create_delivery(channel, notification, delivery.incident, is_follow_up=delivery.is_follow_up)
        delivery.status, delivery.error = Delivery.Status.CANCELLED, "The channel was removed"
        delivery.save()


def send_test_notification(channel: Channel) -> None:
    """Send synchronously, without retries. Raise UnavailableError on failure."""
    notification = notifications.build_notification(
        "Test message", [f"Argos can reach you through {channel}."], reverse("admin:index"), Severity.LOW.level
    )
    delivery = Delivery.objects.create(
        channel=channel,
        title=notification.title,
        notification=asdict(notification),
        status=Delivery.Status.FAILED,
        attempt_count=1,
    )
    record_action("Requested a test message", channel)
    if error := _attempt_delivery(channel, delivery):
        raise UnavailableError(f"The channel {channel} failed: {error}.")


def send_next_delivery(transport_name: str) -> bool:
    """Make one attempt at the oldest due delivery for a key of `get_transports()`. Return whether one was due."""
    channel = get_channels().filter(fingerprint=get_fingerprints()[transport_name]).first()
    if channel is None or (delivery := claim_next(channel.delivery_set.all())) is None:
        return False
    _attempt_delivery(channel, delivery)
    return True


@contextmanager
def run_sender_loops() -> Iterator[None]:
    _sender_loops[:] = [
        Loop(f"The channel {name}", partial(send_next_delivery, name), interval=1) for name in get_transports()
    ]
    with ExitStack() as stack:
        for sender in _sender_loops:
            stack.enter_context(sender)
        yield


def _create_delivery(
    channel: Channel,
    notification: Notification,
    incident: Incident | None = None,
    *,
    is_capped: bool = False,
    is_follow_up: bool = False,
) -> None:
    Delivery.objects.create(
        channel=channel,
        incident=incident,
        ordering_key=str(incident.pk) if incident else "",
        title=notification.title,
        notification=asdict(notification),
        status=Delivery.Status.CAPPED if is_capped else Delivery.Status.PENDING,
        is_follow_up=is_follow_up,
    )
    for sender in _sender_loops:
        transaction.on_commit(sender.wake)


def _get_remaining_cap(channel: Channel) -> int:
    one_hour_ago = timezone.now() - timedelta(hours=1)
    is_recent = Q(status=Delivery.Status.PENDING, created_at__gt=one_hour_ago) | Q(
        status=Delivery.Status.SENT, sent_at__gt=one_hour_ago
    )
    return channel.hourly_cap - channel.delivery_set.filter(is_recent).count()


def _attempt_delivery(channel: Channel, delivery: Delivery) -> str:
    """Return the error message, or an empty string on success."""
    try:
        get_transport(channel).send(Notification(**delivery.notification))
    except DeliveryError as error:
        _record_failure(delivery, error)
        return str(error)
    with transaction.atomic():
        delivery.record_success()
        Channel.objects.filter(pk=channel.pk).update(failure_count=0, last_error="", last_sent_at=timezone.now())
    return ""


@transaction.atomic
def _record_failure(delivery: Delivery, error: DeliveryError) -> None:
    logger.error("The channel %s failed: %s", delivery.channel_id, error)
    delivery.record_failure(error)
    if isinstance(error, RecipientsRefusedError) and error.is_partial:
        # Retry only those recipients, and do not block the incident's later notifications to the others.
        delivery.notification["recipients"], delivery.ordering_key = error.recipients, ""
        delivery.save(update_fields=["notification", "ordering_key"])
    channel = Channel.objects.select_for_update(no_key=True).get(pk=delivery.channel_id)
    channel.failure_count, channel.last_error = channel.failure_count + 1, str(error)
    channel.save()
    if channel.failure_count == FAILURE_THRESHOLD:
        report = notifications.build_notification(
            f"The channel {channel} is failing",
            [f"{error}. Its messages are stored and retried for a day."],
            reverse("admin:notify_channel_changelist"),
            Severity.HIGH.level,
            alert_type="Channel Failing",
        )
        for other_channel in get_channels().exclude(pk=channel.pk):
            _create_delivery(other_channel, report)
