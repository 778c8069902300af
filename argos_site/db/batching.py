"""Lets concurrent coroutines share one blocking call, which runs on a dedicated thread."""

import asyncio
import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.db import InterfaceError, OperationalError, connection, connections

from argos_site.core.errors import OutcomeUnknownError, UnavailableError

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 8
MAX_BATCH_SIZE = 500
MAX_QUEUE_LENGTH = 10_000
RETRY_INTERVAL_SECONDS = 0.1

type BatchFunction[Item, Result] = Callable[[list[Item]], Sequence[Result | Exception]]


@dataclass(slots=True, eq=False)
class Call[Item]:
    item: Item
    future: asyncio.Future[Any]
    submitted_at: float
    is_abandoned: bool = False  # its caller has been told that nothing was done
    is_committing: bool = False  # it can no longer be abandoned


class BatchThread:
    """Runs one batch of each of its batchers in turn. It starts on first use.

    It keeps its database connection between batches, so a busy connection pool cannot delay it.
    """

    def __init__(self, name: str) -> None:
        self.batchers: list[Batcher[Any, Any]] = []
        self._name = name
        self._has_work = threading.Event()
        self._start_lock = threading.Lock()
        self._thread: threading.Thread | None = None
        _batch_threads.append(self)

    def set_order(self, *batchers: Batcher[Any, Any]) -> None:
        """Run `batchers` in this order, before the others."""
        self.batchers = [*batchers, *(batcher for batcher in self.batchers if batcher not in batchers)]

    def wake(self) -> None:
        if self._thread is None:
            with self._start_lock:
                if self._thread is None:
                    self._thread = threading.Thread(target=self._run, name=self._name, daemon=True)
                    self._thread.start()
        if not self._has_work.is_set():
            self._has_work.set()

    def stop(self) -> None:
        with self._start_lock:
            thread, self._thread = self._thread, None
            if thread:
                self._has_work.set()
                thread.join(TIMEOUT_SECONDS)

    def _run(self) -> None:
        while True:
            self._has_work.clear()
            if self._thread is not threading.current_thread():
                break
            if not sum(batcher.run_next_batch() for batcher in self.batchers):
                has_deferred_calls = any(batcher.deferred_calls for batcher in self.batchers)
                self._has_work.wait(RETRY_INTERVAL_SECONDS if has_deferred_calls else None)
        connections.close_all()


_batch_threads: list[BatchThread] = []
reader_thread = BatchThread("database reader")


def stop_batch_threads() -> None:
    """Close their database connections. A later call starts its thread again."""
    for thread in _batch_threads:
        thread.stop()


class Batcher[Item, Result]:
    """Turns a blocking function of many items into a coroutine function of one.

    The function returns one outcome per item, and an exception among them is raised in that item's caller. A batch
    starts after all of its items were submitted, so a read is never stale. A lone call is never delayed.
    """

    def __init__(self, function: BatchFunction[Item, Result], *, thread: BatchThread = reader_thread) -> None:
        self.deferred_calls: list[Call[Item]] = []
        self._function = function
        self._thread = thread
        self._queue: deque[Call[Item]] = deque()
        self._state_lock = threading.Lock()
        self._retry_at = 0.0
        thread.batchers.append(self)

    async def submit(self, item: Item) -> Result:
        """Return the item's result, or raise within TIMEOUT_SECONDS.

        After `UnavailableError` the item has had no effect, and never will. After `OutcomeUnknownError` it may.
        """
        if len(self._queue) >= MAX_QUEUE_LENGTH:
            raise UnavailableError(f"{MAX_QUEUE_LENGTH} requests are already waiting. Nothing was changed; try again.")
        loop = asyncio.get_running_loop()
        call = Call(item, loop.create_future(), time.monotonic())
        timer = loop.call_later(TIMEOUT_SECONDS, self._expire_call, call)
        self._queue.append(call)
        loop.call_soon(self._thread.wake)  # after the other requests that are ready have joined the batch
        try:
            result: Result = await call.future
        finally:
            timer.cancel()
        return result

    def has_full_batch(self) -> bool:
        return len(self._queue) >= MAX_BATCH_SIZE

    def run_next_batch(self) -> int:
        """Return the number of calls that ran."""
        if self.deferred_calls and time.monotonic() >= self._retry_at:
            self._queue.extend(self.deferred_calls[:MAX_BATCH_SIZE])  # no more, or they would delay new calls
            del self.deferred_calls[:MAX_BATCH_SIZE]
            self._retry_at = time.monotonic() + RETRY_INTERVAL_SECONDS
        calls = [self._queue.popleft() for _ in range(min(len(self._queue), MAX_BATCH_SIZE))]
        self._process_calls(calls)
        return len(calls)

    def _process_calls(self, calls: list[Call[Item]], *, is_retry: bool = False) -> None:
        if not (calls := [call for call in calls if not call.is_abandoned]):
            return
        try:
            self._execute_calls(calls)
        except (OperationalError, InterfaceError) as error:
            connection.close()
            if is_retry:
                logger.error("The database failed for %d requests: %s", len(calls), error)
                message = "The database is not available. Nothing was changed; try again."
                resolve_calls([(call, UnavailableError(message)) for call in calls])
            else:  # the connection may have been closed by the server while it was idle
                self._process_calls(calls, is_retry=True)
        except Exception as error:
            if len(calls) > 1:
                self._bisect_calls(calls)
            elif is_retry:
                resolve_calls([(calls[0], error)])
            else:  # such as a unique constraint that another process met at the same moment
                self._process_calls(calls, is_retry=True)

    def _bisect_calls(self, calls: list[Call[Item]]) -> None:
        """Isolate the call that fails its batch, so that the others succeed."""
        self._process_calls(calls[: len(calls) // 2])
        self._process_calls(calls[len(calls) // 2 :])

    def _execute_calls(self, calls: list[Call[Item]]) -> None:
        resolve_calls(self._call_function(calls))

    def _call_function(self, calls: list[Call[Item]]) -> list[tuple[Call[Item], Result | Exception]]:
        return list(zip(calls, self._function([call.item for call in calls]), strict=True))

    def _expire_call(self, call: Call[Item]) -> None:
        with self._state_lock:
            call.is_abandoned = not call.is_committing
        timed_out = f"The database did not answer within {TIMEOUT_SECONDS} s."
        if call.is_abandoned:
            set_outcomes([(call.future, UnavailableError(f"{timed_out} Nothing was changed; try again."))])
        else:
            set_outcomes([(call.future, OutcomeUnknownError(f"{timed_out} The change may have been stored."))])


def resolve_calls(outcomes: Sequence[tuple[Call[Any], Any]]) -> None:
    """Wake each event loop once for the whole batch."""
    outcomes_by_loop = defaultdict(list)
    for call, outcome in outcomes:
        outcomes_by_loop[call.future.get_loop()].append((call.future, outcome))
    for loop, loop_outcomes in outcomes_by_loop.items():
        with suppress(RuntimeError):  # the loop is closed, so nobody is waiting
            loop.call_soon_threadsafe(set_outcomes, loop_outcomes)


def set_outcomes(outcomes: list[tuple[asyncio.Future[Any], Any]]) -> None:
    for future, outcome in outcomes:
        if future.done():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
