import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pika
from pika.exceptions import AMQPError

from argos_site.bus.base import BusUnavailableError
from argos_site.core.environment.urls import parse_url_list

CONNECT_TIMEOUT_SECONDS = 5
HEARTBEAT_SECONDS = 15

# The monotonic time of this process's latest failed connection attempt, by node URL.
_failure_times: dict[str, float] = {}


@contextmanager
def translate_broker_errors() -> Iterator[None]:
    try:
        yield
    except (AMQPError, OSError) as error:
        raise BusUnavailableError(f"RabbitMQ: {error!r}") from error


def build_connection_parameters(node_url: str, purpose: str) -> pika.URLParameters:
    result = pika.URLParameters(node_url)
    result.client_properties = {"connection_name": f"argos: {purpose}"} | (result.client_properties or {})
    if result.heartbeat is None:
        result.heartbeat = HEARTBEAT_SECONDS
    return result


def connect(url: str, purpose: str) -> pika.Connection:
    return connect_to_first_node(url, purpose)[0]


def connect_to_first_node(url: str, purpose: str) -> tuple[pika.Connection, str]:
    """Return the first connection that opens, and its node's URL.

    The comma-separated nodes of `url` are tried in order, except that those that have failed come last. Otherwise a
    node that does not respond would delay every connection by CONNECT_TIMEOUT_SECONDS.
    """
    failures = []
    for node_url in sorted(parse_url_list(url), key=lambda node_url: _failure_times.get(node_url, 0)):
        parameters = build_connection_parameters(node_url, purpose)
        try:
            # Prefetch and batch sizes already bound pika's work queue.
            return pika.Connection(parameters, timeout=CONNECT_TIMEOUT_SECONDS, work_queue_maxsize=0), node_url
        except Exception as error:  # pika documents no narrower type, and a handshake timeout is no AMQPError
            _failure_times[node_url] = time.monotonic()
            failures.append(f"{parameters.host}:{parameters.port}: {error!r}")
    raise BusUnavailableError(f"RabbitMQ: {'; '.join(failures)}")


def probe_nodes(url: str) -> list[str]:
    """Connect to each of the comma-separated nodes of `url`, and return an error message for each that fails."""
    errors = []
    for node_url in parse_url_list(url):
        try:
            disconnect(connect(node_url, "probe"))
        except BusUnavailableError as error:
            errors.append(str(error))
    return errors


def disconnect(connection: pika.Connection) -> None:
    with suppress(BusUnavailableError), translate_broker_errors():
        connection.close(timeout=2)
