"""Background threads, each built from a step function that a test can call directly."""

import logging
import threading
from collections.abc import Callable

from django.db import InterfaceError, OperationalError, close_old_connections, connections

from argos_site.core.errors import UnavailableError

logger = logging.getLogger(__name__)

STOP_TIMEOUT_SECONDS = 15


class Loop:
    """Within a `with` block, runs `step` when woken, at each interval, and at once while it returns True."""

    def __init__(self, name: str, step: Callable[[], bool | None], *, interval: float) -> None:
        self.name = name
        self._step = step
        self._interval = interval
        self._wake_event = threading.Event()
        self._stop_event = threading.Event()
        self._is_in_outage = False

    def __enter__(self) -> None:
        self._stop_event.clear()
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._wake_event.set()

    def __exit__(self, *exc_info: object) -> None:
        """Wait up to STOP_TIMEOUT_SECONDS for the current step to finish."""
        self._stop_event.set()
        self._wake_event.set()
        self._thread.join(STOP_TIMEOUT_SECONDS)

    def _run(self) -> None:
        while not self._stop_event.is_set():
            self._wake_event.clear()
            if not self._run_step() and not self._stop_event.is_set():
                self._wake_event.wait(self._interval)
        connections.close_all()

    def _run_step(self) -> bool:
        """Return whether to run the next step without waiting for the interval."""
        try:
            has_more_work = self._step()
        except (UnavailableError, OperationalError, InterfaceError) as error:
            if not self._is_in_outage:
                logger.warning("%s is waiting for an outage to end: %s", self.name, error)
            self._is_in_outage = True
        except Exception:
            logger.exception("%s failed and will be retried", self.name)
        else:
            if self._is_in_outage:
                logger.info("%s has recovered", self.name)
                self._is_in_outage = False
            return bool(has_more_work)
        finally:
            close_old_connections()
        self._stop_event.wait(1)  # ignores wake(), or every sale would trigger a connection attempt
        return True
