"""Keeps a process's threads on one core: the one that other programs use least.

Only one thread can hold the GIL, so a second core adds little, and each hand-over across cores has to wake a sleeping
one. granian's I/O threads need the GIL only briefly, so they may use every core when they do much of the work.
"""

import os
import random
import threading
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from argos_site.runtime.loops import Loop

MIN_IDLE_GAIN = 0.3  # of a core
MIN_BUSY_SHARE = 0.2  # of a core; an idle process does not pin its I/O threads, because a flood may start
MAX_PINNED_IO_SHARE = 0.2  # of the process's CPU time; selling has about 0.1, and refusing a flood 0.4


class _Sample(NamedTuple):
    taken_at: float
    used_seconds: float
    io_seconds: float
    idle_seconds: dict[int, float]  # by core


def pin_threads() -> AbstractContextManager[None]:
    if not (settings.ARGOS_PIN_CORE and hasattr(os, "sched_setaffinity")):
        return nullcontext()
    cores = os.sched_getaffinity(0) & _read_idle_seconds().keys()
    return Loop("CPU affinity", _AffinityBalancer(cores).rebalance, interval=1) if len(cores) > 1 else nullcontext()


class _AffinityBalancer:
    def __init__(self, cores: set[int]) -> None:
        self._cores = cores
        self._core = random.choice(list(cores))
        self._last_sample = _take_sample()
        self._set_affinity(io_cores=cores)

    def rebalance(self) -> None:
        last, self._last_sample = self._last_sample, (sample := _take_sample())
        seconds, used_seconds = max(sample.taken_at - last.taken_at, 1), sample.used_seconds - last.used_seconds
        available = {
            core: sample.idle_seconds[core] - last.idle_seconds[core]
            for core in self._cores & sample.idle_seconds.keys() & last.idle_seconds.keys()
        }
        available[self._core] = available.get(self._core, 0) + used_seconds
        best_core = max(available, key=available.__getitem__)
        is_better = available[best_core] - available[self._core] > MIN_IDLE_GAIN * seconds
        if is_better and random.random() < 0.5:  # or two processes on one core would always move together
            self._core = best_core
        is_busy = used_seconds > MIN_BUSY_SHARE * seconds
        is_io_share_low = sample.io_seconds - last.io_seconds < MAX_PINNED_IO_SHARE * used_seconds
        self._set_affinity(io_cores={self._core} if is_busy and is_io_share_low else self._cores)

    def _set_affinity(self, *, io_cores: set[int]) -> None:
        python_thread_ids, io_thread_ids = _get_thread_ids()
        for thread_id in python_thread_ids | io_thread_ids:
            with suppress(OSError):  # the thread has ended, or the core is no longer available
                os.sched_setaffinity(thread_id, io_cores if thread_id in io_thread_ids else {self._core})
                # A thread that wakes then lets the GIL's holder run on, instead of preempting it only to wait.
                os.sched_setscheduler(thread_id, os.SCHED_BATCH, os.sched_param(0))


def _get_thread_ids() -> tuple[set[int], set[int]]:
    """Return the ids of the threads that Python started, and of the others, which are granian's."""
    thread_ids = {int(task.name) for task in Path("/proc/self/task").iterdir()}
    python_thread_ids = thread_ids & {thread.native_id for thread in threading.enumerate()}
    return python_thread_ids, thread_ids - python_thread_ids


def _take_sample() -> _Sample:
    return _Sample(time.monotonic(), time.process_time(), _read_io_seconds(), _read_idle_seconds())


def _read_io_seconds() -> float:
    ticks = 0
    for thread_id in _get_thread_ids()[1]:
        with suppress(OSError):  # the thread has ended
            fields = Path(f"/proc/self/task/{thread_id}/stat").read_text().rpartition(")")[2].split()
            ticks += int(fields[11]) + int(fields[12])  # utime and stime
    return ticks / os.sysconf("SC_CLK_TCK")


def _read_idle_seconds() -> dict[int, float]:
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines()[1:] if line.startswith("cpu"))
    return {int(row[0][3:]): (int(row[4]) + int(row[5])) / os.sysconf("SC_CLK_TCK") for row in rows}
