from collections import Counter
from collections.abc import Container, Iterator

from django.conf import settings

from argos_site.bus import topology
from argos_site.bus.backends.rabbitmq.cluster import RabbitClusterBus
from argos_site.bus.backends.rabbitmq.connection import probe_nodes
from argos_site.bus.backends.rabbitmq.declarations import argument_conflicts
from argos_site.bus.backends.rabbitmq.routing_check import probe_broker_routes
from argos_site.bus.backends.registry import get_broker_names, get_bus
from argos_site.bus.base import BusUnavailableError
from argos_site.bus.operations.monitor import OUTBOX_MAX_AGE_SECONDS
from argos_site.bus.operations.routing_probes import PROBED_QUEUES, PROBES, get_routing_errors
from argos_site.bus.operations.status import get_bus_status, get_outbox_age
from argos_site.runtime import heartbeats
from argos_site.runtime.diagnostics import Finding, examination, make_warning


@examination("Broker and topology")
def check_broker() -> Iterator[Finding]:
    for broker, outage in (outages := get_bus_status().outages).items():
        setting = "ARGOS_BROKER_URL" if broker == topology.MAIN_BROKER else "EVENT_API_RABBITMQ_URL"
        yield Finding(str(outage), f"Start RabbitMQ, or correct {setting}.")
    for node_error in _probe_cluster_nodes(skipped_brokers=outages):
        yield make_warning(f"A node is unreachable. {node_error}", "Start that node, or correct its URL.")
    for reply_text in argument_conflicts.copy().values():
        yield Finding(reply_text, "Set ARGOS_QUEUE_TYPE to match, or let that queue drain and delete it.")
    if settings.ARGOS_BROKER_URL and topology.MAIN_BROKER not in outages:
        yield from _probe_routing()


def _probe_cluster_nodes(*, skipped_brokers: Container[str]) -> list[str]:
    buses = [get_bus(broker) for broker in get_broker_names() if broker not in skipped_brokers]
    urls = dict.fromkeys(bus.url for bus in buses if isinstance(bus, RabbitClusterBus))
    return [error for url in urls for error in probe_nodes(url)]


def _probe_routing() -> Iterator[Finding]:
    try:
        for routing_error in get_routing_errors(
            probe_broker_routes(settings.ARGOS_BROKER_URL, PROBED_QUEUES, list(PROBES))
        ):
            yield Finding(routing_error, "Correct the binding in argos_site/bus/topology.py.")
    except BusUnavailableError as error:
        yield Finding(
            str(error), "Clear RabbitMQ's disk or memory alarm, or grant the broker user full permissions on the vhost."
        )


@examination("Queues")
def check_queues() -> Iterator[Finding]:
    status = get_bus_status()
    local_consumer_counts = Counter(name for process in heartbeats.get_live_processes() for name in process.queues)
    # A quorum queue counts the consumers of a failed node until that node returns.
    are_consumer_counts_exact = not _probe_cluster_nodes(skipped_brokers=status.outages)
    for name, stats in status.queues.items():
        has_other_consumer = are_consumer_counts_exact and stats.consumers > local_consumer_counts[name]
        is_skipped = name in settings.ARGOS_SKIP_QUEUES
        if has_other_consumer and (local_consumer_counts[name] or not is_skipped):
            yield Finding(
                f"Another service consumes {name} too, so each gets only some of its messages.",
                f"Stop that service, or leave the queue to it with ARGOS_SKIP_QUEUES={name}.",
            )
        if stats.ready and not stats.consumers and not local_consumer_counts[name]:
            fix = (
                "Start the service that consumes this queue, which is in ARGOS_SKIP_QUEUES."
                if is_skipped
                else "Start `argos serve` or `argos run_consumers`."
            )
            yield Finding(f"{name} holds {stats.ready} messages, and has no consumer.", fix)
        if stats.dead:
            yield Finding(f"{stats.dead} messages from {name} are dead-lettered.", _format_review_hint(name))
    if status.unroutable:
        yield Finding(f"{status.unroutable} messages reached no queue.", _format_review_hint("unroutable"))
    if (age := get_outbox_age()) > OUTBOX_MAX_AGE_SECONDS:
        make_finding = Finding if heartbeats.get_live_processes().exists() else make_warning
        yield make_finding(
            f"An event has waited {age:.0f} s in the outbox.", "Check that Argos runs, and read its log."
        )


def _format_review_hint(queue_name: str) -> str:
    return f"See `argos dead_letters list --queue {queue_name}`, then replay or discard them."
