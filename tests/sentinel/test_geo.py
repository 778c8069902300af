import re
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from argos_site.core.environment.values import parse_path_list
from argos_site.runtime import counters
from notify.models import Alert
from orders.payments import sandbox
from sentinel import geo
from sentinel.doctor import check_rule_modes
from sentinel.jobs import delete_expired_addresses
from sentinel.models import Ban, Detection, RuleSetting
from sentinel.panels import render_active_bans, render_top_offenders
from sentinel.rules.cache import change_rule, store_defaults
from tests.sentinel.helpers import count_sale_statuses, request_products

HOSTING_NETWORK = "AS64500 <b>Hosting</b>"
ESCAPED_NETWORK = "AS64500 &lt;b&gt;Hosting&lt;/b&gt;"
HOSTING_ADDRESS = "203.0.113.9"


def write_mmdb(path, records_by_cidr, ip_version=6):
    writer = MMDBWriter(ip_version=ip_version, ipv4_compatible=ip_version == 6)
    for cidr, record in records_by_cidr.items():
        writer.insert_network(IPSet([cidr]), record)
    writer.to_db_file(str(path))
    return path


@pytest.fixture
def geoip_files(settings, tmp_path):
    countries = {"203.0.113.0/24": {"country": {"iso_code": "NL"}}, "2001:db8::/32": {"country": {"iso_code": "JP"}}}
    networks = {
        "203.0.113.0/24": {"autonomous_system_number": 64500, "autonomous_system_organization": "<b>Hosting</b>"},
        "198.51.100.0/24": {"autonomous_system_number": 64501},
    }
    paths = [write_mmdb(tmp_path / "country.mmdb", countries), write_mmdb(tmp_path / "asn.mmdb", networks, 4)]
    settings.ARGOS_GEOIP_FILES = list(map(str, paths))
    return paths


@pytest.fixture
def publish_sales(shop, event_bus):
    def publish(addresses):
        sale = {"productID": 1, "quantity": 1, "timeStamp": datetime.now(UTC).replace(tzinfo=None)}
        event_bus.publish_as_peer("shop.exchange", "shop.event.sold", *({**sale, "ipAddress": ip} for ip in addresses))

    return publish


@pytest.fixture
def lookup_spy(monkeypatch):
    monkeypatch.setattr(geo, "_find_origin_in_file", spy := Mock(wraps=geo._find_origin_in_file))
    return spy


def build_addresses(count, prefix="203.0.113"):
    return [f"{prefix}.{index}" for index in range(1, count + 1)]


def change_surge_rule(mode, threshold):
    change_rule(RuleSetting("network_surge", mode, "alert", threshold, window=60, ban_seconds=60))


def test_setting_is_split_at_commas_only():
    assert parse_path_list("/geo data/a.mmdb, /b.mmdb,") == ["/geo data/a.mmdb", "/b.mmdb"]


@pytest.mark.parametrize(
    ("target", "expected_origin"),
    [
        (HOSTING_ADDRESS, ("NL", HOSTING_NETWORK)),
        ("203.0.113.0/24", ("NL", HOSTING_NETWORK)),
        ("198.51.100.0/22", ("", "")),  # wider than the record that contains its first address
        ("198.51.100.1", ("", "AS64501")),
        ("2001:db8:1:2::/64", ("JP", "")),  # asn.mmdb is IPv4-only
        ("192.0.2.1", ("", "")),
    ],
)
def test_find_origin_merges_files(geoip_files, caplog, target, expected_origin):
    assert geo.find_origin(target) == expected_origin
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("damage_file", "expected_problem"),
    [
        (lambda path: path.unlink(), "cannot be loaded: No such file"),
        (lambda path: path.write_bytes(b""), "is corrupt"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "is corrupt"),
        (lambda path: path.write_bytes(b"\xff" * 60 + path.read_bytes()[60:]), "is corrupt"),
        (lambda path: write_mmdb(path, {"203.0.113.0/24": {"country": "Netherlands"}}), "has no country.iso_code"),
    ],
    ids=["missing", "empty", "truncated", "corrupt search tree", "unknown schema"],
)
def test_unusable_file_fails_start_with_its_path(geoip_files, damage_file, expected_problem):
    damage_file(geoip_files[1])
    with pytest.raises(ImproperlyConfigured, match=re.escape(f"{geoip_files[1]} {expected_problem}")):
        apps.get_app_config("sentinel").ready()


