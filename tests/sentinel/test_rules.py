from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from argos_site.bus import topology
from argos_site.bus.actors import QueueActor, get_enabled_actors
from argos_site.bus.events import AlertRaised
from bench.simulation import simulate
from notify.models import Alert
from orders.checkout import card_testing
from orders.payments import sandbox
from sentinel.models import Ban, Detection
from sentinel.rules import event_handlers
from tests.sentinel.helpers import submit_login
from tests.support.shop import BOT_ADDRESS, generate_card


def get_alerts():
    return [(alert.type, alert.severity) for alert in Alert.objects.order_by("pk")]


def get_ban_rules():
    return [ban.rule for ban in Ban.objects.all()]


def send_requests(shop, count, path="/nowhere"):
    return Counter(shop.send_anonymous("GET", path, BOT_ADDRESS).status_code for _ in range(count))


@pytest.fixture
def product_id(shop, authorizer):
    return shop.add_product(stock=10_000)


@pytest.fixture
def set_rule(admin_client):
    def post(name, **changes):
        form = {"mode": "enforcing", "action": "ban", "threshold": 3, "window": 60, "ban_seconds": 60, **changes}
        return admin_client.post(f"/admin/sentinel/rulesetting/{name.replace('_', '_5F')}/change/", form)

    return post


def test_request_rate_returns_429_and_throttled_flood_bans(shop):
    assert send_requests(shop, 300) == {404: 300}
    assert 0 < int(shop.send_anonymous("GET", "/nowhere", BOT_ADDRESS).headers["Retry-After"]) <= 10
    assert send_requests(shop, 299) == {429: 299}
    assert get_alerts() == [("Rate Limit Exceeded", "MEDIUM")]
    assert get_ban_rules() == []
    assert send_requests(shop, 2) == {403: 2}
    assert get_alerts()[1:] == [("DDoS Attack", "CRITICAL")]


def test_flood_on_cart_path_with_nul_is_throttled_and_banned(shop, set_rule):
    set_rule("request_rate", action="throttle")
    set_rule("throttled_flood")

    assert send_requests(shop, 8, "/shopping-carts/1%00") == {400: 3, 429: 3, 403: 2}


def test_assets_and_admin_key_requests_are_not_counted(shop, set_rule):
    set_rule("request_rate")
    assert send_requests(shop, 60, "/static/argos/admin.css") == {200: 60}
    assert {shop.get("/sentinel/bans", headers={"X-Forwarded-For": BOT_ADDRESS}).status_code for _ in range(10)} == {
        200
    }
    assert send_requests(shop, 4) == {404: 3, 403: 1}


def test_retries_of_cart_or_idempotency_key_count_once(shop, product_id):
    cart = shop.create_cart({product_id: 1})
    assert {shop.checkout(cart, address=BOT_ADDRESS).status_code for _ in range(60)} == {200}
    assert {
        shop.sell(product_id, address=BOT_ADDRESS, headers={"Idempotency-Key": "a"}).status_code for _ in range(60)
    } == {202}
    assert (
        Counter(
            shop.sell(product_id, address=BOT_ADDRESS, headers={"Idempotency-Key": str(n)}).status_code
            for n in range(50)
        )[403]
        == 1
    )


def test_40_buyers_on_one_address_check_out_despite_declines(shop, product_id):
    for number in range(40):
        cart = shop.create_cart({product_id: 1})
        if number % 2:
            shop.checkout(cart, generate_card(sandbox.DECLINED_CARD), BOT_ADDRESS)
        assert shop.checkout(cart, address=BOT_ADDRESS).status_code == 200
    assert get_alerts() == []


@pytest.mark.parametrize(
    ("rule", "attempt_count"), [("client_declines", 16), ("cart_declines", 5), ("card_declines", 5)]
)
def test_card_testing_is_banned(shop, product_id, rule, attempt_count):
    cart = shop.create_cart({product_id: 1})
    for _ in range(attempt_count):
        assert get_ban_rules() == []
        card = sandbox.DECLINED_CARD if rule == "card_declines" else generate_card(sandbox.DECLINED_CARD)
        shop.checkout(cart if rule == "cart_declines" else shop.create_cart({product_id: 1}), card, BOT_ADDRESS)
    assert get_ban_rules() == [rule]
    assert get_alerts() == [("Suspicious Purchase Pattern", "HIGH")]


