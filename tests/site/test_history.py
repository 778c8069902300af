from datetime import timedelta
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.auth.management.commands import changepassword
from django.contrib.auth.models import Group
from django.db import connection, transaction
from django.utils import timezone

from argos_site.audit import bind_operator
from argos_site.backoffice.log_retention import delete_expired_entries, erase_logged_addresses
from argos_site.bus.messages import Message
from argos_site.bus.outbox import emit_messages
from argos_site.models import AuditEntry
from orders.checkout.settlement import expire_payments
from orders.lifecycle.refunds import mark_refunds_made
from orders.models import Order, Product
from orders.payments.sandbox import DECLINED_CARD, DROPPED_CARD
from sentinel.bans.service import add_ban
from tests.support.commands import run_command
from tests.support.shop import BOT_ADDRESS, BUYER_EMAIL, SHIPPING_ADDRESS, TRACKING

HISTORY_URL = "/admin/argos_site/auditentry/"


def get_actions(record_type):
    return list(AuditEntry.objects.filter(record_type=record_type).order_by("pk").values_list("action", flat=True))


def dump_history():
    return str(list(AuditEntry.objects.values()))


def test_api_edit_records_key_interface_and_changed_values(shop):
    product_id = shop.add_product(price=9.99)
    shop.put(f"/orders/products/{product_id}", json={"productName": "Mug", "productPrice": 12.5}).raise_for_status()
    entry = AuditEntry.objects.get(action="Changed")
    assert entry.performed_by.startswith("key tests")
    assert entry.interface == "api"
    assert entry.old_values == {"price": "9.99", "regular_price": "9.99"}
    assert float(entry.new_values["price"]) == 12.5


def test_entries_outlive_a_deleted_product(shop):
    shop.delete(f"/orders/products/{shop.add_product()}").raise_for_status()
    assert get_actions("orders.product") == ["Created", "Deleted"]


def test_purchases_and_automatic_bans_record_nothing(shop, authorizer):
    product_id = shop.add_product()
    shop.place_order(product_id)
    shop.sell(product_id).raise_for_status()
    for _ in range(52):
        shop.sell(0, address=BOT_ADDRESS)
    assert not shop.is_served(BOT_ADDRESS)
    assert AuditEntry.objects.get().action == "Created"


def test_entry_is_rolled_back_with_its_action(event_bus):
    with bind_operator("operator", AuditEntry.Interface.COMMAND), transaction.atomic():
        add_ban(target=BOT_ADDRESS, seconds=60, performed_by="operator")
        assert AuditEntry.objects.exists()
        transaction.set_rollback(True)
    assert not AuditEntry.objects.exists()


def test_order_actions_are_recorded_without_personal_data(shop, authorizer):
    order_id = shop.place_order(shop.add_product())
    shop.close_shipment(order_id, **TRACKING).raise_for_status()
    shop.post(f"/orders/orders/{order_id}/refund", json={"amount": 1}).raise_for_status()
    fingerprint = shop.post("/orders/blocked-cards", json={"order_id": order_id}).json()["fingerprint"]
    run_command("blocked_cards", "remove", fingerprint)
    run_command("erase_buyer", BUYER_EMAIL)
    assert get_actions("orders.order") == ["Refunded", "Erased personal data"]
    assert get_actions("warehouse.shipment") == ["Shipped"]
    assert get_actions("orders.blockedcard") == ["Blocked", "Unblocked"]
    for text in (BUYER_EMAIL, SHIPPING_ADDRESS["name"], TRACKING["tracking_number"]):
        assert text not in dump_history()


@pytest.mark.parametrize(
    ("command", "record_type", "expected_actions"),
    [("bans", "sentinel.ban", ["Banned", "Lifted"]), ("allowlist", "sentinel.allowedaddress", ["Allowed", "Removed"])],
)
def test_commands_record_the_operating_system_user(event_bus, monkeypatch, command, record_type, expected_actions):
    monkeypatch.setenv("SUDO_USER", "oncall")
    run_command(command, "add", BOT_ADDRESS)
    run_command(command, "remove", BOT_ADDRESS)
    assert get_actions(record_type) == expected_actions
    assert set(AuditEntry.objects.values_list("performed_by", "interface")) == {("oncall (command line)", "command")}


def test_incident_and_silence_actions_are_recorded(shop):
    for _ in range(52):
        shop.sell(0, address=BOT_ADDRESS)
    incident_id = shop.list_items("/notify/incidents")[0]["id"]
    for action in ("acknowledge", "resolve"):
        shop.post(f"/notify/incidents/{incident_id}/{action}").raise_for_status()
    silence = shop.post("/notify/silences", json={"type": "Noise", "seconds": 60}).raise_for_status().json()
    shop.delete(f"/notify/silences/{silence['id']}").raise_for_status()
    assert get_actions("notify.incident") == ["Acknowledged", "Resolved"]
    assert get_actions("notify.silence") == ["Silenced", "Ended"]


def test_discarded_dead_letters_are_counted_without_their_bodies(event_bus):
    emit_messages([Message("shop.exchange", "shop.typo", b"reset-token")])
    run_command("dead_letters", "discard", "--all")
    assert AuditEntry.objects.get().new_values == {"count": 1}
    assert "reset-token" not in dump_history()


