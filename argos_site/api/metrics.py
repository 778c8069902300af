from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.registry import Collector

from argos_site.bus.base import QueueStats
from argos_site.bus.operations.status import get_bus_status, get_outbox_age
from argos_site.runtime import counters, heartbeats

COUNTERS = [
    counters.SALES,
    counters.PAYMENT_ATTEMPTS,
    counters.REFUSALS,
    counters.PUBLISHED,
    counters.HANDLED,
    counters.RETRIED,
    counters.DISCARDED,
    counters.SIGNED_UNROUTED,
    counters.DEAD_LETTERED,
]


class ArgosCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from map(_build_counter_metric, COUNTERS)
        yield _build_lag_metric()
        status = get_bus_status()
        yield GaugeMetricFamily("argos_outbox_messages", "Events not yet published", status.outbox)
        yield GaugeMetricFamily("argos_outbox_age_seconds", "The age of the oldest of them", get_outbox_age())
        yield GaugeMetricFamily("argos_unroutable_messages", "Messages kept as unroutable", status.unroutable)
        yield GaugeMetricFamily(
            "argos_processes", "Argos processes that are running", heartbeats.get_live_processes().count()
        )
        yield GaugeMetricFamily("argos_broker_up", "Whether every broker answers", not status.outages)
        yield from _build_queue_metrics(status.queues)


def _build_counter_metric(counter: counters.CounterDefinition) -> Metric:
    family = CounterMetricFamily(f"argos_{counter.name}", counter.help, labels=[counter.label] if counter.label else [])
    for label, value in counters.get_totals(counter).items():
        family.add_metric([label], value)
    return family


def _build_lag_metric() -> Metric:
    family = SummaryMetricFamily("argos_consumer_lag_seconds", counters.LAG_MS.help, labels=["queue"])
    milliseconds = counters.get_totals(counters.LAG_MS)
    for queue, samples in counters.get_totals(counters.LAG_SAMPLES).items():
        family.add_metric([queue], samples, milliseconds.get(queue, 0) / 1000)
    return family


def _build_queue_metrics(stats_by_queue: dict[str, QueueStats]) -> Iterator[Metric]:
    for field, description in [("ready", "Messages waiting"), ("dead", "Dead letters"), ("consumers", "Consumers")]:
        family = GaugeMetricFamily(f"argos_queue_{field}", description, labels=["queue"])
        for name, stats in stats_by_queue.items():
            family.add_metric([name], getattr(stats, field))
        yield family
