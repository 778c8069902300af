"""Periodic jobs. An app declares its own in a module called `jobs`."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta

from django.db import OperationalError
from django.utils import timezone

from argos_site.core.errors import UnavailableError
from argos_site.models import JobRun

logger = logging.getLogger(__name__)
type Task = Callable[[], None]

PAUSE_SECONDS = 0.03  # after each job, because consecutive jobs raise the p99 latency of requests


@dataclass
class _Job:
    task: Task
    seconds: float
    next_check_at: float = 0


_jobs: dict[str, _Job] = {}

# Every `serve` and `run_consumers` process enters the context managers that these return, such as a `Loop`.
background_services: list[Callable[[], AbstractContextManager[None]]] = []

# Every process calls these once, before it serves a request.
startup_tasks: list[Task] = []


def periodic(*, seconds: float) -> Callable[[Task], Task]:
    """Run the decorated function every `seconds`, in the first process that claims the interval."""

    def register(task: Task) -> Task:
        _jobs[f"{task.__module__}.{task.__name__}"] = _Job(task, seconds)
        return task

    return register


def try_claim_interval(name: str, *, seconds: float) -> bool:
    """Return True to one caller per interval of `seconds`, across all processes and restarts."""
    now = timezone.now()
    due_runs = JobRun.objects.filter(name=name, started_at__lte=now - timedelta(seconds=seconds))
    if due_runs.update(started_at=now):
        return True
    _, is_created = JobRun.objects.get_or_create(name=name, defaults={"started_at": now})
    return is_created


def run_due_jobs() -> None:
    for name, job in _jobs.items():
        if job.next_check_at > time.monotonic():
            continue
        is_claimed = try_claim_interval(name, seconds=job.seconds)
        job.next_check_at = time.monotonic() + job.seconds
        try:
            if is_claimed:
                job.task()
        except (UnavailableError, OperationalError) as error:
            logger.warning("%s is postponed until its next interval: %s", name, error)
        time.sleep(PAUSE_SECONDS)
