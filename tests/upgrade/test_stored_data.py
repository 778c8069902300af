"""The database and the messages that the first release stored are complete and usable after an upgrade."""

import csv
import io
import re

import pytest

from tests.support.waiting import wait_until
from tests.upgrade.installation import AdminClient

pytestmark = pytest.mark.system


def select_fields(actual, expected):
    """Return `actual` without the keys that `expected` lacks, recursively: a later version may add fields."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: select_fields(value, expected[key]) for key, value in actual.items() if key in expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(select_fields, actual, expected, strict=True))
    return actual


def count_charges(upgraded, card):
    return sum(request.card == card for request in upgraded.authorizer.requests)


def get_order(upgraded, cart):
    return upgraded.shop.get(cart.path).json()["order"]


def wait_for_shipments(upgraded, order_id):
    return wait_until(lambda: upgraded.shop.list_items("/warehouse/shipments", order_id=order_id))


def get_admin_page(upgraded, label):
    return upgraded.admin.get(upgraded.admin.get_menu()[label], follow_redirects=True).raise_for_status().text


# Records


@pytest.mark.parametrize(
    ("path", "key"),
    [
        ("/orders/products", "productID"),
        ("/orders/orders", "order_id"),
        ("/warehouse/shipments", "id"),
        ("/sentinel/bans", "target"),
        ("/sentinel/allowlist", "target"),
        ("/notify/alerts", "id"),
        ("/notify/silences", "id"),
    ],
)
def test_listing_keeps_every_recorded_item(upgraded, path, key):
    expected = {item[key]: item for item in upgraded.manifest["listings"][path]}
    actual = {item[key]: item for item in upgraded.initial_listings[path]}
    assert expected
    assert select_fields(actual, expected) == expected


@pytest.mark.parametrize("incident_type", ["Undelivered Alert", "Acknowledged Alert"])
def test_incident_is_unchanged(upgraded, incident_type):
    [expected] = [item for item in upgraded.manifest["listings"]["/notify/incidents"] if item["type"] == incident_type]
    [actual] = [item for item in upgraded.initial_listings["/notify/incidents"] if item["type"] == incident_type]
    assert select_fields(actual, expected) == expected


def test_carts_keep_lines_totals_and_order_status(upgraded):
    expected = {name: cart.response for name, cart in upgraded.carts.items()}
    assert select_fields(upgraded.initial_carts, expected) == expected


# Catalogue and sales


def test_reimport_matches_imported_products_and_keeps_skus(upgraded, tmp_path):
    for name, content in upgraded.manifest["import_files"].items():
        (tmp_path / f"{name}.csv").write_text(content)
        upgraded.argos.run_command("import_products", str(tmp_path / f"{name}.csv"))
    expected, actual = (
        [(row["sku"], row["name"], row["price"], row["max_per_order"]) for row in csv.DictReader(io.StringIO(export))]
        for export in (upgraded.manifest["product_export"], upgraded.argos.run_command("export_products"))
    )
    assert actual == expected


def test_order_limit_is_enforced(upgraded):
    assert upgraded.shop.sell(upgraded.manifest["limited_product_id"], 3).json()["code"] == "over_order_limit"


def test_stock_movements_are_listed(upgraded):
    assert "Product for idempotent sale" in get_admin_page(upgraded, "Stock movements")


def test_repeated_idempotency_key_sells_nothing(upgraded):
    sale = upgraded.manifest["sales"]["idempotent"]
    headers = {"Authorization": f"Bearer {upgraded.manifest['api_keys']['sell']}", "Idempotency-Key": "idempotent"}
    assert upgraded.shop.sell(sale["product_id"], 3, sale["address"], headers).status_code == 202
    assert upgraded.shop.get_stock(sale["product_id"]) == 97


# Carts and orders


@pytest.mark.parametrize(("name", "card"), [("open", "4000-0000-1001-4242"), ("declined", "4000-0000-1002-4242")])
def test_unpaid_cart_checks_out(upgraded, name, card):
    cart = upgraded.carts[name]
    order_id = upgraded.shop.checkout(cart.path, card).raise_for_status().json()["order_id"]
    assert count_charges(upgraded, card) == 1
    assert upgraded.shop.get_stock(cart.product_id) == 98
    assert len(wait_for_shipments(upgraded, order_id)) == 1


@pytest.mark.parametrize("name", ["placed", "shipped", "declined_then_paid"])
def test_repeated_checkout_returns_same_order_id_without_charge(upgraded, name):
    cart, card = upgraded.carts[name], "4000-0000-1003-4242"
    assert upgraded.shop.checkout(cart.path, card).json()["order_id"] == cart.order_id
    assert count_charges(upgraded, card) == 0


def test_unknown_payment_blocks_checkout_and_settles_as_charged(upgraded):
    cart = upgraded.carts["unknown_charged"]
    assert upgraded.shop.checkout(cart.path).json()["code"] == "payment_pending"
    upgraded.shop.post(f"/orders/orders/{cart.order_id}/settle", json={"was_charged": True}).raise_for_status()
    assert get_order(upgraded, cart)["status"] == "placed"
    assert upgraded.shop.get_stock(cart.product_id) == 98
    assert len(wait_for_shipments(upgraded, cart.order_id)) == 1


def test_unknown_payment_settled_as_not_charged_releases_stock(upgraded):
    cart = upgraded.carts["unknown_not_charged"]
    upgraded.shop.post(f"/orders/orders/{cart.order_id}/settle", json={"was_charged": False}).raise_for_status()
    assert upgraded.shop.get_stock(cart.product_id) == 100


def test_cancelling_waiting_shipment_restocks_and_marks_refund_due(upgraded):
    cart = upgraded.carts["to_cancel"]
    [shipment] = wait_for_shipments(upgraded, cart.order_id)
    upgraded.shop.post(f"/warehouse/shipments/{shipment['id']}/cancel").raise_for_status()
    wait_until(lambda: get_order(upgraded, cart)["status"] == "cancelled")
    assert get_order(upgraded, cart)["refund"] == "due"
    assert upgraded.shop.get_stock(cart.product_id) == 100


# Access control


@pytest.mark.parametrize(
    ("address", "expected_status"),
    [
        pytest.param("192.0.2.9", 403, id="banned_range"),
        pytest.param("2001:db8::2", 403, id="banned_ipv6"),
        pytest.param("192.0.2.7", 200, id="allowlisted_in_banned_range"),
        pytest.param("192.0.2.200", 200, id="lifted_ban"),
    ],
)
def test_bans_and_allowlist_are_enforced(upgraded, address, expected_status):
    assert upgraded.shop.send_anonymous("GET", "/orders/products", address).status_code == expected_status


@pytest.mark.parametrize(("name", "expected_status"), [("admin", 200), ("sell", 403), ("revoked", 401)])
def test_api_key_keeps_scope_and_revocation(upgraded, name, expected_status):
    headers = {"Authorization": f"Bearer {upgraded.manifest['api_keys'][name]}", "X-Forwarded-For": "203.0.113.40"}
    assert upgraded.shop.get("/sentinel/bans", headers=headers).status_code == expected_status


def test_edited_rule_threshold_is_enforced(upgraded):
    """The recorded threshold of impossible_quantities is 2, and the default is 20."""
    address = "203.0.113.41"
    for quantity in (-1, -2, -3):
        upgraded.shop.sell(upgraded.manifest["limited_product_id"], quantity, address)
    [ban] = wait_until(lambda: [ban for ban in upgraded.shop.list_items("/sentinel/bans") if ban["target"] == address])
    assert ban["rule"] == "impossible_quantities"


def test_admin_session_stays_valid(upgraded):
    assert upgraded.admin.get("/admin/").status_code == 200


@pytest.mark.parametrize("username", ["support", "warehouse", "auditor"])
def test_staff_user_keeps_exactly_the_recorded_admin_pages(upgraded, username):
    menus = upgraded.manifest["menus"]
    paths = upgraded.admin.get_menu()
    expected = {label: 200 if label in menus[username] else 403 for label in menus["superuser"]}
    with AdminClient(upgraded.argos.url, follow_redirects=True) as admin:
        admin.log_in(username, upgraded.manifest["password"])
        assert {label: admin.get(paths[label]).status_code for label in expected} == expected


# Alerts


def test_channel_keeps_hourly_cap(upgraded):
    assert "7731" in get_admin_page(upgraded, "Channels")


def test_pending_delivery_is_sent_once(upgraded):
    sent = wait_until(lambda: [item for item in upgraded.webhook.messages if "Undelivered Alert" in item["title"]])
    assert len(sent) == 1


@pytest.mark.parametrize(("alert_type", "was_silenced"), [("Queued Alert", False), ("Silenced Alert", True)])
def test_queued_alert_is_archived_once_and_silence_applies(upgraded, alert_type, was_silenced):
    alerts = wait_until(lambda: upgraded.shop.list_items("/notify/alerts", type=alert_type))
    assert [alert["was_silenced"] for alert in alerts] == [was_silenced]


# Messages


@pytest.mark.parametrize("name", ["outbox", "queued", "retrying", "receipt_queued"])
def test_order_in_transit_reaches_warehouse_once(upgraded, name):
    cart = upgraded.carts[name]
    assert [shipment["is_ours"] for shipment in wait_for_shipments(upgraded, cart.order_id)] == [True]
    assert upgraded.shop.get("/warehouse/summary").json()["quantities"][str(cart.product_id)] == 2


@pytest.mark.parametrize("name", ["outbox", "queued"])
def test_product_event_in_transit_reaches_warehouse_catalogue(upgraded, name):
    def get_picked_names():
        return [item["name"] for item in upgraded.shop.list_items("/warehouse/pick-list")]

    wait_until(lambda: f"Product for {name} cart" in get_picked_names())


@pytest.mark.parametrize("name", ["outbox", "queued"])
def test_sale_in_transit_reaches_sentinel_once(upgraded, name):
    """Each sale took 60% of its product's stock."""
    address = upgraded.manifest["sales"][name]["address"]
    rules = wait_until(
        lambda: [
            item["rule"] for item in upgraded.shop.list_items("/sentinel/detections") if item["address"] == address
        ]
    )
    assert rules == ["stock_share"]


