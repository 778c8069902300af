"""In-memory sliding windows. The event time is an argument, so live and queued traffic are counted alike."""

import heapq
import threading
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter

import msgspec

from argos_site.core.addresses import Address
from sentinel.rules.definitions import Rule

SUBJECTS_PER_GENERATION = 50_000
EXTRA_ENTRY_COUNT = 1000

type Entry = tuple[float, float, str]  # time, weight, deduplication key
type Entries = tuple[Entry, ...]  # sorted by time; a tuple, because the garbage collector untracks tuples of scalars
_get_time = itemgetter(0)
_get_weight = itemgetter(1)
_get_deduplication_key = itemgetter(2)


class RuleIncrement(msgspec.Struct, gc=False):
    """One addition to a rule's counter for `subject`. With `retry_after_seconds` set, it is a violation."""

    rule: Rule
    subject: str
    at: float
    address: Address
    weight: float = 1  # a negative weight offsets positive ones
    deduplication_key: str = ""  # increments in one window with the same key count once
    counts_reset_at: float = 0  # entries up to this time are ignored
    evidence: str = ""
    card_fingerprint: str = ""  # set by the rules that can block a card
    retry_after_seconds: float = 0  # set on a violation: the time until the oldest entry leaves the window


class _GenerationalCache:
    """One rule's entries by subject. A subject that is not seen for a whole generation is evicted."""

    def __init__(self) -> None:
        self.current: dict[str, Entries] = {}
        self.previous: dict[str, Entries] = {}
        self.rotated_at = time.monotonic()

    def rotate_if_due(self, rule: Rule) -> None:
        retained = {}
        if len(self.current) >= SUBJECTS_PER_GENERATION:
            # Many single-request addresses must not evict a client that is approaching a threshold.
            repeated = [item for item in self.previous.items() if len(item[1]) > 1]
            retained = dict(heapq.nlargest(SUBJECTS_PER_GENERATION // 5, repeated, key=lambda item: len(item[1])))
        elif time.monotonic() < self.rotated_at + rule.window + rule.max_delay_seconds:
            return
        self.previous, self.current, self.rotated_at = self.current, retained, time.monotonic()


class LocalWindows:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._caches_by_rule: dict[str, _GenerationalCache] = defaultdict(_GenerationalCache)

    def add(self, increments: Sequence[RuleIncrement]) -> list[RuleIncrement]:
        """Count each increment that is within its threshold. Return the others, uncounted, as violations."""
        now, violations = time.time(), []
        with self._lock:
            for increment in increments:
                cache = self._caches_by_rule[increment.rule.name]
                entries = cache.current.get(increment.subject)
                if entries is None:
                    cache.rotate_if_due(increment.rule)
                    entries = cache.previous.pop(increment.subject, ())
                cache.current[increment.subject], increment.retry_after_seconds = _add_entry(entries, increment, now)
                if increment.retry_after_seconds:
                    violations.append(increment)
        return violations

    def get_timestamps(self, increment: RuleIncrement) -> list[float]:
        """Return the times of the entries in the window that ends at `increment.at`."""
        entries = self._caches_by_rule[increment.rule.name].current.get(increment.subject, ())
        return [at for at, _, _ in entries if increment.at - increment.rule.window < at <= increment.at]


def _add_entry(entries: Entries, increment: RuleIncrement, now: float) -> tuple[Entries, float]:
    rule, entry = increment.rule, (increment.at, increment.weight, increment.deduplication_key)
    if not entries:
        return ((entry,), 0) if increment.weight <= rule.threshold else ((), rule.window)
    start_index = bisect_right(entries, max(increment.at - rule.window, increment.counts_reset_at), key=_get_time)
    insert_index = bisect_right(entries, increment.at, start_index, key=_get_time)
    before = entries[start_index:insert_index]
    after = [
        later
        for later in entries[insert_index : insert_index + EXTRA_ENTRY_COUNT]
        if later[0] < increment.at + rule.window
    ]
    if increment.deduplication_key and increment.deduplication_key in map(_get_deduplication_key, (*before, *after)):
        return entries, 0
    if increment.weight > 0 and _get_peak_weight(before, after, rule.window) + increment.weight > rule.threshold:
        return entries, (before[0][0] if before else increment.at) + rule.window - increment.at
    if rule.merge_seconds and before and increment.at - before[-1][0] < rule.merge_seconds:
        at, weight, key = before[-1]
        return (*entries[: insert_index - 1], (at, weight + increment.weight, key), *entries[insert_index:]), 0
    # The cutoff is capped at `now`, so that one future-dated event does not evict every other entry.
    oldest_index = bisect_right(
        entries, min(increment.at, now) - rule.window - rule.max_delay_seconds, hi=insert_index, key=_get_time
    )
    max_entries = rule.threshold + EXTRA_ENTRY_COUNT
    return (
        *entries[max(oldest_index, insert_index - max_entries) : insert_index],
        entry,
        *entries[insert_index : insert_index + max_entries],
    ), 0


def _get_peak_weight(before: Entries, after: Sequence[Entry], window: int) -> float:
    """Return the highest total of any window that contains the new entry. `after` is empty for in-order events."""
    total: float = sum(map(_get_weight, before))
    peak = total
    left_index = 0
    for at, weight, _ in after:
        total += weight
        while left_index < len(before) and before[left_index][0] <= at - window:
            total -= before[left_index][1]
            left_index += 1
        peak = max(peak, total)
    return peak
