"""Resolves each log entry's client as the guard does, and reports where the result may be a proxy."""

from collections import Counter
from enum import StrEnum
from functools import lru_cache

from argos_site.core.addresses import PRIVATE_NETWORKS, Address, NetworkMap, parse_address, resolve_client_address


class ProxyWarning(StrEnum):
    PRIVATE_PEER = (
        "ARGOS_TRUSTED_PROXIES is not set, so forwarded-for fields are ignored, and a private address is reported as "
        "an alert instead of being refused, as in the live guard."
    )
    UNTRUSTED_PEER = (
        "A forwarded-for field was ignored, as in the live guard, because its sender is not in ARGOS_TRUSTED_PROXIES."
    )
    NOT_FORWARDED = (
        "A trusted proxy was counted as the client, because the line has no forwarded-for address beyond it. If the "
        "live guard receives one, its decisions differ: log $http_x_forwarded_for, or locate it with --log-format."
    )


class ClientResolver:
    def __init__(self, proxies: NetworkMap[bool] | None) -> None:
        self._proxies = proxies
        self._resolve_cached = lru_cache(maxsize=65_536)(self._resolve_uncached)
        self._request_counts = Counter[ProxyWarning]()
        self._first_addresses: dict[ProxyWarning, Address] = {}

    def resolve_client(self, peer: str, forwarded_for: str) -> Address | None:
        """Return None if `peer` is not an address."""
        address, warning = self._resolve_cached(peer, forwarded_for)
        if address and warning:
            self._request_counts[warning] += 1
            self._first_addresses.setdefault(warning, address)
        return address

    def format_warnings(self) -> list[str]:
        return [
            f"{warning} Requests affected: {count}, the first from {self._first_addresses[warning].text}."
            for warning, count in self._request_counts.items()
        ]

    def _resolve_uncached(self, peer: str, forwarded_for: str) -> tuple[Address | None, ProxyWarning | None]:
        if (peer_address := parse_address(peer)) is None:
            return None, None
        address = resolve_client_address(peer, forwarded_for, self._proxies)
        if self._proxies is None and address in PRIVATE_NETWORKS:
            return address, ProxyWarning.PRIVATE_PEER
        if self._proxies is not None and address in self._proxies:
            return address, ProxyWarning.NOT_FORWARDED
        if address == peer_address and parse_address(forwarded_for.rpartition(",")[2]) not in (None, address):
            return address, ProxyWarning.UNTRUSTED_PEER
        return address, None
