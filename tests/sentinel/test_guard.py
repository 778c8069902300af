import time
from collections import Counter

import pytest
from django.contrib.auth.models import User

from argos_site.caches.table_cache import refresh_caches, reset_caches
from argos_site.core.addresses import parse_proxies
from notify.models import Alert
from sentinel.bans.service import add_ban, lift_ban
from sentinel.models import Ban
from tests.sentinel.helpers import count_sale_statuses, request_products, submit_login
from tests.support.shop import BOT_ADDRESS
from tests.support.waiting import map_concurrently, wait_until


def test_51st_purchase_attempt_is_banned_with_one_alert(shop):
    assert count_sale_statuses(shop, [BOT_ADDRESS] * 50, shop.add_product(stock=20)) == {202: 20, 409: 30}
    response = shop.sell(1, address=BOT_ADDRESS)
    assert response.status_code == 403
    assert response.json()["code"] == "banned"
    assert 590 < int(response.headers["Retry-After"]) <= 600
    assert count_sale_statuses(shop, [BOT_ADDRESS] * 10) == {403: 10}
    (ban,), (alert, earlier) = shop.list_items("/sentinel/bans"), shop.list_items("/notify/alerts")
    assert earlier["type"] == "Inventory Manipulation", "it bought the whole stock"
    assert ban["target"] == BOT_ADDRESS
    assert ban["reference"] in response.json()["message"]
    assert alert["type"] == "DDoS Attack"
    assert alert["severity"] == "CRITICAL"
    assert alert["sourceIp"] == BOT_ADDRESS


def test_exactly_50_concurrent_purchases_are_served(shop):
    product_id = shop.add_product(stock=1000)
    assert Counter(map_concurrently(lambda _: shop.sell(product_id, address=BOT_ADDRESS).status_code, range(200))) == {
        202: 50,
        403: 150,
    }
    assert Ban.objects.count() == 1
    assert Alert.objects.count() == 1


def test_ban_is_reloaded_after_cache_reset(shop):
    add_ban(target=BOT_ADDRESS, seconds=600, performed_by="test")
    reset_caches()
    refresh_caches()
    assert request_products(shop).status_code == 403


def test_banned_client_causes_no_query(shop, django_assert_num_queries):
    add_ban(target=BOT_ADDRESS, seconds=600, performed_by="test")
    session = {"Cookie": "sessionid=abcdefghijklmnop; argos_staff=forged"}
    with django_assert_num_queries(0):
        assert shop.sell(1, address=BOT_ADDRESS, headers={"Authorization": "Bearer guess"}).status_code == 403
        assert shop.send_anonymous("GET", "/admin/", BOT_ADDRESS, session).status_code == 403
        assert shop.send_anonymous("GET", "/admin/login/", BOT_ADDRESS, session).status_code == 200
        assert shop.send_anonymous("GET", "/static/missing.css", BOT_ADDRESS, session).status_code == 404


def test_retries_do_not_extend_ban(shop, time_machine):
    time_machine.move_to(time.time(), tick=False)
    add_ban(target=BOT_ADDRESS, seconds=2, performed_by="test")
    assert request_products(shop).headers["Retry-After"] == "2"
    time_machine.shift(1.9)
    assert count_sale_statuses(shop, [BOT_ADDRESS] * 100) == {403: 100}
    time_machine.shift(0.2)
    assert shop.sell(0, address=BOT_ADDRESS).status_code == 404


def test_admin_key_is_exempt_from_ban_except_for_purchases(shop):
    add_ban(target=BOT_ADDRESS, seconds=600, performed_by="test")
    assert shop.get("/sentinel/bans", headers={"X-Forwarded-For": BOT_ADDRESS}).status_code == 200
    assert shop.sell(1, address=BOT_ADDRESS).status_code == 403


def test_banned_staff_can_log_in_and_use_admin(shop, admin_user):
    add_ban(target=BOT_ADDRESS, seconds=600, performed_by="test")
    assert submit_login(shop, "password").status_code == 302
    assert shop.send_anonymous("GET", "/admin/sentinel/ban/", BOT_ADDRESS).status_code == 200


@pytest.mark.parametrize("change", [{"is_active": False}, {"is_staff": False}, {"password": "another hash"}])
def test_staff_cookie_is_revoked_with_its_user(shop, admin_user, change, django_assert_num_queries):
    add_ban(target=BOT_ADDRESS, seconds=600, performed_by="test")
    submit_login(shop, "password")
    assert request_products(shop).status_code == 200
    User.objects.create_superuser("colleague")
    User.objects.filter(pk=admin_user.pk).update(**change)
    refresh_caches()
    with django_assert_num_queries(0):
        assert request_products(shop).status_code == 403


def test_banned_client_is_limited_to_five_logins_per_minute(shop):
    add_ban(target=BOT_ADDRESS, seconds=600, performed_by="test")
    status_codes = [submit_login(shop, "guess").status_code for _ in range(7)]
    assert status_codes == [200] * 5 + [403] * 2


def test_lifting_ban_resets_counters(shop):
    count_sale_statuses(shop, [BOT_ADDRESS] * 51)
    lift_ban(target=BOT_ADDRESS, performed_by="support")
    assert count_sale_statuses(shop, [BOT_ADDRESS] * 51) == {404: 50, 403: 1}


def test_forged_forwarded_for_entry_is_ignored(shop):
    assert count_sale_statuses(shop, [f"192.0.2.{n}, {BOT_ADDRESS}" for n in range(51)]) == {404: 50, 403: 1}
    assert [ban.target for ban in Ban.objects.all()] == [BOT_ADDRESS]


def test_forwarded_for_from_untrusted_peer_is_ignored(make_shop_client):
    assert count_sale_statuses(make_shop_client(BOT_ADDRESS), [f"192.0.2.{n}" for n in range(51)]) == {404: 50, 403: 1}


@pytest.mark.parametrize(
    "addresses",
    [
        [f"2001:db8::{n:x}" for n in range(51)],
        [BOT_ADDRESS, f"::ffff:{BOT_ADDRESS}", f"{BOT_ADDRESS}:80"] * 17,
        ["unknown"] * 51,
    ],
    ids=["one /64", "spellings", "unknown"],
)
def test_equivalent_addresses_count_as_one_client(shop, addresses):
    assert count_sale_statuses(shop, addresses) == {404: 50, 403: 1}


def test_ban_on_proxy_does_not_affect_forwarded_clients(shop):
    count_sale_statuses(shop, ["unknown"] * 51)
    assert count_sale_statuses(shop, [None] * 500) == {404: 500}


def test_unconfigured_proxy_raises_alert_without_ban(shop, settings):
    settings.ARGOS_TRUSTED_PROXIES = None
    assert count_sale_statuses(shop, [None] * 500) == {404: 500}
    assert "ARGOS_TRUSTED_PROXIES" in Alert.objects.get().detail
    assert not Ban.objects.exists()


def test_private_address_is_banned_when_trusted_proxies_is_none(shop, settings):
    settings.ARGOS_TRUSTED_PROXIES = parse_proxies("none")
    assert count_sale_statuses(shop, [None] * 51) == {404: 50, 403: 1}
    wait_until(Ban.objects.exists)


@pytest.mark.parametrize("address", ["::1", "0:0:0:0:0:0:0:1", "64:ff9b::cb00:7107"])
def test_ipv6_address_in_ipv4_embedding_prefix_is_banned_individually(shop, address):
    assert count_sale_statuses(shop, [address] * 51) == {404: 50, 403: 1}
    assert count_sale_statuses(shop, ["198.51.100.9", "64:ff9b::c633:6409"]) == {404: 2}
