"""Work that must not grow with the size of a table. These tests count queries and read query plans."""

import ipaddress
import re
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.db import connection
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from argos_site.core.addresses import Network
from argos_site.jobs import delete_expired_sessions
from notify.models import Alert
from orders.admin.search import search_orders
from orders.lifecycle.queries import filter_orders
from orders.models import DrawEntry, Order, Refund
from sentinel.bans import export
from sentinel.models import AllowedAddress, Ban
from tests.support.commands import run_command


def explain_query(rows):
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL enable_seqscan = off")  # it is the cheapest plan for an empty table
    return rows.order_by().explain()


def create_bans(targets):
    expires_at = timezone.now() + timedelta(hours=1)
    Ban.objects.bulk_create(Ban(target=target, expires_at=expires_at, revision=1) for target in targets)


@pytest.mark.parametrize(
    ("build_query", "index_name"),
    [
        (lambda: filter_orders(email="Buyer@example.com"), "orders_by_email"),
        (lambda: filter_orders(customer_id=1), "orders_by_customer"),
        (lambda: filter_orders(since=timezone.now()), "orders_by_age"),
        (lambda: filter_orders(product_id=1), "orders_orderline_product_id"),
        (lambda: filter_orders(payment_reference="pi_1"), "payments_by_reference"),
        (lambda: Refund.objects.filter(reference="re_1"), "refunds_by_reference"),
        (lambda: DrawEntry.objects.filter(email__upper_exact="Buyer@example.com"), "entries_by_upper_email"),
        (lambda: Alert.objects.filter(archived_at__lt=timezone.now()), "notify_alert_archived_at"),
        (lambda: Ban.objects.active(), "sentinel_ban_expires_at"),
    ],
)
def test_lookup_uses_index(db, build_query, index_name):
    assert index_name in explain_query(build_query())


@pytest.mark.parametrize("search_term", ["Buyer@example.com", "777"])
def test_admin_search_for_a_buyer_scans_no_table(db, search_term):
    plan = explain_query(search_orders(Order.objects.all(), search_term))
    assert "payments_by_reference" in plan
    assert not re.search("SCAN |Seq Scan", plan)


def test_ban_lists_load_the_allowlist_once(shop, monkeypatch):
    create_bans(f"203.0.113.{number}" for number in range(20))
    AllowedAddress.objects.create(target="203.0.113.0/30")
    active, calls = AllowedAddress.objects.active, []
    shop.get("/sentinel/bans")
    monkeypatch.setattr(AllowedAddress.objects, "active", lambda: calls.append(1) or active())
    assert sum(ban["is_allowlisted"] for ban in shop.list_items("/sentinel/bans")) == 4
    assert run_command("bans", "list").count("Overridden") == 4
    assert len(calls) == 2


def test_ban_export_subtracts_exclusions_only_from_overlapping_bans(db, monkeypatch):
    create_bans(["203.0.113.0/31", "203.0.113.1", *(f"198.51.100.{number}" for number in range(20))])
    AllowedAddress.objects.create(target="203.0.113.1")
    subtract_network, subtracted = export._subtract_network, set()
    monkeypatch.setattr(export, "_subtract_network", lambda a, b: subtracted.add(str(a)) or subtract_network(a, b))
    lines = "".join(export.export_bans("plain")).split()
    assert lines == ["203.0.113.0", *(f"198.51.100.{number}" for number in range(20))]
    assert {network for network in subtracted if network.startswith("198.")} == set()


@given(st.ip_addresses(), st.none() | st.integers(0, 140))
def test_network_parser_agrees_with_ipaddress(address, prefix_length):
    text = str(address) if prefix_length is None else f"{address}/{prefix_length}"
    if (prefix_length or 0) > address.max_prefixlen:
        with pytest.raises(ValueError, match="does not appear to be"):
            Network.parse(text)
        return
    expected = ipaddress.ip_network(text, strict=False)
    first_number = int(expected.network_address) | (0xFFFF << 32 if address.version == 4 else 0)
    network = Network.parse(text)
    assert (network.prefix << network.host_bits, 2**network.host_bits) == (first_number, expected.num_addresses)


def test_canonical_ban_targets_are_parsed_without_ipaddress(monkeypatch):
    monkeypatch.delattr(ipaddress, "ip_network")
    targets = ["203.0.113.7", "203.0.113.0/24", "2001:db8::/64"]
    assert [str(Network.parse(target)) for target in targets] == targets


def test_only_expired_sessions_are_deleted(db):
    for key, hours in (("expired", -1), ("live", 1)):
        Session.objects.create(session_key=key, expire_date=timezone.now() + timedelta(hours=hours))
    delete_expired_sessions()
    assert list(Session.objects.values_list("pk", flat=True)) == ["live"]
