"""Reads the live topology from RabbitMQ's management API. Nothing else in Argos depends on that API."""

from typing import Any
from urllib.parse import quote

import httpx

from argos_site.bus import topology
from argos_site.bus.backends.rabbitmq.connection import build_connection_parameters
from argos_site.bus.base import BusUnavailableError
from argos_site.core.environment.urls import parse_url_list


class ManagementClient:
    """Authenticates with the credentials in `url`, or else with those in `broker_url`."""

    def __init__(self, url: str, broker_url: str) -> None:
        broker: Any = build_connection_parameters(parse_url_list(broker_url)[0], "")
        self._url = url.rstrip("/")
        self._vhost = quote(broker.virtual_host, safe="")
        self._auth = None if httpx.URL(url).username else (broker.credentials.username, broker.credentials.password)

    def get_queues(self) -> dict[str, dict[str, Any]]:
        return {queue["name"]: queue for queue in self._fetch_resource("queues")}

    def get_binding_errors(self, queue_names: list[str]) -> list[str]:
        live = {
            (binding["destination"], binding["source"], binding["routing_key"])
            for binding in self._fetch_resource("bindings")
            if binding["source"] and binding["destination_type"] == "queue" and binding["destination"] in queue_names
        }
        expected = {
            (name, binding.exchange.name, binding.pattern)
            for name in queue_names
            for binding in topology.queues[name].bindings
            if binding.is_enabled
        }
        return [
            f"{queue} {problem} binding {pattern} on {exchange}."
            for problem, bindings in [("is missing the", expected - live), ("has an extra", live - expected)]
            for queue, exchange, pattern in sorted(bindings)
        ]

    def _fetch_resource(self, resource: str) -> Any:
        try:
            response = httpx.get(f"{self._url}/api/{resource}/{self._vhost}", auth=self._auth)
        except httpx.HTTPError as error:
            raise BusUnavailableError(f"The management API did not answer: {error}") from error
        if not response.is_success:
            raise BusUnavailableError(f"The management API answered {response.status_code} {response.reason_phrase}.")
        try:
            return response.json()
        except ValueError:
            raise BusUnavailableError(
                "The response is not JSON, so the URL is not RabbitMQ's management API."
            ) from None
