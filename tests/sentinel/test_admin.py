from dataclasses import replace
from datetime import timedelta
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.contrib.auth.models import Group
from django.db import connection
from django.utils import timezone

from argos_site.caches.table_cache import refresh_caches, reset_caches
from notify.models import Alert
from sentinel.bans.allowlist import add_to_allowlist
from sentinel.bans.service import add_ban
from sentinel.models import AllowedAddress, Ban, Detection, RuleSetting
from sentinel.rules.cache import change_rule, rule_cache
from sentinel.rules.definitions import DEFAULTS
from tests.sentinel.helpers import count_sale_statuses
from tests.support.admin_pages import run_action, search_records
from tests.support.commands import run_command
from tests.support.shop import BOT_ADDRESS

BANS_URL, ALLOWLIST_URL = "/admin/sentinel/ban/", "/admin/sentinel/allowedaddress/"
RULES_URL = "/admin/sentinel/rulesetting/"
FLOOD_RULE_URL = f"{RULES_URL}purchase_5Fflood/change/"
EACH_TARGET_MODEL = pytest.mark.parametrize(("url", "model"), [(BANS_URL, Ban), (ALLOWLIST_URL, AllowedAddress)])


def create_ban(target=BOT_ADDRESS, **fields):
    return add_ban(target=target, seconds=600, performed_by="tests", **fields)


def run_ban_action(client, action, *bans):
    return run_action(client, BANS_URL, action, *(ban.pk for ban in bans))


def set_flood_rule(mode="enforcing", action="alert", threshold=3):
    change_rule(RuleSetting("purchase_flood", mode, action, threshold, window=60, ban_seconds=60))


@EACH_TARGET_MODEL
def test_shorter_duration_does_not_replace_longer_one(admin_client, url, model):
    admin_client.post(f"{url}add/", {"target": BOT_ADDRESS, "seconds": "45d"})
    response = admin_client.post(f"{url}add/", {"target": BOT_ADDRESS, "seconds": "10m"})
    assert f"{BOT_ADDRESS} is already" in response.text
    assert model.objects.active().get().expires_at > timezone.now() + timedelta(days=44)
    admin_client.post(f"{url}add/", {"target": BOT_ADDRESS, "seconds": "50d"})
    assert model.objects.active().get().expires_at > timezone.now() + timedelta(days=49)


def test_api_refuses_to_shorten_permanent_allowlist_entry(shop):
    shop.post("/sentinel/allowlist", json={"target": BOT_ADDRESS})
    assert shop.post("/sentinel/allowlist", json={"target": BOT_ADDRESS, "seconds": 600}).status_code == 409
    assert AllowedAddress.objects.get().expires_at is None


@EACH_TARGET_MODEL
@pytest.mark.parametrize("duration", ["0", "soon", "9999d"])
def test_invalid_duration_is_a_form_error(admin_client, url, model, duration):
    assert "Invalid duration" in admin_client.post(f"{url}add/", {"target": BOT_ADDRESS, "seconds": duration}).text
    assert not model.objects.exists()


@EACH_TARGET_MODEL
@pytest.mark.parametrize(
    ("target", "size"),
    [("203.0.113.0/2", "1,073,741,824 addresses"), ("0.0.0.0/0", "4,294,967,296"), ("2001:db8::/40", "16,777,216")],
)
def test_wide_range_needs_confirmation(admin_client, url, model, target, size):
    form = {"target": target, "seconds": "1h"}
    assert size in admin_client.post(f"{url}add/", form).text
    assert not model.objects.exists()
    admin_client.post(f"{url}add/", form | {"confirmed": 1})
    assert model.objects.exists()


@pytest.mark.parametrize(("target", "is_allowed"), [("203.0.113.0/24", False), ("2001:db8::1", True)])
def test_allow_for_one_day_applies_only_to_single_client(admin_client, target, is_allowed):
    run_ban_action(admin_client, "allow_for_one_day", create_ban(target))
    assert AllowedAddress.objects.exists() == is_allowed


def test_support_cannot_allow_for_one_day(event_bus, client, django_user_model):
    client.force_login(user := django_user_model.objects.create(username="support", is_staff=True))
    user.groups.add(Group.objects.get(name="Support"))
    assert run_ban_action(client, "allow_for_one_day", create_ban()).status_code == 200
    assert not AllowedAddress.objects.exists()


def test_lift_names_covering_ban(admin_client):
    create_ban("203.0.113.0/24")
    assert "still refused by the ban on 203.0.113.0/24" in run_ban_action(admin_client, "lift_bans", create_ban()).text
    create_ban()
    assert "still refused by the ban on 203.0.113.0/24" in run_command("bans", "remove", BOT_ADDRESS)


def test_lift_does_not_name_covering_ban_that_it_also_lifts(admin_client):
    response = run_ban_action(admin_client, "lift_bans", create_ban("203.0.113.0/24"), create_ban())
    assert "still refused" not in response.text