def test_queued_duplicate_of_handled_message_is_dropped(upgraded):
    wait_for_shipments(upgraded, upgraded.carts["queued"].order_id)
    assert len(wait_for_shipments(upgraded, upgraded.manifest["peer_order_id"])) == 1


def test_upgrade_neither_adds_nor_loses_dead_letters(upgraded):
    status = upgraded.initial_bus_status
    dead_counts = {name: queue["dead"] for name, queue in status["queues"].items() if queue["dead"]}
    assert dead_counts == {"order_queue": 1, "argos.alert.queue": 1}
    assert status["unroutable"] == 1


@pytest.mark.parametrize(
    ("queue", "expected_texts"),
    [
        ("argos.alert.queue", ["argos.alert.high", "Not a valid AlertRaised", "malformed body"]),
        ("unroutable", ["shop.event.unbound", '"unroutable"']),
    ],
)
def test_dead_letter_keeps_id_route_reason_time_and_body(upgraded, queue, expected_texts):
    output = upgraded.argos.run_command("dead_letters", "show", upgraded.manifest["dead_letter_ids"][queue])
    assert [text for text in expected_texts if text not in output] == []
    assert re.search(r"20\d\d-\d\d-\d\d", output), "the failure time is missing"


def test_dead_letter_is_listed_and_replays_once(upgraded):
    order_id, letter_id = upgraded.carts["dead_lettered"].order_id, upgraded.manifest["dead_letter_ids"]["order_queue"]
    assert letter_id in upgraded.argos.run_command("dead_letters", "list", "--queue", "order_queue")
    upgraded.argos.run_command("dead_letters", "replay", letter_id)
    assert len(wait_for_shipments(upgraded, order_id)) == 1
