import re
from unittest.mock import Mock

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import Group
from django.core.management import call_command
from django.urls import reverse

from argos_site.bus.base import BusUnavailableError
from argos_site.runtime import counters
from notify.alerts.silences import add_silence
from sentinel.bans.allowlist import add_to_allowlist


@pytest.fixture
def populated_shop(shop, authorizer, webhook, settings):
    settings.ARGOS_NOTIFY_URLS, settings.EMAIL_URL = [webhook.url], "consolemail://"
    product_id = shop.add_product(name="<i>Mug</i>", stock=5)
    response = shop.checkout(shop.create_cart({product_id: 1}), country="DE", email="buyer@example.com")
    order_id = response.json()["order_id"]
    for _ in range(52):
        shop.sell(0, address="203.0.113.7")
    add_to_allowlist(target="192.0.2.1", performed_by="test")
    shop.post("/orders/blocked-cards", json={"order_id": order_id}).raise_for_status()
    drop = {"name": "Launch", "mode": "first_come", "limit_per_buyer": 1, "opens_at": "2030-01-01T00:00Z"}
    shop.post("/orders/drops", json=drop | {"product_ids": [shop.add_product(stock=100)]}).raise_for_status()
    add_silence(type="Noise", seconds=60, performed_by="test")
    counters.flush_counters()


def get_panels(client):
    return {re.search(r"<h2><a [^>]+>(.+?)<", html)[1]: html for html in client.get("/admin/panels/").json()["panels"]}


def test_every_list_search_and_record_page_opens(populated_shop, admin_client):
    for model in filter(admin.site.is_registered, apps.get_models()):
        url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        for search in ["", "7", "x", "9" * 30]:
            assert admin_client.get(url, {"q": search}).status_code == 200, (url, search)
        if model._meta.managed:
            record = admin.utils.quote(model.objects.first().pk)
            assert admin_client.get(f"{url}{record}/change/").status_code == 200, url


def test_dashboard_panels_show_current_data(populated_shop, admin_client):
    panels = get_panels(admin_client)
    for title, text in {
        "Sales": "<strong>1</strong>",
        "Refusals": "<strong>2</strong>",
        "Open incidents": "DDoS Attack",
        "Bans in force": "203.0.113.7",
        "Top offenders": "203.0.113.7",
        "Products running low": "&lt;i&gt;Mug",
        "Orders waiting to ship": "Order ",
        "Queues": "order_queue",
    }.items():
        assert text in panels[title], title


def test_broker_outage_affects_only_the_queues_panel(admin_client, event_bus, monkeypatch):
    monkeypatch.setattr(event_bus, "get_queue_stats", Mock(side_effect=BusUnavailableError("no broker")))
    panels = get_panels(admin_client)
    assert "main broker is down" in panels["Queues"]
    assert "Nobody is banned" in panels["Bans in force"]


def test_dashboard_requires_staff_login(client, event_bus):
    assert client.get("/admin/panels/").status_code == 302


@pytest.mark.parametrize(
    ("group", "allowed_pages", "forbidden_pages", "can_lift"),
    [
        ("Support", ["sentinel/ban", "orders/order"], ["warehouse/shipment", "sentinel/rulesetting"], True),
        ("Warehouse", ["warehouse/shipment", "warehouse/producttotal"], ["orders/order", "sentinel/ban"], False),
    ],
)
def test_group_can_open_only_its_permitted_pages(
    populated_shop, client, django_user_model, group, allowed_pages, forbidden_pages, can_lift
):
    client.force_login(user := django_user_model.objects.create(username="staff", is_staff=True))
    user.groups.add(Group.objects.get(name=group))
    for page in allowed_pages:
        assert client.get(f"/admin/{page}/").status_code == 200, page
    for page in [*forbidden_pages, "argos_site/apikey", "bus/deadletter", "orders/product/import"]:
        assert client.get(f"/admin/{page}/").status_code == 403, page
    assert ("Lift" in "".join(get_panels(client).values())) == can_lift


def test_migrate_does_not_restore_removed_group_permissions(event_bus):
    (support := Group.objects.get(name="Support")).permissions.clear()
    call_command("migrate", verbosity=0)
    assert not support.permissions.exists()
