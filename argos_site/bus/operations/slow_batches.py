"""Reports a batch that runs too long. Dramatiq's time limit cannot interrupt one that is blocked in a system call."""

import logging

from argos_site.bus.actors import get_enabled_actors
from argos_site.bus.alerts import report_condition
from argos_site.runtime.loops import Loop

logger = logging.getLogger(__name__)

MAX_BATCH_AGE_SECONDS = 120
CHECK_INTERVAL_SECONDS = 10


def report_slow_batches() -> None:
    for actor in get_enabled_actors():
        if (age := actor.get_batch_age()) > MAX_BATCH_AGE_SECONDS:
            detail = f"A batch from {actor.queue.name} has been running for {age:.0f} s. Later messages wait for it."
            logger.warning(detail)  # first, because on SQLite the batch may hold the write lock
            # It expires, because another process's check cannot tell whether this process's batch has finished.
            report_condition(
                type="Slow Consumer", subject=actor.queue.name, detail=detail, ttl_seconds=3 * CHECK_INTERVAL_SECONDS
            )


slow_batch_monitor = Loop("The slow batch monitor", report_slow_batches, interval=CHECK_INTERVAL_SECONDS)
