from datetime import timedelta

import pytest
from django.utils import timezone

from argos_site.caches.table_cache import refresh_caches, reset_caches
from argos_site.core.errors import NotFoundError
from sentinel.bans import allowlist, service
from sentinel.jobs import delete_expired_addresses
from sentinel.models import AllowedAddress, Ban, Detection
from sentinel.rules.definitions import DEFAULTS
from tests.support.commands import run_command
from tests.support.shop import BOT_ADDRESS


def send_purchase_flood(shop):
    return [shop.sell(0, address=BOT_ADDRESS) for _ in range(51)][-1]


def test_allowlist_overrides_range_ban_until_entry_expires(shop, time_machine):
    time_machine.move_to(timezone.now(), tick=False)
    assert shop.post("/sentinel/bans", json={"target": "203.0.113.99/24"}).json()["target"] == "203.0.113.0/24"
    shop.post("/sentinel/allowlist", json={"target": BOT_ADDRESS, "seconds": 1})
    assert shop.is_served(BOT_ADDRESS)
    assert not shop.is_served("203.0.113.8")
    assert shop.is_served("203.0.114.8")
    time_machine.shift(1)
    assert not shop.is_served(BOT_ADDRESS)
    assert "203.0.113.0/24" in shop.delete(f"/sentinel/bans/{BOT_ADDRESS}").json()["message"]
    assert shop.delete("/sentinel/bans/203.0.113.0/24").status_code == 204
    assert shop.is_served(BOT_ADDRESS)
    assert Ban.objects.get().lifted_by.startswith("key tests")


def test_allowlisted_address_is_not_rate_limited(shop):
    run_command("allowlist", "add", BOT_ADDRESS, "--reason", "the office")
    assert send_purchase_flood(shop).status_code == 404
    assert "the office" in run_command("allowlist", "list")
    run_command("allowlist", "remove", BOT_ADDRESS)
    assert send_purchase_flood(shop).status_code == 403


@pytest.mark.parametrize("target", ["", "example.com", "1.2.3.4/33", "1.2.3.4; allow all", "1.2.3.04", "::/64"])
def test_invalid_ban_target_returns_400(shop, target):
    assert shop.post("/sentinel/bans", json={"target": target}).status_code == 400


def test_ban_duration_quadruples_up_to_one_day(shop):
    durations = []
    for _ in range(3):
        durations.append(round(int(send_purchase_flood(shop).headers["Retry-After"]), -1))
        Ban.objects.update(expires_at=timezone.now())
        reset_caches()
        refresh_caches()
    assert durations == [600, 2400, 9600]
    assert DEFAULTS["purchase_flood"].get_ban_seconds(100) == 86_400


def test_admin_finds_ban_by_reference_shows_evidence_and_lifts_it(shop, admin_client):
    send_purchase_flood(shop)
    ban = Ban.objects.get()
    assert BOT_ADDRESS in admin_client.get("/admin/sentinel/ban/", {"q": ban.reference.lower()}).text
    assert "/orders/products/0/sell" in admin_client.get(f"/admin/sentinel/ban/{ban.pk}/change/").text
    assert len(ban.evidence["seconds_before_that"]) == 50
    admin_client.post("/admin/sentinel/ban/", {"action": "lift_bans", "_selected_action": ban.pk})
    assert shop.list_items("/sentinel/bans", reference=ban.reference)[0]["lifted_by"] == "admin"
    assert int(send_purchase_flood(shop).headers["Retry-After"]) <= 600, "a lifted ban must not lengthen the next one"


def test_admin_adds_bans_and_allowlist_entries(shop, admin_client):
    assert "neither an address" in admin_client.post("/admin/sentinel/ban/add/", {"target": "x", "seconds": 600}).text
    admin_client.post("/admin/sentinel/ban/add/", {"target": "2001:db8::1", "seconds": 600})
    assert not shop.is_served("2001:db8::2")
    admin_client.post("/admin/sentinel/allowedaddress/add/", {"target": "2001:db8::/48", "seconds": ""})
    assert shop.is_served("2001:db8::2")


def test_export_excludes_allowlisted_lifted_and_proxy_addresses(event_bus):
    for target in ["203.0.113.0/30", "2001:db8::1", "192.0.2.1", "10.0.0.1"]:
        run_command("bans", "add", target, "--for", "2h")
    run_command("bans", "remove", "192.0.2.1")
    run_command("allowlist", "add", "203.0.113.1")
    assert run_command("bans", "export") == "deny 203.0.113.0;\ndeny 203.0.113.2/31;\ndeny 2001:db8::/64;\n"
    assert run_command("bans", "export", "--format", "plain").split() == [
        "203.0.113.0",
        "203.0.113.2/31",
        "2001:db8::/64",
    ]
    assert len(run_command("bans", "list").splitlines()) == 4
    with pytest.raises(NotFoundError):
        run_command("bans", "remove", "192.0.2.1")


def test_bans_and_detections_are_deleted_after_retention(shop):
    send_purchase_flood(shop)
    delete_expired_addresses()
    assert Ban.objects.count() == 1
    assert Detection.objects.count() == 1
    past_retention = timezone.now() - timedelta(days=31)
    Ban.objects.update(expires_at=past_retention)
    Detection.objects.update(created_at=past_retention)
    delete_expired_addresses()
    assert Ban.objects.count() == 0
    assert Detection.objects.count() == 0


@pytest.mark.parametrize(("seconds", "is_replaced"), [(None, False), (10**6, False), (60, True)])
def test_allow_for_one_day_keeps_longer_entry(admin_client, seconds, is_replaced):
    ban = service.add_ban(target=BOT_ADDRESS, seconds=600, performed_by="tests")
    allowlist.add_to_allowlist(target=BOT_ADDRESS, seconds=seconds, performed_by="tests")
    admin_client.post("/admin/sentinel/ban/", {"action": "allow_for_one_day", "_selected_action": ban.pk})
    assert (AllowedAddress.objects.get().created_by != "tests") == is_replaced
