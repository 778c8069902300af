import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from argos_site.core.addresses import Network, build_network_set, parse_address, parse_proxies, resolve_client_address

PROXIES = parse_proxies("10.0.0.0/8, 2001:db8:ffff::/48")


@pytest.mark.parametrize(
    ("peer", "forwarded", "client"),
    [
        ("203.0.113.7", "198.51.100.1", "203.0.113.7"),
        ("10.0.0.1", "1.2.3.4, 203.0.113.7", "203.0.113.7"),
        ("10.0.0.1", "1.2.3.4, 203.0.113.7, 10.0.0.2", "203.0.113.7"),
        ("2001:db8:ffff::1", "203.0.113.7:22272", "203.0.113.7"),
        ("10.0.0.1", "[2001:db8::1]:443", "2001:db8::/64"),
        ("::ffff:10.0.0.1", "::ffff:203.0.113.7", "203.0.113.7"),
        ("10.0.0.1", "203.0.113.7, unknown", "10.0.0.1"),
        ("10.0.0.1", None, "10.0.0.1"),
        ("", "203.0.113.7", "0.0.0.0"),
    ],
)
def test_the_client_is_the_first_hop_that_is_not_a_trusted_proxy(peer, forwarded, client):
    assert resolve_client_address(peer, forwarded, PROXIES).client == client


@pytest.mark.parametrize("proxies", [None, parse_proxies("none")])
def test_forwarded_header_is_ignored_without_a_trusted_proxy(proxies):
    assert resolve_client_address("127.0.0.1", "203.0.113.7", proxies).text == "127.0.0.1"


@given(st.text() | st.text("0123456789abcdef.:[]%, "))
def test_any_header_gives_a_valid_address(header):
    address = resolve_client_address("10.0.0.1", header, PROXIES)
    assert parse_address(str(ipaddress.ip_address(address.text))) == address


@given(st.ip_addresses(), st.ip_addresses(), st.integers(0, 32))
def test_network_membership_matches_ipaddress(first, other, host_bits):
    network = ipaddress.ip_network((first, first.max_prefixlen - host_bits), strict=False)
    network_set = build_network_set([str(network)])
    assert parse_address(str(first)) in network_set
    if other.version == first.version:
        assert (parse_address(str(other)) in network_set) == (other in network)
    assert Network.parse(str(Network.parse(str(network)))) == Network.parse(str(network))
