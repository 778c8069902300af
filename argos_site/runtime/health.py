"""Tests once a second that the database accepts writes, and caches the result for /healthz and for paging."""

import logging
import time
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import Error
from django.utils import timezone

from argos_site.core.errors import ArgosError
from argos_site.core.ids import generate_id
from argos_site.db.writer import WriteBatcher
from argos_site.models import JobRun
from argos_site.runtime.event_loop import run_coroutine
from argos_site.runtime.loops import Loop

logger = logging.getLogger(__name__)

SLOW_PROBE_SECONDS = 5


class DatabaseFailure(NamedTuple):
    started_at: datetime
    seconds: float


def _write_probe_row(calls: list[None]) -> list[None]:
    # The name is unique, so that processes never wait for each other's row.
    JobRun.objects.create(name=f"health probe {generate_id()}", started_at=timezone.now()).delete()
    return calls


_probe_writer = WriteBatcher(_write_probe_row)  # uses the same thread and connection as sales


class DatabaseHealth:
    def __init__(self) -> None:
        self._unconfirmed_since: float | None = None  # the start of the first probe after the last successful one
        self._has_failed = False

    def run_probe(self) -> None:
        self._unconfirmed_since = self._unconfirmed_since or time.monotonic()
        try:
            run_coroutine(_probe_writer.submit(None))
        except (ArgosError, Error) as error:
            if not self._has_failed:
                logger.error("The database does not accept writes, so Argos cannot sell: %s", error)
            self._has_failed = True
        else:
            if self._has_failed:
                logger.info("The database accepts writes again")
            self._unconfirmed_since, self._has_failed = None, False

    def get_failure(self) -> DatabaseFailure | None:
        """Return None unless the last probe failed or the current one exceeds SLOW_PROBE_SECONDS. It never blocks."""
        if (since := self._unconfirmed_since) is None:
            return None
        seconds = time.monotonic() - since
        if self._has_failed or seconds > SLOW_PROBE_SECONDS:
            return DatabaseFailure(timezone.now() - timedelta(seconds=seconds), seconds)
        return None


database_health = DatabaseHealth()
probe_loop = Loop("Health probe", database_health.run_probe, interval=1)
