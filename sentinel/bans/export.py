"""Exports the active bans as a deny list for a reverse proxy or firewall."""

from collections.abc import Iterator
from functools import cache
from ipaddress import ip_network
from typing import Any

from django.conf import settings

from argos_site.core.addresses import Network, NetworkMap
from sentinel.bans.overlaps import load_allowlist
from sentinel.models import Ban

FORMATS = {"nginx": "deny {};\n", "plain": "{}\n"}


def export_bans(format_name: str) -> Iterator[str]:
    """Yield one line per range. Excludes the allowlist, and trusted proxies, which carry other clients' requests."""
    proxies = settings.ARGOS_TRUSTED_PROXIES.get_networks() if settings.ARGOS_TRUSTED_PROXIES else []
    networks = [*load_allowlist().get_networks(), *proxies]
    exclusions, exclusion_map = [ip_network(str(item)) for item in networks], NetworkMap((n, True) for n in networks)

    @cache
    def get_containing_prefixes(host_bits: int) -> set[int]:
        """Return the prefixes of the networks with `host_bits` that contain an exclusion."""
        return {item.prefix >> (host_bits - item.host_bits) for item in networks if item.host_bits <= host_bits}

    for target in Ban.objects.active().order_by("pk").values_list("target", flat=True).iterator():
        network = Network.parse(target)
        if not exclusion_map.covers(network) and network.prefix not in get_containing_prefixes(network.host_bits):
            yield FORMATS[format_name].format(target)
            continue
        subnets = [ip_network(target)]
        for excluded in exclusions:
            subnets = [remainder for subnet in subnets for remainder in _subtract_network(subnet, excluded)]
        for subnet in subnets:
            yield FORMATS[format_name].format(subnet if subnet.num_addresses > 1 else subnet.network_address)


def _subtract_network(network: Any, excluded: Any) -> list[Any]:
    if network.version != excluded.version or not network.overlaps(excluded):
        return [network]
    return [] if network.subnet_of(excluded) else sorted(network.address_exclude(excluded))
