"""Any app can raise an alert about an event, or report a lasting condition; notify selects the recipients.

    report_condition(type="Queue Building Up", subject=queue_name, detail="It holds 5000 messages.")
    end_condition(type="Queue Building Up", subject=queue_name)

Both calls are idempotent, so a periodic check can make one of them on every run. Each type and subject has its own
incident, which stays open and reminds until the condition ends. Give each `type` a section in docs/runbook.md.
"""

from collections.abc import Collection
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from argos_site.bus import topology
from argos_site.bus.actors import registry
from argos_site.bus.events import AlertRaised, Header, Severity, to_wire_time
from argos_site.bus.messages import Message, Received
from argos_site.bus.models import Condition
from argos_site.bus.outbox import build_message, emit_messages
from argos_site.core.addresses import NO_ADDRESS

MAX_SUBJECT_LENGTH = 200


def build_alert_message(
    *, type: str, severity: Severity, detail: str, link: str = "", source_ip: str = NO_ADDRESS.text, subject: str = ""
) -> Message:
    event = AlertRaised(type, source_ip, severity, time_stamp=to_wire_time(timezone.now()))
    headers: dict[str, str | int] = {Header.DETAIL: detail, Header.LINK: link}
    if subject:
        headers[Header.SUBJECT] = subject
    return build_message(event, routing_key=f"argos.alert.{severity.lower()}", headers=headers)


def raise_alert(
    *, type: str, severity: Severity, detail: str, link: str = "", source_ip: str = NO_ADDRESS.text
) -> None:
    """`detail` says what happened and what Argos did about it; `link` is the admin path to look at."""
    emit_messages([build_alert_message(type=type, severity=severity, detail=detail, link=link, source_ip=source_ip)])


@transaction.atomic
def report_condition(
    *,
    type: str,
    detail: str,
    subject: str = "",
    severity: Severity = Severity.HIGH,
    link: str = "",
    source_ip: str = NO_ADDRESS.text,
    item_count: int = 0,
    ttl_seconds: float | None = None,
) -> None:
    """Record that the condition holds. Raise an alert when it begins, and when `severity` or `item_count` rises.

    `subject` names what is affected, such as a queue. `item_count` counts the affected items, such as dead letters.
    Pass `ttl_seconds` if no caller can observe the end: the condition then ends that long after its last report.
    """
    now, subject = timezone.now(), subject[:MAX_SUBJECT_LENGTH]
    condition, is_new = Condition.objects.select_for_update().get_or_create(type=type, subject=subject)
    has_expired = condition.expires_at is not None and condition.expires_at <= now
    is_alert_due = is_new or has_expired or severity.level > condition.level or item_count > condition.item_count
    condition.detail, condition.level, condition.item_count = detail, severity.level, item_count
    condition.expires_at = None if ttl_seconds is None else now + timedelta(seconds=ttl_seconds)
    condition.save()
    if is_alert_due:
        deliver_alert_directly(
            build_alert_message(
                type=type, severity=severity, detail=detail, link=link, source_ip=source_ip, subject=subject
            )
        )


def end_condition(*, type: str, subject: str = "") -> None:
    """Record that the condition no longer holds. Within seconds, notify resolves its incident and announces that."""
    _delete_conditions(Condition.objects.filter(type=type, subject=subject[:MAX_SUBJECT_LENGTH]))


def end_other_conditions(*, type: str, active_subjects: Collection[str]) -> None:
    """End each condition of `type` whose subject is not in `active_subjects`, including subjects that were removed."""
    subjects = [subject[:MAX_SUBJECT_LENGTH] for subject in active_subjects]
    _delete_conditions(Condition.objects.filter(type=type).exclude(subject__in=subjects))


def get_active_conditions() -> QuerySet[Condition]:
    return Condition.objects.exclude(expires_at__lte=timezone.now())


def _delete_conditions(conditions: QuerySet[Condition]) -> None:
    if conditions.exists():  # a DELETE would wait for SQLite's write lock on every passing check
        conditions.delete()


def deliver_alert_directly(message: Message) -> None:
    """Call the alert actor's handler, because the broker or the alert queue may be what failed."""
    if topology.ALERTS.name in settings.ARGOS_SKIP_QUEUES:
        emit_messages([message])
    registry[topology.ALERTS.name].handler([Received(AlertRaised.decode(message.body), message, b"")])
