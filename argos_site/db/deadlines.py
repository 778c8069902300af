"""Ensures that a request that was answered with 503 never commits later, although its thread cannot be stopped."""

import threading
from contextvars import ContextVar

from django.db import OperationalError

from argos_site.core.errors import ArgosError, OutcomeUnknownError, UnavailableError


class Deadline:
    """Shared by the event loop, which calls `expire`, and a thread, whose connection calls the other methods."""

    def __init__(self) -> None:
        self.is_expired = False
        self._commit_count = 0
        self._lock = threading.Lock()

    def expire(self) -> None:
        with self._lock:
            self.is_expired = True

    def raise_if_expired(self) -> None:
        if self.is_expired:
            raise OperationalError("The request has timed out, so its remaining statements are refused.")

    def begin_commit(self) -> None:
        with self._lock:
            self.raise_if_expired()
            self._commit_count += 1

    def discard_commit(self) -> None:
        """Record that the database refused the commit that `begin_commit` announced."""
        self._commit_count -= 1

    def build_error(self, cause: str) -> ArgosError:
        if self._commit_count:
            return OutcomeUnknownError(f"{cause} The change may have been stored.")
        return UnavailableError(f"{cause} Nothing was changed; try again.")


current_deadline = ContextVar[Deadline | None]("current_deadline", default=None)


def build_database_error() -> ArgosError:
    """Return the error for a request whose database connection failed: 504 after a commit, and otherwise 503."""
    return (current_deadline.get() or Deadline()).build_error("The database is not available.")
