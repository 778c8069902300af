"""Property tests of client addresses, settings and CSV export."""

import csv
import io
import ipaddress
from email import message_from_string, policy
from email.utils import formataddr
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from argos_site.core.addresses import Network, parse_address, parse_proxies, parse_target, resolve_client_address
from argos_site.core.csv_export import BYTE_ORDER_MARK, iter_csv_lines, unescape_formula
from argos_site.core.environment import mail, urls
from argos_site.core.environment.database_url import parse_database_url
from argos_site.core.errors import InvalidInputError

PROXIES = parse_proxies("10.0.0.0/8")
SECRET = "JWZ97"

proxy_addresses = st.ip_addresses(network="10.0.0.0/8").map(str)
client_addresses = st.ip_addresses().filter(lambda address: parse_address(str(address)) not in PROXIES)
credentials = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8)
url_fragments = st.lists(
    st.sampled_from([*":/@?#&=,%[]. \n\0", "%2F", "%00", "::1", "host", "5432", "0", "db", "tls", "é", "²"]),
    max_size=5,
).map("".join)


def get_spellings(address):
    if address.version == 4:
        return [str(address), f"{address}:4711", f"::ffff:{address}", f"[::FFFF:{address}]:443"]
    return [str(address), address.exploded.upper(), f"[{address}]", f"[{address}]:443", f"{address}%eth0"]


@given(st.text(), client_addresses, st.lists(proxy_addresses, max_size=5), st.sampled_from([",", ", ", " ,\t"]))
def test_client_is_independent_of_forged_prefix_spelling_and_proxy_count(forged_prefix, client, hops, separator):
    for spelling in get_spellings(client):
        header = separator.join([forged_prefix, spelling, *hops])
        assert resolve_client_address("10.0.0.1", header, PROXIES) == parse_address(str(client))


@given(client_addresses, st.text() | client_addresses.map(str))
def test_header_from_untrusted_peer_is_ignored(peer, header):
    assert resolve_client_address(str(peer), header, PROXIES) == parse_address(str(peer))


@given(st.ip_addresses(), st.none() | st.just(0) | st.integers(0, 128))
def test_canonical_target_covers_its_address_and_keeps_an_explicit_range(address, host_bits):
    text = str(address) if host_bits is None else f"{address}/{max(0, address.max_prefixlen - host_bits)}"
    try:
        target = parse_target(text)
    except InvalidInputError:
        assert ipaddress.ip_network(text, strict=False).supernet_of(ipaddress.ip_network("::ffff:0:0/96"))
        return
    assert Network.parse(target).contains(Network.parse(text))
    assert host_bits is None or Network.parse(target) == Network.parse(text)


@given(credentials, credentials, credentials.filter(lambda name: not name.startswith("/")), st.integers(1, 65_535))
def test_encoded_database_url_round_trips(user, password, name, port):
    url = "postgres://{}:{}@[::1]:{port}/{}".format(
        *(quote(part, safe="") for part in (user, password, name)), port=port
    )
    config = parse_database_url(url)
    expected = {"USER": user, "PASSWORD": password, "NAME": name, "HOST": "::1", "PORT": str(port)}
    assert {key: config[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("parse", "scheme"),
    [
        (parse_database_url, "postgres"),
        (mail.parse_mailer, "smtp"),
        (urls.parse_redis_url, "redis"),
        (urls.parse_base_url, "https"),
        (urls.parse_webhook_urls, "https"),
        (urls.parse_apprise_urls, "json"),
    ],
)
@given(user=url_fragments, remainder=url_fragments)
def test_malformed_url_raises_only_value_error_without_the_password(parse, scheme, user, remainder):
    """`read_setting` names the variable for a ValueError. The parsers do not connect."""
    try:
        parse(f"{scheme}://{user}:{SECRET}@{remainder}")
    except ValueError as error:
        message = str(error)
    else:
        return
    assert not set(message) & set(SECRET)


@given(st.lists(st.text("ab,;<>@\"\\().:'", min_size=1, max_size=5), max_size=3).map(" ".join))
def test_sender_round_trips_through_a_from_header(name):
    sender = mail.parse_sender(formataddr((name, "shop@example.com")))
    [address] = message_from_string(f"From: {sender}\n\n", policy=policy.default)["From"].addresses
    assert (address.display_name, address.addr_spec) == (name, "shop@example.com")
    assert mail.parse_sender(sender) == sender


@given(st.lists(st.tuples(st.text() | st.text("'=+-@\t\r\n\",; 01E"), st.integers()), max_size=4))
def test_csv_export_round_trips_and_has_no_formula(rows):
    text = "".join(iter_csv_lines(["text", "number"], rows)).removeprefix(BYTE_ORDER_MARK)
    _, *records = csv.reader(io.StringIO(text, newline=""), strict=True)
    assert [(unescape_formula(cell), int(number)) for cell, number in records] == rows
    assert not any(cell.lstrip(" ").startswith(tuple("=+-@\t\r\n")) for cell, _ in records)
