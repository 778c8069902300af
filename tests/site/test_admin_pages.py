"""Search, exports, balances, links, logins and error pages in the admin."""

import random
import re
from itertools import accumulate

import pytest
from django.contrib.auth.models import Group
from django.test import Client
from django.utils import timezone

from argos_site.models import AuditEntry
from orders.models import Order, Payment, Product, StockMovement
from orders.stock.balances import get_balances
from tests.support.admin_pages import search_records
from tests.support.shop import SHIPPING_ADDRESS
from warehouse.models import ProductTotal

ORDERS_URL, SHIPMENTS_URL = "/admin/orders/order/", "/admin/warehouse/shipment/"
HISTORY_URL = "/admin/argos_site/auditentry/"


@pytest.fixture
def order_id(shop, authorizer):
    """Place two orders, and return the id of the one that has known identifiers."""
    product_id = shop.add_product()
    shop.place_order(product_id, shipping_address=SHIPPING_ADDRESS | {"name": "Other Recipient"})
    order_id = shop.place_order(product_id, email="known@example.com")
    Payment.objects.update(card_last_four="1111")
    Payment.objects.filter(order_id=order_id).update(
        card_last_four="4242", reference="pi_3Abc", card_fingerprint="0123456789abcdef" * 2
    )
    Order.objects.filter(pk=order_id).update(client_address="2001:db8::7")
    return order_id


def download_export(client, url, **query):
    [export_url] = set(re.findall(r'href="([^"]*/export/[^"]*)"', client.get(url, query).text))
    return b"".join(client.get(export_url).streaming_content).decode()


def test_order_search_finds_pasted_identifiers(order_id, admin_client):
    for search_term in [
        *(f"{order_id}", f"Order {order_id}", f"#{order_id}", f"Re: my order #{order_id}."),
        *("4242", "**** 4242", "Visa ending in 4242", "Payment pi_3Abc, disputed", "Buyer <Known@example.com>"),
        *(f"card 0123456789abcdef, product {order_id - 1}", "2001:db8::7", "2001:db8::/64, product 1"),
    ]:
        assert [order.pk for order in search_records(admin_client, ORDERS_URL, search_term)] == [order_id], search_term
    assert search_records(admin_client, ORDERS_URL, "no identifier") == []


def test_order_search_finds_an_ipv4_range(order_id, admin_client):
    Order.objects.filter(pk=order_id).update(client_address="203.0.113.200")
    assert [order.pk for order in search_records(admin_client, ORDERS_URL, "203.0.113.128/25")] == [order_id]
    assert search_records(admin_client, ORDERS_URL, "203.0.113.0/25") == []


def test_related_lists_find_an_order_number(order_id, shop, admin_client):
    shop.close_shipment(order_id)
    for search_term in [f"Order {order_id}", f"#{order_id}"]:
        for url in ["/admin/orders/orderevent/", "/admin/orders/eusale/"]:
            assert {row.order_id for row in search_records(admin_client, url, search_term)} == {order_id}, url
        entries = search_records(admin_client, HISTORY_URL, search_term)
        assert f"Order {order_id}" in {entry.record_label for entry in entries}


def test_blocked_card_search_finds_pasted_identifiers(order_id, admin_client):
    url = "/admin/orders/blockedcard/"
    for blocked_order_id in Order.objects.values_list("pk", flat=True):
        admin_client.post(f"{url}add/", {"order_id": blocked_order_id})
    for search_term in ["**** 4242", "4242", "card 0123456789abcdef, product 1", "0123456789"]:
        assert [block.last_four for block in search_records(admin_client, url, search_term)] == ["4242"], search_term


def test_history_shows_timestamps_like_other_pages(event_bus, admin_client):
    admin_client.post("/admin/sentinel/ban/add/", {"target": "203.0.113.7", "seconds": "1h"})
    assert re.search(r"expires_at: [\d-]{10} [\d:]{8} UTC", admin_client.get(HISTORY_URL).text)


def test_shipment_search_finds_order_number_recipient_and_tracking(order_id, shop, admin_client):
    shop.close_shipment(order_id, tracking_number="1Z999")
    for search_term in [f"Order {order_id}", f"#{order_id}", SHIPPING_ADDRESS["name"], "parcel 1z999"]:
        shipments = search_records(admin_client, SHIPMENTS_URL, search_term)
        assert [shipment.order_id for shipment in shipments] == [order_id], search_term


def test_order_export_follows_the_search(order_id, admin_client):
    rows = download_export(admin_client, ORDERS_URL, q="**** 4242").splitlines()[1:]
    assert [row.split(",")[0] for row in rows] == [str(order_id)]


def test_product_export_follows_the_search(shop, admin_client):
    shop.add_product(name="Mug")
    shop.add_product(name="Kettle")
    [row] = download_export(admin_client, "/admin/orders/product/", q="kettle").splitlines()[1:]
    assert "Kettle" in row