def test_distributed_declines_raise_one_alert_and_block_no_buyer(shop, product_id, monkeypatch):
    for _ in range(card_testing.DECLINE_THRESHOLD + 10):
        shop.checkout(shop.create_cart({product_id: 1}), generate_card(sandbox.DECLINED_CARD))
    assert get_alerts() == [("Suspicious Purchase Pattern", "HIGH")]
    assert get_ban_rules() == []
    monkeypatch.setattr(card_testing, "THROTTLE_SECONDS", 0)  # as if the buyer had waited for Retry-After
    cart = shop.create_cart({product_id: 1})
    assert [shop.checkout(cart, card).status_code for card in (sandbox.DECLINED_CARD, sandbox.INVALID_CARD, None)] == [
        402,
        400,
        200,
    ]


def test_scalping_needs_three_orders_and_only_alerts(shop, product_id):
    for _ in range(3):
        assert get_alerts() == []
        shop.sell(product_id, 100, BOT_ADDRESS)
    for _ in range(4):
        shop.checkout(shop.create_cart({product_id: 4}), sandbox.APPROVED_CARD)
    assert [item.rule for item in Detection.objects.all()] == ["card_scalping", "client_scalping"]
    assert get_ban_rules() == []


@pytest.mark.parametrize("card", [sandbox.APPROVED_CARD, sandbox.FAILING_CARD])
def test_buying_or_reserving_large_stock_share_alerts(shop, product_id, card):
    shop.sell(shop.add_product(stock=2), 2, BOT_ADDRESS)
    assert get_alerts() == []
    shop.checkout(shop.create_cart({product_id: 4000}), card, BOT_ADDRESS)
    assert ("Inventory Manipulation", "MEDIUM") in get_alerts()
    assert get_ban_rules() == []


@pytest.mark.parametrize(("quantity", "bans"), [(-1, 1), (10**6, 1), (20, 0)])
def test_invalid_quantities_are_banned_but_out_of_stock_is_not(shop, quantity, bans):
    product_id = shop.add_product(stock=10)
    for _ in range(21):
        shop.sell(product_id, quantity, BOT_ADDRESS)
    assert get_ban_rules() == ["impossible_quantities"] * bans


def test_distinct_invalid_api_keys_are_banned_but_repeated_key_is_not(shop):
    def request_with_key(key):
        return shop.get(
            "/bus/status", headers={"Authorization": f"Bearer {key}", "X-Forwarded-For": BOT_ADDRESS}
        ).status_code

    assert {request_with_key("revoked") for _ in range(30)} == {401}
    assert [request_with_key(number) for number in range(11)] == [401] * 10 + [403]


def test_repeated_failed_logins_are_banned(shop):
    for _ in range(11):
        submit_login(shop, "guess")
    assert get_ban_rules() == ["credential_guessing"]


@pytest.mark.parametrize(
    ("changes", "expected_status", "expected_enforced_flags", "expected_alert_count"),
    [
        ({}, 403, [True], 1),
        ({"action": "throttle"}, 429, [True], 1),
        ({"action": "alert"}, 404, [True], 1),
        ({"mode": "shadow"}, 404, [False], 0),
        ({"mode": "off"}, 404, [], 0),
    ],
)
def test_rule_change_in_admin_applies_immediately(
    shop, set_rule, changes, expected_status, expected_enforced_flags, expected_alert_count
):
    assert set_rule("purchase_flood", **changes).status_code == 302
    assert [shop.sell(0, address=BOT_ADDRESS).status_code for _ in range(6)] == [404] * 3 + [expected_status] * 3
    assert [item["was_enforced"] for item in shop.list_items("/sentinel/detections")] == expected_enforced_flags
    assert len(get_alerts()) == expected_alert_count


def test_shop_declines_rule_rejects_ban_action(set_rule):
    assert "can only alert" in set_rule("shop_declines").text


@pytest.mark.parametrize(("severity", "minutes_ago", "bans"), [("CRITICAL", 0, 1), ("HIGH", 0, 0), ("CRITICAL", 60, 0)])
def test_only_recent_critical_peer_alert_bans(event_bus, monkeypatch, severity, minutes_ago, bans):
    monkeypatch.setattr(topology, "queues", dict(topology.queues))
    queue = topology.add_queue("peer.alerts", AlertRaised, topology.ALERT, "argos.alert.#", purpose="")
    event_bus.attach([*get_enabled_actors(), QueueActor(queue, event_handlers.ban_on_peer_alerts)])
    when = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    alert = {"type": "Suspicious behavior", "sourceIp": BOT_ADDRESS, "severity": severity, "timeStamp": when}
    event_bus.publish_as_peer("alert.exchange", "argos.alert.security", alert)
    assert get_ban_rules() == ["peer_alert"] * bans
    assert Alert.objects.count() == 1


def test_simulation_flags_every_bot_and_blocks_no_legitimate_buyer():
    for kind, row in simulate(seed=2).items():
        assert (row["flagged"] == row["count"]) if row["is_bot"] else (row["blocked"] == 0), kind
