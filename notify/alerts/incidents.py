"""Groups alerts into incidents, and schedules their notifications: immediate, update, reminder or digest."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from argos_site.audit import record_action
from argos_site.bus.alerts import get_active_conditions
from argos_site.bus.events import Severity
from argos_site.bus.models import Condition
from argos_site.core.errors import ConflictError, NotFoundError
from notify.alerts.silences import SilenceMatcher
from notify.channels import notifications
from notify.channels.deliveries import cancel_follow_ups, enqueue_notification, enqueue_resolution
from notify.models import Alert, Incident

UPDATE_INTERVALS = [timedelta(minutes=minutes) for minutes in (1, 4, 16, 60)]
HIGH_REMINDER_INTERVAL = timedelta(hours=1)


def assign_alerts(alerts: Sequence[Alert]) -> list[tuple[Incident, int]]:
    """Assign each alert to its incident. Return the locked incidents with their new alerts' highest level."""
    alerts_by_key: dict[tuple[str, str], list[Alert]] = defaultdict(list)
    for alert in alerts:
        alerts_by_key[alert.type, alert.subject].append(alert)
    assignments = []
    for (type, subject), new_alerts in sorted(alerts_by_key.items()):
        # A silenced condition still gets an incident, which pages if the condition outlasts the silence.
        is_condition = _find_condition(type, subject) is not None
        if not (counted_alerts := [alert for alert in new_alerts if is_condition or not alert.was_silenced]):
            Incident.objects.filter(type=type, subject=subject, resolved_at=None).update(last_alert_at=timezone.now())
            continue
        incident, _ = Incident.objects.select_for_update().get_or_create(type=type, subject=subject, resolved_at=None)
        incident.is_condition |= is_condition
        incident.alert_count += len(counted_alerts)
        incident.last_alert_at = timezone.now()
        for alert in counted_alerts:
            alert.incident = incident
        assignments.append((incident, max(alert.level for alert in counted_alerts)))
    return assignments


def escalate_incidents(assignments: Sequence[tuple[Incident, int]], silences: SilenceMatcher) -> None:
    for incident, level in assignments:
        if level > incident.level:
            incident.level, incident.status = level, Incident.Status.OPEN
            if level >= Severity.HIGH.level:
                incident.update_count, incident.notified_at = 0, None
                if not silences.matches_incident(incident):
                    _send_notification(incident, "")
        incident.save()


@transaction.atomic
def process_open_incidents() -> None:
    """Resolve the incidents that have ended, and send the other incidents' due updates and reminders."""
    now, silences = timezone.now(), SilenceMatcher()
    for incident in Incident.objects.select_for_update(skip_locked=True).filter(resolved_at=None):
        condition = _find_condition(incident.type, incident.subject) if incident.is_condition else None
        if incident.is_condition and condition is None:
            _mark_resolved(incident, "the end of the condition")
            continue
        if is_silenced := silences.matches_incident(incident):
            cancel_follow_ups(incident)
        is_active = incident.status == Incident.Status.OPEN and not is_silenced
        awaits_digest = is_active and incident.level == Severity.MEDIUM.level and incident.unreported_alert_count > 0
        is_inactive = now - incident.last_alert_at > timedelta(minutes=settings.ARGOS_QUIET_MINUTES)
        if is_inactive and not (condition or awaits_digest):
            _mark_resolved(incident, "inactivity timeout")
        elif is_active and incident.level >= Severity.HIGH.level:
            _send_due_notification(incident, now, detail=condition.detail if condition else "")


@transaction.atomic
def send_digest() -> None:
    silences = SilenceMatcher()
    unreported_incidents = Incident.objects.select_for_update(skip_locked=True).filter(
        status=Incident.Status.OPEN, level=Severity.MEDIUM.level, alert_count__gt=F("notified_alert_count")
    )
    if due_incidents := [incident for incident in unreported_incidents if not silences.matches_incident(incident)]:
        enqueue_notification(notifications.build_digest_notification(due_incidents))
        for incident in due_incidents:
            _mark_notified(incident)


@transaction.atomic
def acknowledge_incident(*, incident_id: int, performed_by: str) -> Incident:
    """Stop the incident's updates and reminders until its severity rises."""
    incident = _lock_incident(incident_id)
    if incident.resolved_at:
        raise ConflictError(f"Incident {incident_id} is already resolved.")
    if incident.status == Incident.Status.ACKNOWLEDGED:
        return incident  # `acknowledged_by` keeps the first operator
    record_action(
        "Acknowledged", incident, old={"status": incident.status}, new={"status": Incident.Status.ACKNOWLEDGED}
    )
    incident.status, incident.acknowledged_by = Incident.Status.ACKNOWLEDGED, performed_by
    incident.save()
    cancel_follow_ups(incident)
    return incident


@transaction.atomic
def resolve_incident(*, incident_id: int, performed_by: str) -> Incident:
    """Resolve the incident. The next alert of its type opens a new incident, and pages again."""
    incident = _lock_incident(incident_id)
    if not incident.resolved_at:
        if incident.is_condition and _find_condition(incident.type, incident.subject):
            raise ConflictError(f"The condition of incident {incident_id} still holds. Acknowledge it instead.")
        record_action("Resolved", incident, old={"status": incident.status}, new={"status": Incident.Status.RESOLVED})
        _mark_resolved(incident, performed_by)
    return incident


def _find_condition(type: str, subject: str) -> Condition | None:
    return get_active_conditions().filter(type=type, subject=subject).first()


def _send_due_notification(incident: Incident, now: datetime, *, detail: str) -> None:
    if incident.notified_at is None:  # a silence deferred the first notification
        _send_notification(incident, "", detail=detail)
        return
    elapsed = now - incident.notified_at
    update_interval = UPDATE_INTERVALS[min(incident.update_count, len(UPDATE_INTERVALS) - 1)]
    if incident.level == Severity.CRITICAL.level:
        is_reminder_due = elapsed >= timedelta(minutes=settings.ARGOS_REMIND_MINUTES)
    else:
        is_reminder_due = incident.is_condition and elapsed >= HIGH_REMINDER_INTERVAL
    if incident.unreported_alert_count and elapsed >= update_interval:
        incident.update_count += 1
        _send_notification(incident, "Update", detail=detail)
    elif is_reminder_due:
        _send_notification(incident, "Unacknowledged", detail=detail)


def _send_notification(incident: Incident, title_prefix: str, *, detail: str = "") -> None:
    """An empty `title_prefix` means the first notification at this severity."""
    enqueue_notification(
        notifications.build_incident_notification(incident, title_prefix, detail=detail),
        incident=incident,
        is_follow_up=bool(title_prefix),
        bypass_cap=not title_prefix and incident.level == Severity.CRITICAL.level,
    )
    _mark_notified(incident)


def _mark_notified(incident: Incident) -> None:
    incident.notified_alert_count, incident.notified_at = incident.alert_count, timezone.now()
    incident.save()


def _mark_resolved(incident: Incident, performed_by: str) -> None:
    incident.status, incident.resolved_at, incident.resolved_by = Incident.Status.RESOLVED, timezone.now(), performed_by
    incident.save()
    cancel_follow_ups(incident)
    detail = f"It was resolved at {incident.resolved_at:%Y-%m-%d %H:%M:%S} UTC, by {performed_by}."
    enqueue_resolution(notifications.build_incident_notification(incident, "Resolved", detail=detail), incident)


def _lock_incident(incident_id: int) -> Incident:
    if incident := Incident.objects.select_for_update().filter(pk=incident_id).first():
        return incident
    raise NotFoundError(f"There is no incident {incident_id}.")
