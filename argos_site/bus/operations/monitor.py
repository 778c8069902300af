"""Raises an alert when the bus needs an operator."""

from django.conf import settings
from django.db import transaction
from django.urls import reverse

from argos_site.bus import topology
from argos_site.bus.alerts import (
    build_alert_message,
    deliver_alert_directly,
    end_condition,
    end_other_conditions,
    report_condition,
)
from argos_site.bus.base import QueueStats
from argos_site.bus.events import Severity
from argos_site.bus.message_store import UNROUTABLE
from argos_site.bus.models import MonitorSample
from argos_site.bus.operations.status import BusStatus, get_bus_status, get_outbox_age
from argos_site.runtime import counters

OUTBOX_MAX_AGE_SECONDS = 60
DEAD_LETTERS_ALERT = "Messages Quarantined"
BACKLOG_ALERT = "Queue Building Up"


def check_bus_health() -> None:
    status, age = get_bus_status(), get_outbox_age()
    with transaction.atomic():  # a sample commits together with the alert that it caused
        state = _MonitorState()
        _check_brokers(state, status)
        if topology.MAIN_BROKER not in status.outages:
            _check_outbox(state, age)
        _check_unroutable(status.unroutable)
        _check_discarded(state)
        unchecked_names = [queue.name for queue in topology.queues.values() if queue.broker in status.outages]
        _check_dead_letters(status.queues, unchecked_names)
        _check_backlogs(state, status.queues, unchecked_names)


class _MonitorState:
    def __init__(self) -> None:
        self._previous_samples = dict(MonitorSample.objects.values_list("name", "value"))

    def has_increased(self, name: str, value: int) -> bool:
        return value > self._store_sample(name, value)

    def is_failure_confirmed(self, name: str, is_failing: bool) -> bool:
        """Return True from the second consecutive failure on, so that a restart raises no alert."""
        previous_sample = self._store_sample(name, int(is_failing))
        return is_failing and previous_sample > 0

    def _store_sample(self, name: str, value: int) -> int:
        if (previous := self._previous_samples.get(name, 0)) != value:
            MonitorSample(name, value).save()
        return previous


def _check_brokers(state: _MonitorState, status: BusStatus) -> None:
    for broker in {exchange.broker for exchange in topology.exchanges.values()}:
        if state.is_failure_confirmed(f"{broker} broker down", broker in status.outages):
            detail = f"The {broker} broker is unreachable. Sales continue, and events wait in the outbox."
            report_condition(
                type="Broker Down",
                subject=broker,
                severity=Severity.CRITICAL,
                detail=f"{detail} {status.outages[broker]}",
                link=reverse("admin:index"),
            )
    end_other_conditions(type="Broker Down", active_subjects=status.outages)


def _check_outbox(state: _MonitorState, age: float) -> None:
    if state.is_failure_confirmed("outbox", age > OUTBOX_MAX_AGE_SECONDS):
        detail = f"The oldest event has waited {age:.0f} s to be published. The broker may have a disk alarm."
        report_condition(type="Outbox Ageing", detail=detail, link=reverse("admin:index"))
    else:
        end_condition(type="Outbox Ageing")


def _check_unroutable(count: int) -> None:
    if count:
        detail = f"Messages that reached no queue, and are kept: {count}."
        link = _get_dead_letters_path(UNROUTABLE)
        report_condition(type="Unroutable Messages", detail=detail, link=link, item_count=count)
    else:
        end_condition(type="Unroutable Messages")


def _check_discarded(state: _MonitorState) -> None:
    for name, count in counters.get_totals(counters.DISCARDED).items():
        if state.has_increased(f"{name} discarded", count):
            detail = f"Messages on {name} that were discarded because their headers nest over 32 deep: {count}."
            message = build_alert_message(
                type="Messages Discarded",
                subject=name,
                severity=Severity.HIGH,
                detail=f"{detail} The log names their exchange and routing key.",
                link=reverse("admin:index"),
            )
            deliver_alert_directly(message)


def _check_dead_letters(queues: dict[str, QueueStats], unchecked_names: list[str]) -> None:
    dead_counts = {name: stats.dead for name, stats in queues.items() if stats.dead}
    for name, count in dead_counts.items():
        detail, link = f"Dead letters from {name}: {count}.", _get_dead_letters_path(name)
        report_condition(type=DEAD_LETTERS_ALERT, subject=name, detail=detail, link=link, item_count=count)
    end_other_conditions(type=DEAD_LETTERS_ALERT, active_subjects=[*dead_counts, *unchecked_names])


def _check_backlogs(state: _MonitorState, queues: dict[str, QueueStats], unchecked_names: list[str]) -> None:
    reported_names = []
    for name, stats in queues.items():
        lacks_consumer = stats.ready > 0 and stats.consumers == 0
        if state.is_failure_confirmed(f"{name} deep", lacks_consumer or stats.ready > settings.ARGOS_QUEUE_ALERT_DEPTH):
            detail = f"{name} holds {stats.ready} messages, and has {stats.consumers} consumers."
            report_condition(type=BACKLOG_ALERT, subject=name, detail=detail, link=reverse("admin:index"))
            reported_names.append(name)
    end_other_conditions(type=BACKLOG_ALERT, active_subjects=[*reported_names, *unchecked_names])


def _get_dead_letters_path(queue_name: str) -> str:
    return f"{reverse('admin:bus_deadletter_changelist')}?queue={queue_name}"
