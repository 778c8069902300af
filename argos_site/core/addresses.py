"""Client addresses and networks as 128-bit integers. IPv4 uses the IPv4-mapped range, ::ffff:0:0/96."""

import ipaddress
from collections.abc import Iterable
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import Self

import msgspec

from argos_site.core.errors import InvalidInputError

_IPV4_BASE = 0xFFFF << 32
_SHARED_PREFIXES = (0, 0x64_FF9B << 32)  # ::/64 and NAT64's 64:ff9b::/64 contain all of IPv4
MAX_FORWARDED_HOPS = 20


class Address(msgspec.Struct, frozen=True, gc=False):
    text: str
    number: int

    @property
    def client(self) -> str:
        """The key for rate limits and bans: an IPv4 address, or an IPv6 subscriber's /64."""
        if ":" not in self.text or self.number >> 64 in _SHARED_PREFIXES:
            return self.text
        return str(Network(self.number >> 64, 64))


NO_ADDRESS = Address("0.0.0.0", _IPV4_BASE)


def parse_address(text: str) -> Address | None:
    """Parse an address as proxies write it, with or without brackets, a port or a zone."""
    text = text.strip()
    if ":" in text:
        if text.startswith("["):
            text = text[1:].partition("]")[0]
        elif text.count(":") == 1:
            text = text.partition(":")[0]
    try:
        if ":" not in text:
            return Address(text, _IPV4_BASE | int.from_bytes(inet_pton(AF_INET, text)))
        packed = inet_pton(AF_INET6, text.partition("%")[0])
    except OSError, ValueError:
        return None
    number = int.from_bytes(packed)
    is_mapped = number >> 32 == 0xFFFF
    return Address(inet_ntop(AF_INET, packed[12:]) if is_mapped else inet_ntop(AF_INET6, packed), number)


class Network(msgspec.Struct, frozen=True, gc=False):
    prefix: int
    host_bits: int

    @classmethod
    def parse(cls, text: str) -> Self:
        # `ipaddress` is ten times slower, so it parses only the rarer forms, such as a netmask, and reports errors.
        address, slash, length = text.partition("/")
        family, base, bit_count = (AF_INET6, 0, 128) if ":" in address else (AF_INET, _IPV4_BASE, 32)
        if not slash or (length.isascii() and length.isdigit()):
            try:
                host_bits = bit_count - int(length) if slash else 0
                if host_bits >= 0:
                    return cls((base | int.from_bytes(inet_pton(family, address))) >> host_bits, host_bits)
            except OSError, ValueError:
                pass
        network = ipaddress.ip_network(text.strip(), strict=False)
        host_bits = network.max_prefixlen - network.prefixlen
        return cls((base | int(network.network_address)) >> host_bits, host_bits)

    def contains(self, other: Network) -> bool:
        return self.host_bits >= other.host_bits and other.prefix >> (self.host_bits - other.host_bits) == self.prefix

    def __str__(self) -> str:
        first_address = ipaddress.IPv6Address(self.prefix << self.host_bits)
        address = first_address.ipv4_mapped or first_address
        return f"{address}/{address.max_prefixlen - self.host_bits}" if self.host_bits else str(address)


class NetworkMap[V]:
    """Values by network. A lookup costs one dict access per prefix length in use."""

    def __init__(self, items: Iterable[tuple[Network, V]] = ()) -> None:
        self._by_host_bits: dict[int, dict[int, V]] = {}
        for network, value in items:
            self.put(network, value)

    def put(self, network: Network, value: V) -> None:
        if network.host_bits not in self._by_host_bits:
            self._by_host_bits = {**self._by_host_bits, network.host_bits: {}}  # other threads may be iterating
        self._by_host_bits[network.host_bits][network.prefix] = value

    def get_networks(self) -> list[Network]:
        return [Network(prefix, host_bits) for host_bits, values in self._by_host_bits.items() for prefix in values]

    def get_covering(self, address: Address) -> list[V]:
        matches = []
        for host_bits, values in self._by_host_bits.items():
            if (value := values.get(address.number >> host_bits)) is not None:
                matches.append(value)
        return matches

    def covers(self, network: Network) -> bool:
        """Return whether one key contains the whole of `network`."""
        return any(
            host_bits >= network.host_bits and network.prefix >> (host_bits - network.host_bits) in values
            for host_bits, values in self._by_host_bits.items()
        )

    def __contains__(self, address: Address) -> bool:
        for host_bits, values in self._by_host_bits.items():  # noqa: SIM110 - twice as fast as any()
            if address.number >> host_bits in values:
                return True
        return False


def parse_target(text: str) -> str:
    """Return the canonical form of an address or range. An IPv6 address becomes its /64, as in the rules."""
    if "/" not in text and (address := parse_address(text)):
        return address.client
    try:
        network = Network.parse(text)
    except ValueError:
        raise InvalidInputError(f"{text!r} is neither an address nor a range such as 203.0.113.0/24.") from None
    if network.host_bits > 32 and _IPV4_BASE >> network.host_bits == network.prefix:
        raise InvalidInputError(f"{text} would also cover every IPv4 address.")
    return str(network)


def build_network_set(cidrs: Iterable[str]) -> NetworkMap[bool]:
    return NetworkMap((Network.parse(cidr), True) for cidr in cidrs)


# `ipaddress.is_private` is unsuitable: it includes the documentation and benchmarking ranges.
PRIVATE_NETWORKS = build_network_set(
    [
        *("0.0.0.0", "127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"),
        *("100.64.0.0/10", "::1", "fc00::/7", "fe80::/10"),
    ]
)


def parse_proxies(text: str) -> NetworkMap[bool]:
    return build_network_set([] if text.lower() == "none" else text.replace(",", " ").split())


def resolve_client_address(peer: str, forwarded_for: str | None, proxies: NetworkMap[bool] | None) -> Address:
    """Return the first address that is not in `proxies`, reading `peer` and then X-Forwarded-For from the right."""
    address = parse_address(peer) or NO_ADDRESS
    if forwarded_for and proxies is not None:
        for entry in reversed(forwarded_for.rsplit(",", MAX_FORWARDED_HOPS)):
            if address not in proxies or (forwarded := parse_address(entry)) is None:
                break  # after an unparsable entry, the proxy itself is the client
            address = forwarded
    return address
