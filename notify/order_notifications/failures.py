"""Reports the notifications that cannot be sent, and lets staff retry or discard them."""

from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Max, Q
from django.urls import reverse
from django.utils import timezone

from argos_site.audit import record_action
from argos_site.bus.alerts import end_other_conditions, report_condition
from argos_site.core.errors import ConflictError
from argos_site.db.bulk import update_in_batches
from notify.mail.buyers import MAIL_DESTINATION
from notify.mail.sending import RECIPIENT_DEFERRED
from notify.models import OrderNotification, OrderNotificationQuerySet
from notify.order_notifications.destinations import describe_destination, get_senders
from notify.webhooks.endpoints import get_endpoints

Status = OrderNotification.Status

ALERT_TYPE = "Order Notifications Failing"
GRACE_PERIOD = timedelta(minutes=5)


class FailingDestination(NamedTuple):
    name: str
    error: str

    def describe(self) -> str:
        return f"Order notifications to {describe_destination(self.name)} are failing: {self.error}."


def get_failing_destinations() -> list[FailingDestination]:
    """Return the destinations with a failed notification, or one that has had errors for GRACE_PERIOD."""
    is_overdue = Q(status=Status.PENDING, created_at__lt=timezone.now() - GRACE_PERIOD)
    # One buyer's full mailbox is not an outage, until the retries end.
    has_error = ~Q(error="") & ~Q(error__startswith=RECIPIENT_DEFERRED)
    failing = OrderNotification.objects.filter(Q(status=Status.FAILED) | (is_overdue & has_error))
    groups = failing.order_by("destination").values_list("destination").annotate(Max("error"))
    return [FailingDestination(*group) for group in groups]


def report_failing_destinations() -> None:
    _fail_orphaned_notifications()
    destinations, link = get_failing_destinations(), reverse("admin:notify_ordernotification_changelist")
    for destination in destinations:
        report_condition(type=ALERT_TYPE, subject=destination.name, detail=destination.describe(), link=link)
    end_other_conditions(type=ALERT_TYPE, active_subjects=[destination.name for destination in destinations])


@transaction.atomic
def retry_notifications(*, notifications: OrderNotificationQuerySet) -> int:
    """Restart the retries of those that are unsent, and return their count.

    A webhook whose URL was removed goes to each configured endpoint that has no notification of that event.
    """
    unsent, now = notifications.filter_unsent(), timezone.now()
    _record_status_changes("Retried", unsent.filter(destination__in=list(get_senders())), Status.PENDING)
    orphans = unsent.exclude(destination__in=[MAIL_DESTINATION, *get_endpoints()])
    redirected_count = _redirect_webhooks(orphans) if get_endpoints() else 0
    retried_count = unsent.filter(destination__in=list(get_senders())).update(
        status=Status.PENDING, attempt_count=0, created_at=now, due_at=now
    )
    if not redirected_count + retried_count:
        raise ConflictError("None of the selected notifications is unsent and has a configured destination.")
    return redirected_count + retried_count


@transaction.atomic
def discard_notifications(*, notifications: OrderNotificationQuerySet) -> int:
    """Discard those that are unsent, and return their count."""
    _record_status_changes("Discarded", notifications.filter_unsent(), Status.DISCARDED)
    return notifications.discard_unsent()


def _record_status_changes(action: str, notifications: OrderNotificationQuerySet, status: Status) -> None:
    for notification in notifications.defer("event_body"):
        record_action(action, notification, old={"status": notification.status}, new={"status": status})


def _redirect_webhooks(orphans: OrderNotificationQuerySet) -> int:
    rows = list(orphans.order_by("pk").values("pk", "event_id", "order_id", "ordering_key", "step", "event_body"))
    discarded_count = discard_notifications(
        notifications=OrderNotification.objects.filter(pk__in_integers=[row["pk"] for row in rows])
    )
    copies = [OrderNotification(**{**row, "pk": None}, destination=name) for row in rows for name in get_endpoints()]
    OrderNotification.objects.bulk_create(copies, ignore_conflicts=True)
    return discarded_count


def _fail_orphaned_notifications() -> None:
    """Wait for GRACE_PERIOD, because during a rolling restart another process may have the destination."""
    overdue = OrderNotification.objects.filter(status=Status.PENDING, due_at__lt=timezone.now() - GRACE_PERIOD)
    if (orphans := overdue.exclude(destination__in=list(get_senders()))).exists():
        update_in_batches(orphans, status=Status.FAILED, error="The destination was removed from the settings")
