"""Reports settings on which Argos and the other users of its broker disagree."""

from django.conf import settings

from argos_site.bus.alerts import end_other_conditions, report_condition
from argos_site.bus.backends.rabbitmq.declarations import argument_conflicts
from argos_site.bus.events import Severity
from argos_site.bus.time_offsets import get_steady_offsets

ARGUMENTS_DIFFER = "Queue Arguments Differ"
TIME_OFFSET = "Peer Time Offset"
CONFLICT_TTL_SECONDS = 120


def check_argument_conflicts() -> None:
    """Each process knows only the conflicts of its own declarations, so the condition ends by TTL."""
    for name, reply_text in argument_conflicts.copy().items():
        report_condition(
            type=ARGUMENTS_DIFFER,
            subject=name,
            detail=f"{name} exists with other arguments than Argos declares. Events are still published. {reply_text}",
            ttl_seconds=CONFLICT_TTL_SECONDS,
        )


def check_time_offsets() -> None:
    offsets = get_steady_offsets()
    for queue_name, minutes in offsets.items():
        report_condition(
            type=TIME_OFFSET,
            subject=queue_name,
            severity=Severity.MEDIUM,
            detail=f"A peer's timestamps on {queue_name} differ from this host's clock by {minutes:+d} minutes when "
            f"read in ARGOS_EVENT_TIME_ZONE={settings.ARGOS_EVENT_TIME_ZONE}. Set it to the peer's time zone.",
        )
    end_other_conditions(type=TIME_OFFSET, active_subjects=list(offsets))
