from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from django.contrib.auth.models import Permission
from django.urls import reverse
from django.utils import timezone

from argos_site.runtime.counters import flush_counters
from orders.models import Draw, DrawEntry, Drop, DropPurchase, Product
from orders.payments.sandbox import DECLINED_CARD
from tests.support.draws import build_buyer
from tests.support.shop import generate_card

DROPS_URL = "/admin/orders/drop/"


def build_form(product_ids, **fields):
    form = {"name": "Launch", "product_ids": product_ids, "mode": "first_come", "limit_per_buyer": 1}
    return form | {"opens_at_0": "2099-01-01", "opens_at_1": "10:00:00"} | fields


def buy_unit(shop, product_id, number, card=None):
    return shop.checkout(shop.create_cart({product_id: 1}), card, **build_buyer(number))


@pytest.fixture
def product_id(shop):
    return shop.add_product(stock=10, name="Sneaker")


@pytest.fixture
def drop(shop, product_id):
    body = {"name": "<b>Launch</b>", "product_ids": [product_id], "mode": "first_come", "limit_per_buyer": 1}
    response = shop.post("/orders/drops", json=body | {"opens_at": timezone.now().isoformat()})
    return Drop.objects.get(pk=response.raise_for_status().json()["id"])


def test_admin_creates_a_drop_in_utc(admin_client, product_id):
    assert admin_client.post(f"{DROPS_URL}add/", build_form([product_id])).status_code == 302
    drop = Drop.objects.get()
    assert drop.opens_at == datetime(2099, 1, 1, 10, tzinfo=UTC)
    assert drop.created_by == "admin"
    assert drop.products.get().pk == product_id


def test_use_case_errors_appear_in_the_form(admin_client, drop, product_id):
    response = admin_client.post(f"{DROPS_URL}add/", build_form([product_id], mode="draw"))
    assert response.context["adminform"].form.errors == {"closes_at": ["A draw requires it."]}
    assert f"is in drop {drop.pk}" in admin_client.post(f"{DROPS_URL}add/", build_form([product_id])).text
    assert Drop.objects.count() == 1


def test_editing_an_open_drop_keeps_the_microseconds_of_opens_at(admin_client, drop, product_id):
    times = {"opens_at_0": f"{drop.opens_at:%Y-%m-%d}", "opens_at_1": f"{drop.opens_at:%H:%M:%S}"}
    admin_client.post(f"{DROPS_URL}{drop.pk}/change/", build_form([product_id], limit_per_buyer=2, **times))
    assert Drop.objects.values_list("limit_per_buyer", "opens_at").get() == (2, drop.opens_at)


def test_form_renders_only_the_selected_products(admin_client, shop, drop):
    shop.add_product(name="Unselected mug")
    page = admin_client.get(f"{DROPS_URL}{drop.pk}/change/").text
    assert "Sneaker" in page
    assert "Unselected mug" not in page
    query = {"app_label": "orders", "model_name": "stockmovement", "field_name": "product", "term": "mug"}
    assert len(admin_client.get("/admin/autocomplete/", query).json()["results"]) == 1


def test_report_counts_only_paid_units_and_names_refusals(admin_client, shop, authorizer, drop, product_id):
    order_ids = [buy_unit(shop, product_id, number).json()["order_id"] for number in (1, 2, 3)]
    buy_unit(shop, product_id, 1)
    buy_unit(shop, product_id, 4, generate_card(DECLINED_CARD))
    flush_counters()
    start = datetime(2020, 1, 1, tzinfo=UTC)
    DropPurchase.objects.update(created_at=start)
    DropPurchase.objects.filter(order_id=order_ids[2]).update(created_at=start + timedelta(minutes=10, seconds=5))

    report = shop.get(f"/orders/drops/{drop.pk}/report", params={"limit": 1, "offset": 1}).json()
    assert (report["units_sold"], report["units_held"], report["units_left"]) == (3, 0, 7)
    assert report["sales"] == [
        {"starts_at": "2020-01-01T00:00:00Z", "units": 2},
        {"starts_at": "2020-01-01T00:10:00Z", "units": 1},
    ]
    assert report["purchases"]["count"] == 3
    assert [item["email"] for item in report["purchases"]["items"]] == ["buyer2@example.com"]
    assert report["refusals"] == {"over_buyer_limit": 1}
    panels = "".join(admin_client.get(f"{DROPS_URL}{drop.pk}/panels/").json()["panels"])
    assert "buyer3@example.com" in panels
    assert "The buyer had reached the limit" in panels


def test_report_of_a_draw_has_its_entries_and_seed(admin_client, shop, drop):
    Drop.objects.update(mode="draw")
    assert shop.get(f"/orders/drops/{drop.pk}/report").json()["draw"] == {"seed": None, "entries": {}}
    Draw.objects.create(drop=drop, seed="5eed")
    for cart_id, status in enumerate(["won", "not_drawn", "not_drawn"]):
        DrawEntry.objects.create(drop=drop, cart_id=cart_id, status=status, quantities=[], total=1)
    expected = {"seed": "5eed", "entries": {"not_drawn": 2, "won": 1}}
    assert shop.get(f"/orders/drops/{drop.pk}/report").json()["draw"] == expected
    assert "Seed: 5eed" in admin_client.get(f"{DROPS_URL}{drop.pk}/panels/").text


def test_report_requires_a_key_and_an_existing_drop(shop, drop):
    assert shop.send_anonymous("GET", f"/orders/drops/{drop.pk}/report").status_code == 401
    assert shop.get(f"/orders/drops/{drop.pk + 1}/report").status_code == 404


def test_live_page_requires_view_drop_and_buyers_require_view_order(client, django_user_model, drop):
    user = django_user_model.objects.create_user("viewer", is_staff=True)
    client.force_login(user)
    assert {client.get(f"{DROPS_URL}{drop.pk}/{page}/").status_code for page in ("live", "panels")} == {403}
    user.user_permissions.add(Permission.objects.get(codename="view_drop"))
    assert "<b>Launch" not in client.get(f"{DROPS_URL}{drop.pk}/live/").text
    assert "Who got the stock" not in client.get(f"{DROPS_URL}{drop.pk}/panels/").text
    assert "Sneaker" in client.get(f"{DROPS_URL}{drop.pk}/change/").text
    assert "&lt;b&gt;Launch" in "".join(client.get(reverse("panels")).json()["panels"])


def test_admin_creates_and_publishes_a_draft(admin_client, shop):
    form = {"name": "Sneaker", "price": Decimal(10), "stock": 5}
    admin_client.post("/admin/orders/product/add/", form | {"is_draft": "on"})
    product_id = Product.objects.get().pk
    assert shop.send_anonymous("GET", f"/orders/products/{product_id}").status_code == 404
    admin_client.post(f"/admin/orders/product/{product_id}/change/", form)
    assert shop.send_anonymous("GET", f"/orders/products/{product_id}").status_code == 200
