import os
import threading
import time

import pytest

from argos_site.server import affinity

PYTHON_THREAD_ID, IO_THREAD_ID = 1, 2


@pytest.fixture
def rebalance_repeatedly(monkeypatch):
    """Return a function that takes CPU seconds per second, and returns each thread's cores after 40 such seconds."""
    cores_by_thread = {}
    monkeypatch.setattr(affinity, "_get_thread_ids", lambda: ({PYTHON_THREAD_ID}, {IO_THREAD_ID}))
    monkeypatch.setattr(affinity.random, "choice", min)
    monkeypatch.setattr(os, "sched_setaffinity", cores_by_thread.__setitem__, raising=False)
    monkeypatch.setattr(os, "sched_setscheduler", lambda *arguments: None, raising=False)

    def rebalance(*, idle_seconds, used_seconds=0, io_seconds=0):
        samples = (
            affinity._Sample(
                tick,
                used_seconds * tick,
                io_seconds * tick,
                {core: seconds * tick for core, seconds in idle_seconds.items()},
            )
            for tick in range(100)
        )
        monkeypatch.setattr(affinity, "_take_sample", lambda: next(samples))
        balancer = affinity._AffinityBalancer({0, 1})
        for _ in range(40):
            balancer.rebalance()
        return cores_by_thread

    return rebalance


@pytest.mark.parametrize(("idle_seconds", "expected_cores"), [({0: 0.0, 1: 0.9}, {1}), ({0: 0.8, 1: 0.9}, {0})])
def test_process_moves_only_when_another_core_has_more_idle_time(rebalance_repeatedly, idle_seconds, expected_cores):
    assert rebalance_repeatedly(idle_seconds=idle_seconds)[PYTHON_THREAD_ID] == expected_cores


@pytest.mark.parametrize(
    ("used_seconds", "io_seconds", "expected_cores"),
    [(0.02, 0, {0, 1}), (0.8, 0.07, {0}), (1, 0.4, {0, 1})],
    ids=["idle", "selling", "flood"],
)
def test_io_threads_share_the_core_only_when_they_do_little_of_the_work(
    rebalance_repeatedly, used_seconds, io_seconds, expected_cores
):
    cores_by_thread = rebalance_repeatedly(
        idle_seconds={0: 0.1, 1: 0.1}, used_seconds=used_seconds, io_seconds=io_seconds
    )
    assert cores_by_thread == {PYTHON_THREAD_ID: {0}, IO_THREAD_ID: expected_cores}


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="it reads Linux's /proc")
def test_io_seconds_are_the_cpu_time_of_the_io_threads(monkeypatch):
    monkeypatch.setattr(affinity, "_get_thread_ids", lambda: (set(), {threading.get_native_id()}))
    assert affinity._read_io_seconds() == pytest.approx(time.thread_time(), abs=0.05)
