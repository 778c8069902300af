"""Group commit: concurrent writes share one transaction, on a thread with its own connection."""

import logging
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, override

import psycopg
from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.transaction import TransactionManagementError
from psycopg.errors import DeadlockDetected, LockNotAvailable, QueryCanceled

from argos_site.core.errors import ArgosError, OutcomeUnknownError, UnavailableError
from argos_site.db.batching import Batcher, BatchFunction, BatchThread, Call, resolve_calls
from argos_site.db.pipeline import ensure_transaction_begun, pipeline_transaction, run_statement
from argos_site.db.vendor import is_sqlite

logger = logging.getLogger(__name__)

LOCK_TIMEOUT_MS = 250
SKIP_LOCKED_TIMEOUT_MS = 20
SKIP_LOCKED_SECONDS = 2
MAX_LOCK_WAIT_SECONDS = 3
ARRIVAL_GAP_SECONDS = 0.0005
MAX_LINGER_SECONDS = 0.01
MAX_LINGER_SIZE = 64

_CONFIGURE_TRANSACTION_SQL = "SELECT " + ", ".join(
    f"set_config('{name}', {value}, true)"
    for name, value in {
        "lock_timeout": "%s",
        "plan_cache_mode": "'force_generic_plan'",  # or a prepared statement is planned again for each small batch
        "enable_seqscan": "'off'",  # a batch finds rows by key, but the planner prefers to scan a small table
        "jit": "'off'",  # `enable_seqscan` raises the cost of an unavoidable scan above `jit_above_cost`
    }.items()
)

# True in a batch that must not wait for row locks, because a recent one timed out. See `RowLockedError`.
skip_locked_rows = ContextVar("skip_locked_rows", default=False)

writer_thread = BatchThread("database writer")


class RowLockedError(UnavailableError):
    """The outcome of an item whose row another transaction holds. The item is retried, and the others commit."""

    def __init__(self) -> None:
        super().__init__("Another transaction has locked a row that this needs. Nothing was changed; try again.")


class WriteBatcher[Item, Result](Batcher[Item, Result]):
    """Calls its function in a transaction, and returns each result only after the commit.

    The function may be called again with the same items after a rollback, so it must only change the database.
    An item whose outcome is an exception must have changed nothing. With `is_priority`, a backlog is cleared
    before the thread runs its other batchers.
    """

    def __init__(self, function: BatchFunction[Item, Result], *, is_priority: bool = False) -> None:
        super().__init__(function, thread=writer_thread)
        self.is_priority = is_priority
        self._skip_locked_until = 0.0
        self._last_batch_size = 0

    @override
    def run_next_batch(self) -> int:
        if self._queue and self._last_batch_size > 1:
            self._wait_for_arrivals()
        if call_count := super().run_next_batch():
            self._last_batch_size = call_count
        while self.is_priority and self.has_full_batch():
            call_count += super().run_next_batch()
        return call_count

    def _wait_for_arrivals(self) -> None:
        """Let a batch grow while calls keep arriving: a transaction costs as much as dozens of its items."""
        deadline, length = time.monotonic() + MAX_LINGER_SECONDS, 0
        while length < len(self._queue) < MAX_LINGER_SIZE and time.monotonic() < deadline:
            if any(batcher._queue for batcher in self._thread.batchers if batcher is not self):
                return  # lingering would delay those calls
            length = len(self._queue)
            time.sleep(ARRIVAL_GAP_SECONDS)

    @override
    def _execute_calls(self, calls: list[Call[Item]]) -> None:
        skip_locked = time.monotonic() < self._skip_locked_until
        try:
            outcomes = self._commit_calls(calls, skip_locked=skip_locked)
        except OperationalError as error:
            if not isinstance(error.__cause__, LockNotAvailable | DeadlockDetected):
                raise
            self._skip_locked_until = time.monotonic() + SKIP_LOCKED_SECONDS
            if not skip_locked:
                self._process_calls(calls)
            elif len(calls) > 1:
                self._bisect_calls(calls)
            else:
                self._resolve_or_defer([(calls[0], RowLockedError())])
        else:
            if outcomes:
                self._resolve_or_defer(outcomes)
            else:
                self._process_calls(calls)

    def _commit_calls(self, calls: list[Call[Item]], *, skip_locked: bool) -> list[tuple[Call[Item], Any]]:
        """Return no outcomes if the transaction was rolled back because one of the calls had timed out."""
        commits: list[bool] = []
        try:
            with pipeline_transaction(), skip_locked_rows.set(skip_locked):
                transaction.on_commit(lambda: commits.append(True))
                _configure_transaction(lock_timeout_ms=SKIP_LOCKED_TIMEOUT_MS if skip_locked else LOCK_TIMEOUT_MS)
                outcomes = self._call_function(calls)
                if transaction.get_rollback():
                    raise TransactionManagementError("The batch function caught an error that requires a rollback.")
                ensure_transaction_begun()
                if not self._begin_commit(calls):
                    transaction.set_rollback(True)
                    return []
        except Exception as error:
            if commits:
                logger.exception("An on_commit hook failed after its transaction had committed")
            elif calls[0].is_committing and _may_have_committed(error):
                connection.close()
                message = "The database did not confirm the commit. The change may have been stored."
                return [(call, OutcomeUnknownError(message)) for call in calls]
            else:
                for call in calls:
                    call.is_committing = False
                raise
        return outcomes

    def _begin_commit(self, calls: list[Call[Item]]) -> bool:
        with self._state_lock:
            if any(call.is_abandoned for call in calls):
                return False
            for call in calls:
                call.is_committing = True
        return True

    def _resolve_or_defer(self, outcomes: list[tuple[Call[Item], Any]]) -> None:
        now, final_outcomes = time.monotonic(), []
        for call, outcome in outcomes:
            if isinstance(outcome, RowLockedError) and now < call.submitted_at + MAX_LOCK_WAIT_SECONDS:
                call.is_committing = False
                self.deferred_calls.append(call)
                self._skip_locked_until = now + SKIP_LOCKED_SECONDS
            else:
                final_outcomes.append((call, outcome))
        resolve_calls(final_outcomes)


def collect_outcomes[Item, Result](function: Callable[[Item], Result], items: list[Item]) -> list[Result | ArgosError]:
    """Call `function` on each item in order. A refusal becomes that item's outcome, and the batch continues."""
    outcomes: list[Result | ArgosError] = []
    for item in items:
        try:
            outcomes.append(function(item))
        except ArgosError as refusal:
            outcomes.append(refusal.with_traceback(None))  # its frames would keep the whole batch in memory
    return outcomes


def _configure_transaction(*, lock_timeout_ms: int) -> None:
    if not is_sqlite():
        run_statement(_CONFIGURE_TRANSACTION_SQL, [str(lock_timeout_ms)])


def _may_have_committed(error: Exception) -> bool:
    """SQLite runs in this process, so a failed commit there is known to be rolled back."""
    if is_sqlite() or not isinstance(error, OperationalError | InterfaceError):
        return False
    # An ERROR in the last writes skips the COMMIT in their round trip, but QueryCanceled can follow the COMMIT.
    is_reported = isinstance(cause := error.__cause__, psycopg.Error) and cause.diag.severity_nonlocalized == "ERROR"
    return not is_reported or isinstance(cause, QueryCanceled)
