"""Detects a peer that writes its zoneless timestamps in another time zone than ARGOS_EVENT_TIME_ZONE."""

import time
from collections import Counter, defaultdict

from argos_site.bus.events import TimedEvent
from argos_site.runtime import counters

ZONE_STEP_MINUTES = 15  # every UTC offset is a multiple of this
MAX_OFFSET_MINUTES = 26 * 60  # from UTC-12 to UTC+14
TOLERANCE_MINUTES = 1
WINDOW_SECONDS = 1800
MIN_DURATION_SECONDS = 300  # the lag of a backlog does not stay within TOLERANCE_MINUTES for this long
MIN_SAMPLE_COUNT = 3


def record_time_offset(queue_name: str, event: TimedEvent) -> None:
    """Count how many minutes `event` is ahead of our clock. An offset that no time zone explains counts as 0."""
    minutes = (event.occurred_at.timestamp() - time.time()) / 60
    nearest = round(minutes / ZONE_STEP_MINUTES) * ZONE_STEP_MINUTES
    is_zone_offset = abs(minutes - nearest) <= TOLERANCE_MINUTES and abs(nearest) <= MAX_OFFSET_MINUTES
    counters.increment_counter(counters.PEER_TIME_OFFSETS, f"{queue_name} {nearest if is_zone_offset else 0}")


def get_steady_offsets() -> dict[str, int]:
    """Return, by queue, the non-zero offset in minutes that most recent samples have had for MIN_DURATION_SECONDS."""
    periods: dict[tuple[str, int], list[int]] = defaultdict(list)
    sample_counts = Counter[str]()
    buckets = counters.get_recent_buckets(counters.PEER_TIME_OFFSETS, seconds=WINDOW_SECONDS)
    for label, period in buckets.values_list("label", "period"):
        queue_name, _, minutes = label.rpartition(" ")
        periods[queue_name, int(minutes)].append(period)
        sample_counts[queue_name] += 1
    return {
        queue_name: offset
        for (queue_name, offset), samples in periods.items()
        if offset
        and len(samples) >= max(MIN_SAMPLE_COUNT, sample_counts[queue_name] / 2)
        and max(samples) - min(samples) >= MIN_DURATION_SECONDS
    }
