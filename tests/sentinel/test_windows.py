import itertools
import time
import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from argos_site.bus.events import Severity
from argos_site.core.addresses import NO_ADDRESS
from sentinel.rules.definitions import DEFAULTS, Rule
from sentinel.windows.local import SUBJECTS_PER_GENERATION, LocalWindows, RuleIncrement
from sentinel.windows.redis import RedisWindows, create_redis_client
from tests.support.servers import run_redis_server

RULE = Rule("test", "requests", "", Severity.LOW, threshold=5, window=10)
subjects = map(str, itertools.count())


@pytest.fixture(scope="module", params=["local", "redis"])
def windows(request):
    if request.param == "local":
        yield LocalWindows()
    else:
        with run_redis_server() as (_, url), create_redis_client(url) as client:
            yield RedisWindows(client)


@given(st.lists(st.tuples(st.integers(0, 160), st.integers(1, 3)), max_size=60))
def test_increment_is_rejected_exactly_when_a_window_would_exceed_threshold(windows, events):
    subject, counted = next(subjects), []
    for quarter, weight in events:
        at = 1_700_000_000 + quarter / 4
        ends = [at, *(time for time, _ in counted if at < time < at + RULE.window)]
        peak_weight = max(sum(w for time, w in counted if end - RULE.window < time <= end) for end in ends)
        violations = windows.add([RuleIncrement(RULE, subject, at, NO_ADDRESS, weight)])
        assert bool(violations) == (peak_weight + weight > RULE.threshold)
        if not violations:
            counted.append((at, weight))


def test_deduplication_negative_weights_reset_and_retry_after(windows):
    subject, now = next(subjects), time.time()

    def add(offset, **fields):
        return [
            round(increment.retry_after_seconds, 3)
            for increment in windows.add([RuleIncrement(RULE, subject, now + offset, NO_ADDRESS, **fields)])
        ]

    assert [add(n, deduplication_key=str(n % 5)) for n in range(9)] == [[]] * 9
    assert add(7, deduplication_key="1", weight=2) == []
    assert add(7) == [3]
    assert add(7, weight=-1) == []
    assert add(7.5) == []
    assert add(8) == [2]
    assert add(8, counts_reset_at=now + 7.9) == []


def test_merged_increments_keep_their_total_and_expire_together(windows):
    rule, subject, start = replace(RULE, merge_seconds=1), next(subjects), int(time.time())
    increments = [RuleIncrement(rule, subject, start + offset, NO_ADDRESS) for offset in (0, 0.25, 0.5, 1, 1.5, 2)]
    assert windows.add(increments) == increments[-1:]
    assert windows.get_timestamps(increments[-1]) == [start, start + 1]
    assert len(windows.add([RuleIncrement(rule, subject, start + 10, NO_ADDRESS) for _ in range(4)])) == 1


def test_many_subjects_use_bounded_memory_and_do_not_evict_repeat_client():
    windows, rule, now = LocalWindows(), DEFAULTS["purchase_flood"], time.time()
    windows.add([RuleIncrement(rule, "attacker", now, NO_ADDRESS) for _ in range(50)])
    tracemalloc.start()
    for number in range(SUBJECTS_PER_GENERATION * 5):
        windows.add([RuleIncrement(rule, str(number), now, NO_ADDRESS)])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30e6
    assert windows.add([RuleIncrement(rule, "attacker", now, NO_ADDRESS)])