def test_import_is_one_entry_with_old_and_new_values(shop, tmp_path):
    product = Product.objects.get(pk=shop.add_product(price=9.99))
    (path := tmp_path / "products.csv").write_text(f"sku,name,price\n{product.sku},Mug,5.25\nA,Cup,1\nB,Jug,2\n")
    run_command("import_products", str(path))
    entry = AuditEntry.objects.get(interface="command")
    assert "2 new, 1 changed" in entry.new_values["plan"]
    assert entry.old_values == {f"product {product.pk} price": "9.99"}


def test_api_key_and_password_are_not_recorded(event_bus, admin_user, monkeypatch):
    secret = run_command("create_api_key", "storefront", "--scope", "sell").strip()
    monkeypatch.setattr(changepassword.getpass, "getpass", lambda prompt: "a long passphrase 17")
    run_command("changepassword", admin_user.username)
    admin_user.refresh_from_db()
    assert get_actions("argos_site.apikey") == ["Created"]
    assert get_actions("auth.user") == ["Changed the password"]
    assert secret[:12] not in dump_history()
    assert admin_user.password not in dump_history()


def test_admin_records_user_changes_and_group_membership(admin_client, django_user_model):
    user, group = django_user_model.objects.create(username="packer"), Group.objects.create(name="Night shift")
    fields = {"username": "packer", "is_active": "on", "is_staff": "on", "groups": [group.pk]}
    fields |= {"date_joined_0": "2026-01-01", "date_joined_1": "00:00"}
    assert admin_client.post(f"/admin/auth/user/{user.pk}/change/", fields).status_code == 302
    entry = AuditEntry.objects.get(action="Changed")
    assert (entry.performed_by, entry.interface) == ("admin", "admin")
    assert AuditEntry.objects.get(action="Granted").new_values == {"groups": ["Night shift"]}
    assert "is_staff: False → True" in admin_client.get(f"/admin/auth/user/{user.pk}/history/").text


def test_history_page_searches_filters_escapes_and_is_read_only(shop, admin_client):
    shop.add_product(name="<i>Mug</i>")
    run_command("bans", "add", BOT_ADDRESS)
    for query in ({"q": "Mug"}, {"interface__exact": "api"}, {"record_type": "orders.product"}):
        page = admin_client.get(HISTORY_URL, query).text
        assert "&lt;i&gt;Mug" in page
        assert "<i>Mug" not in page
        assert BOT_ADDRESS not in page
    for view in ("change", "delete"):
        assert admin_client.post(f"{HISTORY_URL}{AuditEntry.objects.first().pk}/{view}/").status_code == 403


def test_support_sees_only_the_history_of_records_that_it_may_view(shop, client, django_user_model):
    product_id = shop.add_product()
    user = django_user_model.objects.create(username="support", is_staff=True)
    user.user_permissions.add(apps.get_model("auth.Permission").objects.get(codename="view_product"))
    client.force_login(user)
    assert "key tests" in client.get(f"/admin/orders/product/{product_id}/history/").text
    assert client.get(f"/admin/auth/user/{user.pk}/history/").status_code == 403
    assert client.get(HISTORY_URL).status_code == 403


def test_migration_copies_the_admin_log(admin_user):
    LogEntry.objects.log_actions(admin_user.pk, [admin_user], CHANGE, [{"changed": {"fields": ["Active"]}}])
    migration = import_module("argos_site.migrations.0006_copy_admin_log")
    migration.copy_admin_log(apps, SimpleNamespace(connection=connection))
    entry = AuditEntry.objects.get(record_type="auth.user", record_id=admin_user.pk, performed_by="admin")
    assert entry.performed_at == LogEntry.objects.get().action_time
    assert entry.new_values == {"changed fields": ["Active"]}


@pytest.mark.parametrize(("age_days", "entry_count", "has_address"), [(29, 1, True), (31, 1, False), (731, 0, False)])
def test_retention_erases_addresses_and_then_entries(event_bus, age_days, entry_count, has_address):
    run_command("bans", "add", BOT_ADDRESS)
    AuditEntry.objects.update(performed_at=timezone.now() - timedelta(days=age_days))
    erase_logged_addresses()
    delete_expired_entries()
    assert AuditEntry.objects.count() == entry_count
    assert (BOT_ADDRESS in dump_history()) == has_address


def test_timeline_shows_declined_expired_and_refund_steps(shop, authorizer, time_machine):
    cart = shop.create_cart({shop.add_product(): 1})
    shop.checkout(cart, DECLINED_CARD)
    shop.checkout(cart, DROPPED_CARD)
    time_machine.move_to(timezone.now() + timedelta(hours=1))
    expire_payments()
    order_id = Order.objects.get().pk
    shop.post(f"/orders/orders/{order_id}/settle", json={"was_charged": True}).raise_for_status()
    shop.post(f"/orders/orders/{order_id}/refund", json={"amount": 1}).raise_for_status()
    with bind_operator("operator", AuditEntry.Interface.ADMIN):
        mark_refunds_made(order_id=order_id, performed_by="operator")
    timeline = admin.site.get_model_admin(Order).timeline(Order.objects.get())
    for step in ("declined", "reservation expired", "refund due", "refunded"):
        assert step in timeline
    assert get_actions("orders.order") == ["Settled the payment", "Refunded", "Marked a refund as made"]