def test_overwriting_an_open_file_does_not_affect_lookups(geoip_files):
    geo.find_origin(HOSTING_ADDRESS)
    geoip_files[0].write_bytes(b"")
    assert geo.find_origin(HOSTING_ADDRESS).country == "NL"


def test_corrupt_record_is_logged_and_does_not_prevent_ban(geoip_files, shop, monkeypatch, caplog):
    monkeypatch.setattr(geo, "SAMPLE_RECORD_COUNT", 1)
    geoip_files[1].write_bytes(geoip_files[1].read_bytes().replace(b"Hosting", b"\xff" * 7))
    ban = shop.post("/sentinel/bans", json={"target": HOSTING_ADDRESS}).json()
    assert (ban["country"], ban["network"]) == ("NL", "")
    assert f"A lookup in {geoip_files[1]} failed" in caplog.text


def test_origin_is_shown_escaped_and_erased_with_address(geoip_files, shop, admin_client, rf, admin_user, time_machine):
    assert count_sale_statuses(shop, [HOSTING_ADDRESS] * 51)[403] == 1
    for model in (Ban, Detection):
        name = model._meta.model_name
        [item] = shop.list_items(f"/sentinel/{name}s")
        assert (item["country"], item["network"]) == ("NL", HOSTING_NETWORK)
        assert ESCAPED_NETWORK in admin_client.get(f"/admin/sentinel/{name}/?q=as64500").text
        assert ESCAPED_NETWORK in admin_client.get(f"/admin/sentinel/{name}/{model.objects.get().pk}/change/").text
    request = rf.get("/admin/")
    request.user = admin_user
    counters.flush_counters()
    assert f"NL, {ESCAPED_NETWORK}" in render_active_bans(request)
    assert f"NL, {ESCAPED_NETWORK}" in render_top_offenders(request)
    time_machine.move_to(datetime.now(UTC) + timedelta(days=31))
    delete_expired_addresses()
    assert (Ban.objects.count(), Detection.objects.count()) == (0, 0)


def test_guard_does_no_lookup_to_serve_or_refuse(geoip_files, shop, lookup_spy):
    shop.post("/sentinel/bans", json={"target": HOSTING_ADDRESS})
    assert lookup_spy.call_count == len(geoip_files)
    assert request_products(shop, HOSTING_ADDRESS).status_code == 403
    assert request_products(shop, "203.0.113.10").status_code == 200
    assert lookup_spy.call_count == len(geoip_files)


def test_empty_setting_does_no_lookup(shop, publish_sales, lookup_spy):
    publish_sales(build_addresses(101))
    ban = shop.post("/sentinel/bans", json={"target": HOSTING_ADDRESS}).json()
    assert (ban["country"], ban["network"]) == ("", "")
    assert not Detection.objects.exists()
    lookup_spy.assert_not_called()


def test_network_surge_counts_distinct_clients_per_network_in_shadow_mode(geoip_files, publish_sales):
    publish_sales(build_addresses(100) * 2 + build_addresses(5, "198.51.100") + build_addresses(101, "192.0.2"))
    assert not Detection.objects.exists()
    publish_sales(["203.0.113.101", "203.0.113.102"])
    assert list(Detection.objects.values_list("rule", "subject", "was_enforced")) == [
        ("network_surge", HOSTING_NETWORK, False)
    ]
    assert not Alert.objects.exists()


def test_enforced_network_surge_counts_declines_and_only_alerts(geoip_files, shop, authorizer):
    change_surge_rule("enforcing", threshold=2)
    product_id = shop.add_product(stock=10_000)
    for address in build_addresses(3):
        assert (
            shop.checkout(shop.create_cart({product_id: 1}), sandbox.DECLINED_CARD, address=address).status_code == 402
        )
    assert list(Alert.objects.values_list("type", "severity")) == [("Network Surge", "MEDIUM")]
    assert not Ban.objects.exists()


def test_doctor_accepts_default_shadow_mode(db):
    store_defaults()
    assert list(check_rule_modes()) == []
