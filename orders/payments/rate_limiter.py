"""Spaces outgoing requests evenly across all processes, which allocate time slots from one database row."""

import asyncio
import heapq
import itertools
import math
import time
from typing import NamedTuple

from argos_site.db.writer import WriteBatcher
from orders.models import RateLimitSchedule

ALLOCATION_SECONDS = 0.25  # the most that one transaction allocates, and how early the next one starts


class _SlotRequest(NamedTuple):
    name: str
    seconds: float


class RateLimiter:
    """A priority queue for the coroutines of one event loop."""

    def __init__(self, name: str, *, per_second: float) -> None:
        self._name = name
        self._interval = 1 / per_second
        self._waiters: list[tuple[float, int, asyncio.Future[None]]] = []
        self._sequence = itertools.count()
        self._slot_count = 0  # allocated, and not yet due
        self._allocator: asyncio.Task[None] | None = None

    async def acquire_slot(self, *, priority: float) -> None:
        """Return when one request may be sent. The lowest `priority` is served first."""
        future = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiters, (priority, next(self._sequence), future))
        if self._allocator is None or self._allocator.done():
            self._allocator = asyncio.create_task(self._allocate_slots())
        await future

    async def _allocate_slots(self) -> None:
        loop = asyncio.get_running_loop()
        while (missing_count := len(self._waiters) - self._slot_count) > 0:
            count = min(missing_count, math.ceil(ALLOCATION_SECONDS / self._interval))
            try:
                starts_at = await _schedule_writer.submit(_SlotRequest(self._name, count * self._interval))
            except Exception as error:
                while future := self._pop_waiter():
                    future.set_exception(error)
                return
            delay = starts_at - time.time()
            self._slot_count += count
            for index in range(count):
                loop.call_later(delay + index * self._interval, self._release_waiter)
            await asyncio.sleep(delay + count * self._interval - ALLOCATION_SECONDS)

    def _release_waiter(self) -> None:
        self._slot_count -= 1
        if future := self._pop_waiter():
            future.set_result(None)

    def _pop_waiter(self) -> asyncio.Future[None] | None:
        while self._waiters:
            if not (future := heapq.heappop(self._waiters)[-1]).cancelled():
                return future
        return None


def _extend_schedules(requests: list[_SlotRequest]) -> list[float]:
    """Return the Unix time at which each request's slots start."""
    schedules = {
        name: RateLimitSchedule.objects.select_for_update().get_or_create(name=name)[0]
        for name in sorted({request.name for request in requests})
    }
    start_times = []
    for name, seconds in requests:
        start_times.append(max(schedules[name].allocated_until, time.time()))
        schedules[name].allocated_until = start_times[-1] + seconds
    for schedule in schedules.values():
        schedule.save()
    return start_times


_schedule_writer = WriteBatcher[_SlotRequest, float](_extend_schedules)