def test_lift_names_decline_limit(admin_client):
    assert "declined too often" in run_ban_action(admin_client, "lift_bans", create_ban(rule="card_declines")).text


def test_lifting_replaced_ban_keeps_newer_ban(admin_client):
    replaced_ban, newer_ban = create_ban(), create_ban()
    assert "had already ended" in run_ban_action(admin_client, "lift_bans", replaced_ban).text
    assert Ban.objects.active().get() == newer_ban


def test_allowlisted_ban_is_not_shown_as_in_force(admin_client, shop):
    create_ban()
    wider_ban = create_ban("203.0.0.0/16")
    add_to_allowlist(target="203.0.113.0/24", performed_by="tests")
    assert admin_client.get(BANS_URL).text.count("Overridden by the allowlist") == 1
    assert list(admin_client.get(BANS_URL, {"state": "in-force"}).context["cl"].result_list) == [wider_ban]
    assert BOT_ADDRESS not in admin_client.get("/admin/panels/").text
    assert [ban["is_allowlisted"] for ban in shop.list_items("/sentinel/bans")] == [False, True]
    assert "Overridden" in run_command("bans", "list")


def test_expired_allowlist_entry_is_labelled(admin_client):
    add_to_allowlist(target=BOT_ADDRESS, seconds=60, performed_by="tests")
    assert "Expired" not in admin_client.get(ALLOWLIST_URL).text
    AllowedAddress.objects.update(expires_at=timezone.now())
    assert "Expired" in admin_client.get(ALLOWLIST_URL).text


@pytest.mark.parametrize(
    ("term", "expected_target"),
    [
        ("My IP is 203.0.113.77.", "203.0.113.0/24"),
        ("2001:DB8::abcd", "2001:db8::/64"),
        ("198.51.0.0/16", "198.51.100.1"),
        ("198.51.", "198.51.100.1"),
        ("Quote reference {reference} to support.", "198.51.100.1"),
    ],
)
def test_ban_search(admin_client, term, expected_target):
    bans = [create_ban(target) for target in ["203.0.113.0/24", "2001:db8::1", "198.51.100.1"]]
    rows = search_records(admin_client, BANS_URL, term.format(reference=bans[-1].reference.lower()))
    assert [ban.target for ban in rows] == [expected_target]


@pytest.mark.parametrize("term", ["2001:db8::/64, product 3", "2001:db8::9", "card 0123456789abcdef, product 3"])
def test_detection_search_accepts_subject_of_scalping_alert(admin_client, term):
    expected = Detection.objects.create(
        subject="card 0123456789abcdef, product 3", address="2001:db8::1", was_enforced=True
    )
    Detection.objects.create(subject="card fedcba9876543210, product 3", address="2001:db8:0:1::1", was_enforced=True)
    assert search_records(admin_client, "/admin/sentinel/detection/", term) == [expected]


def test_rule_change_ends_suppression(shop):
    for count, mode in enumerate(["shadow", "enforcing", "shadow", "enforcing", "enforcing"], start=1):
        set_flood_rule(mode, threshold=count)
        count_sale_statuses(shop, [BOT_ADDRESS] * 4)
        assert Detection.objects.count() == count
    assert Alert.objects.count() == 3


def test_rule_form_offers_only_possible_actions(admin_client):
    form = admin_client.get(f"{RULES_URL}cart_5Frate/change/").context["adminform"].form
    assert [action for action, _ in form.fields["action"].choices] == ["throttle", "alert"]


def test_edited_rule_shows_default_and_can_be_reset(admin_client):
    set_flood_rule()
    page = admin_client.get(FLOOD_RULE_URL).text
    assert "50 purchase attempts in 10 seconds" in page
    assert "Reset to the default" in page
    run_action(admin_client, RULES_URL, "reset_rules", "purchase_flood")
    assert rule_cache.rules["purchase_flood"].threshold == 50
    assert not RuleSetting.objects.get(name="purchase_flood").is_edited


def test_only_unedited_rule_follows_new_default(admin_client, monkeypatch):
    admin_client.get(RULES_URL)
    set_flood_rule()
    for name in ("purchase_flood", "request_rate"):
        monkeypatch.setitem(DEFAULTS, name, replace(DEFAULTS[name], threshold=777))
    reset_caches()
    refresh_caches()
    assert rule_cache.rules["purchase_flood"].threshold == 3
    assert rule_cache.rules["request_rate"].threshold == 777
    assert "777 requests" in admin_client.get(RULES_URL).text


def test_migration_marks_only_rules_that_differ_from_released_defaults(db):
    RuleSetting("purchase_flood", "enforcing", "ban", 50, 10, 600).save()
    RuleSetting("request_rate", "shadow", "throttle", 300, 10, 600).save()
    migration = import_module("sentinel.migrations.0004_rule_revisions")
    migration.mark_edited_rules(apps, SimpleNamespace(connection=connection))
    assert RuleSetting.objects.get(is_edited=True).name == "request_rate"