def test_order_and_shipment_link_to_each_other(order_id, admin_client):
    order_url = f"{ORDERS_URL}{order_id}/change/"
    shipment_url = re.search(rf'href="({SHIPMENTS_URL}by-order/[^"]+)"', admin_client.get(order_url).text)[1]
    assert f'href="{order_url}"' in admin_client.get(shipment_url, follow=True).text


def test_times_name_their_zone(order_id, admin_client):
    for url in [ORDERS_URL, f"{ORDERS_URL}{order_id}/change/", SHIPMENTS_URL]:
        assert set(re.findall(r"\d-\d\d \d\d:\d\d:\d\d(.{4})", admin_client.get(url).text)) == {" UTC"}, url


def test_balances_of_any_subset_equal_the_running_sums(db):
    generator, expected = random.Random(1), {}
    products = [Product.objects.create(name="Mug", price=1, stock=0) for _ in range(3)]
    movements = StockMovement.objects.bulk_create(
        StockMovement(product=generator.choice(products), change=generator.randint(-3, 30), created_at=timezone.now())
        for _ in range(60)
    )
    for product in products:
        ids, changes = zip(*product.movements.order_by("pk").values_list("pk", "change"), strict=True)
        expected |= zip(ids, accumulate(changes), strict=True)
        Product.objects.filter(pk=product.pk).update(stock=sum(changes))
    for size in (1, 5, 20, 60):
        subset = generator.sample(movements, size)
        assert get_balances(subset) == {movement.pk: expected[movement.pk] for movement in subset}


def test_movement_list_shows_balances(shop, admin_client):
    shop.sell(shop.add_product(stock=10), 3)
    html = admin_client.get("/admin/orders/stockmovement/").text
    assert re.findall(r"field-balance[^>]*>\s*(\d+)", html) == ["7", "10"]


@pytest.mark.parametrize(("group_name", "can_log_in"), [("Support", True), ("Warehouse", True), ("Other", False)])
def test_member_of_a_role_can_log_in(event_bus, client, django_user_model, group_name, can_log_in):
    user = django_user_model.objects.create_user("member", password="a long secret")
    user.groups.add(Group.objects.get_or_create(name=group_name)[0])
    client.post("/admin/login/", {"username": "member", "password": "a long secret"})
    assert (client.get("/admin/").status_code == 200) == can_log_in


def test_error_pages_link_to_the_dashboard(event_bus, django_user_model):
    client = Client(enforce_csrf_checks=True)
    client.force_login(django_user_model.objects.create(username="staff", is_staff=True))
    for response, status in [
        (client.get(ORDERS_URL), 403),
        (client.post(ORDERS_URL), 403),
        (client.get("/admin/x/"), 404),
    ]:
        assert response.status_code == status
        assert '<a href="/admin/">' in response.text


def test_ban_is_a_page_in_the_admin_and_json_in_the_api(shop, django_assert_num_queries):
    for _ in range(52):
        shop.sell(0, address="203.0.113.7")
    with django_assert_num_queries(0):
        page = shop.send_anonymous("GET", ORDERS_URL, "203.0.113.7")
    assert page.status_code == 403
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert "Quote reference" in page.text
    assert '<a href="/admin/login/">' in page.text
    assert shop.send_anonymous("GET", "/orders/products", "203.0.113.7").json()["code"] == "banned"


def test_delete_all_confirms_without_listing_every_product(admin_client):
    url = "/admin/orders/product/"
    products = Product.objects.bulk_create(Product(name=f"Mug {index}", price=1) for index in range(60))
    selection = re.search(r'name="_selection" value="([^"]+)"', admin_client.get(url).text)[1]
    form = {"action": "delete_selected", "index": 0, "select_across": 1, "_selection": selection}
    page = admin_client.post(url, form | {"_selected_action": products[0].pk})
    assert "Delete 60 selected products" in page.text
    assert page.text.count("Mug ") == 20
    newer_product = Product.objects.create(name="Kettle", price=1)
    admin_client.post(url, dict(page.context["hidden_fields"]) | {"confirmed": 1})
    assert list(Product.objects.all()) == [newer_product]


@pytest.mark.parametrize(
    ("url", "expected_text"),
    [
        ("/admin/sentinel/allowedaddress/", "2 allowed addresses"),
        ("/admin/warehouse/producttotal/", "2 products to pick"),
        (HISTORY_URL, "2 history entries"),
    ],
)
def test_row_count_has_a_plural_noun(shop, admin_client, url, expected_text):
    for number in (1, 2):
        shop.post("/sentinel/allowlist", json={"target": f"192.0.2.{number}"}).raise_for_status()
        ProductTotal.objects.create(product_id=number, ordered=1, to_pick=1)
    AuditEntry.objects.exclude(record_type="sentinel.allowedaddress").delete()
    assert expected_text in " ".join(admin_client.get(url).text.split())
