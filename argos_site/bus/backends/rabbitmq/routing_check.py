"""Checks routing on a temporary copy of the topology, so that live consumers never receive a probe."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack

from pika import BasicProperties

from argos_site.bus import topology
from argos_site.bus.backends.rabbitmq.connection import connect, disconnect, translate_broker_errors
from argos_site.bus.backends.rabbitmq.publisher import Publication, Publisher
from argos_site.bus.operations.routing_probes import Route


def probe_broker_routes(url: str, queue_names: Sequence[str], routes: Sequence[Route]) -> dict[Route, set[str]]:
    """Return the queues that received each route. The broker deletes the copy when the connection closes."""
    prefix = f"argos.routing_check.{secrets.token_hex(4)}."
    observed: dict[Route, set[str]] = {route: set() for route in routes}
    with ExitStack() as stack, translate_broker_errors():
        stack.callback(disconnect, connection := connect(url, "topology verify"))
        publisher = Publisher(connection)
        channel = publisher.channel
        for name in queue_names:
            channel.queue_declare(prefix + name, exclusive=True)
            for binding in topology.queues[name].bindings:
                channel.exchange_declare(prefix + binding.exchange.name, binding.exchange.type, auto_delete=True)
                channel.queue_bind(prefix + name, prefix + binding.exchange.name, binding.pattern)
        publisher.publish(
            [
                Publication(
                    exchange and prefix + exchange, key if exchange else prefix + key, b"%d" % index, BasicProperties()
                )
                for index, (exchange, key) in enumerate(routes)
            ]
        )
        for name in queue_names:
            while (body := channel.basic_get(prefix + name, auto_ack=True)[2]) is not None:
                observed[routes[int(body)]].add(name)
    return observed
