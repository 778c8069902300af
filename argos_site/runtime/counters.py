"""Counters for /metrics and the dashboard. Each process counts in memory and flushes to one table every second."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from django.db import Error
from django.db.models import QuerySet

from argos_site.db.bulk import insert_rows
from argos_site.models import CounterBucket
from argos_site.runtime.loops import Loop

PERIOD_SECONDS = 5
RETENTION_SECONDS = 3600
ALL_TIME = 0
TOP_OFFENDERS = 20


class CounterDefinition(NamedTuple):
    name: str
    label: str
    help: str


SALES = CounterDefinition("sales", "via", "Sales and paid orders")
PAYMENT_ATTEMPTS = CounterDefinition("payment_attempts", "result", "Calls to the payment provider")
REFUSALS = CounterDefinition("refusals", "reason", "Requests that the guard refused")
OFFENDERS = CounterDefinition("offenders", "client", "Refusals by client; the top 20 of each flush, kept for an hour")
PUBLISHED = CounterDefinition("messages_published", "", "Messages that the relay published")
HANDLED = CounterDefinition("messages_handled", "queue", "Messages handled successfully")
RETRIED = CounterDefinition("messages_retried", "queue", "Retries scheduled")
DEAD_LETTERED = CounterDefinition("messages_quarantined", "queue", "Messages dead-lettered")
DISCARDED = CounterDefinition("messages_discarded", "queue", "Messages that pika rejected for undecodable headers")
SIGNED_UNROUTED = CounterDefinition("signed_events_unrouted", "routing_key", "Signed events that no queue accepted")
PEER_TIME_OFFSETS = CounterDefinition("peer_time_offsets", "queue_offset", "Batches from peers, by time zone offset")
LAG_MS = CounterDefinition("lag_ms", "queue", "How long each batch's first message had waited")
LAG_SAMPLES = CounterDefinition("lag_samples", "queue", "Batches whose lag was measured")

_lock = threading.Lock()
_pending_counts = Counter[tuple[str, str]]()


def increment_counter(counter: CounterDefinition, label: str = "", amount: int = 1) -> None:
    with _lock:
        _pending_counts[counter.name, label] += amount


def count_refusal(reason: str, client: str) -> None:
    with _lock:
        _pending_counts[REFUSALS.name, reason] += 1
        _pending_counts[OFFENDERS.name, client] += 1


def flush_counters() -> None:
    with _lock:
        counts = +_pending_counts
        _pending_counts.clear()
    offenders = Counter({key: counts.pop(key) for key in list(counts) if key[0] == OFFENDERS.name})
    period = get_current_period()
    rows = [(bucket_period, *key, value) for key, value in counts.items() for bucket_period in (ALL_TIME, period)]
    rows += [(period, *key, value) for key, value in offenders.most_common(TOP_OFFENDERS)]
    if not rows:
        return
    try:
        insert_rows(
            CounterBucket,
            ["period", "name", "label", "value"],
            sorted(rows),  # a fixed lock order prevents deadlocks
            on_conflict="(period, name, label) DO UPDATE SET value = argos_site_counterbucket.value + excluded.value",
        )
    except Error:
        with _lock:
            _pending_counts.update(counts)
        raise


@contextmanager
def run_flush_loop() -> Iterator[None]:
    with Loop("Counter flush", flush_counters, interval=1):
        yield
    with suppress(Error):
        flush_counters()


def get_current_period() -> int:
    return int(time.time()) // PERIOD_SECONDS * PERIOD_SECONDS


def get_totals(counter: CounterDefinition) -> dict[str, int]:
    return dict(CounterBucket.objects.filter(period=ALL_TIME, name=counter.name).values_list("label", "value"))


def get_recent_buckets(counter: CounterDefinition, *, seconds: int) -> QuerySet[CounterBucket]:
    return CounterBucket.objects.filter(period__gt=get_current_period() - seconds, name=counter.name)


def prune_counter_buckets() -> None:
    CounterBucket.objects.filter(period__gt=ALL_TIME, period__lt=get_current_period() - RETENTION_SECONDS).delete()
