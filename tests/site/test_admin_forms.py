"""An admin form or action does what its page showed, once."""

import re
from html import unescape

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session

from argos_site.backoffice import submissions
from argos_site.caches.api_keys import create_api_key
from argos_site.models import ApiKey, FormSubmission
from notify.alerts.incidents import acknowledge_incident
from notify.models import Incident
from orders.checkout.settlement import expire_reservations
from orders.models import Order, Payment, Product, Refund
from orders.payments import sandbox
from tests.support.admin_pages import run_action
from warehouse.models import Shipment

PRODUCTS_URL = "/admin/orders/product/"
KEYS_URL = "/admin/argos_site/apikey/"
SHIPMENTS_URL = "/admin/warehouse/shipment/"
MUG = {"name": "Mug", "price": "9.99"}


def get_hidden_fields(response):
    fields = {}
    for name, value in re.findall(r'<input type="hidden"[^>]* name="(\w+)" value="([^"]*)"', response.text):
        fields.setdefault(name, []).append(unescape(value))
    return fields


def confirm_page(client, page):
    return client.post(page.request["PATH_INFO"], get_hidden_fields(page) | {"confirmed": 1}, follow=True)


@pytest.fixture
def add_form(admin_client):
    return get_hidden_fields(admin_client.get(f"{PRODUCTS_URL}add/")) | MUG | {"stock": 1}


def test_duplicate_submission_receives_the_original_messages(admin_client, add_form):
    admin_client.post(f"{PRODUCTS_URL}add/", add_form)
    del admin_client.cookies["messages"]
    page = admin_client.post(f"{PRODUCTS_URL}add/", add_form, follow=True)
    assert Product.objects.count() == 1
    assert page.text.count("was added successfully") == 1


def test_newly_rendered_form_with_the_same_input_is_applied(admin_client):
    for _ in range(2):
        fields = get_hidden_fields(admin_client.get(f"{PRODUCTS_URL}add/"))
        admin_client.post(f"{PRODUCTS_URL}add/", fields | MUG | {"stock": 1})
    assert Product.objects.count() == 2


def test_duplicate_of_an_unfinished_submission_is_not_applied(admin_client, add_form, monkeypatch):
    monkeypatch.setattr(submissions, "TIMEOUT_SECONDS", 0)
    admin_client.post(f"{PRODUCTS_URL}add/", add_form)
    FormSubmission.objects.update(redirect_url="")
    assert "has not finished" in admin_client.post(f"{PRODUCTS_URL}add/", add_form, follow=True).text
    assert Product.objects.count() == 1


def test_sale_does_not_make_a_product_form_stale(admin_client, shop):
    url = f"{PRODUCTS_URL}{(product_id := shop.add_product(stock=5))}/change/"
    fields = get_hidden_fields(admin_client.get(url))
    shop.sell(product_id)
    admin_client.post(url, fields | MUG | {"add_stock": 10, "reason": "Delivery"})
    assert shop.get_stock(product_id) == 14


def test_stale_user_form_is_refused_and_can_be_saved_after_the_warning(admin_client):
    user = User.objects.create(username="clerk")
    url = f"/admin/auth/user/{user.pk}/change/"
    form = {"username": "clerk", "date_joined_0": "2030-01-01", "date_joined_1": "00:00", "is_active": "on"}
    fields = get_hidden_fields(admin_client.get(url))
    User.objects.filter(pk=user.pk).update(is_active=False)
    page = admin_client.post(url, fields | form)
    assert "Active is now False" in page.text
    assert not User.objects.get(pk=user.pk).is_active
    assert admin_client.post(url, get_hidden_fields(page) | form).status_code == 302


def test_last_superuser_confirms_removing_their_status(admin_client, admin_user):
    form = {"username": "admin", "date_joined_0": "2030-01-01", "date_joined_1": "00:00"}
    page = admin_client.post(f"/admin/auth/user/{admin_user.pk}/change/", form | {"is_active": "on", "is_staff": "on"})
    assert "No superuser will remain" in page.text
    assert User.objects.get().is_superuser
    confirm_page(admin_client, page)
    assert not User.objects.get().is_superuser


def test_use_case_error_keeps_the_input(admin_client):
    page = admin_client.post("/admin/notify/silence/add/", {"target": "nonsense", "seconds": 600, "reason": "Deploy"})
    assert "neither an address" in page.text
    assert 'value="Deploy"' in page.text


def test_refused_refund_keeps_the_amount(admin_client, shop, authorizer):
    url = f"/admin/orders/order/{shop.place_order(shop.add_product())}/refund/"
    page = admin_client.post(url, get_hidden_fields(admin_client.get(url)) | {"amount": "77.00"})
    assert "Nothing was refunded" in page.text
    assert 'value="77.00"' in page.text


@pytest.fixture
def select_all_form(admin_client):
    key_ids = [create_api_key(name=name, scope="sell")[0] for name in ("first", "second")]
    fields = get_hidden_fields(admin_client.get(KEYS_URL))
    form = {"action": "revoke", "index": 0, "select_across": 1, "_selected_action": key_ids[0]}
    return form | {"_selection": fields["_selection"]}


def test_select_all_excludes_rows_added_after_the_page_was_rendered(admin_client, select_all_form):
    create_api_key(name="before the confirmation", scope="sell")
    page = admin_client.post(KEYS_URL, select_all_form)
    create_api_key(name="during the confirmation", scope="sell")
    confirm_page(admin_client, page)
    assert set(ApiKey.objects.exclude(revoked_at=None).values_list("name", flat=True)) == {"first", "second"}


def test_select_all_is_refused_when_the_matching_rows_have_changed(admin_client, select_all_form):
    ApiKey.objects.filter(name="first").delete()
    assert "list has changed" in admin_client.post(KEYS_URL, select_all_form | {"confirmed": 1}, follow=True).text
    assert ApiKey.objects.get().revoked_at is None


def test_second_cancellation_reports_that_nothing_changed(admin_client, shop, authorizer):
    shop.place_order(shop.add_product())
    for _ in range(2):
        page = run_action(admin_client, SHIPMENTS_URL, "cancel", Shipment.objects.get().pk, confirmed=1)
    assert "was already cancelled by admin" in page.text
    assert "Done for" not in page.text


def test_settlement_that_cancels_the_order_reports_the_refund(admin_client, shop, authorizer):
    product_id = shop.add_product(stock=1)
    shop.checkout(shop.create_cart({product_id: 1}), sandbox.DROPPED_CARD)
    payment = Payment.objects.get()
    expire_reservations({payment.order_id: payment.key})
    shop.sell(product_id).raise_for_status()
    page = run_action(admin_client, "/admin/orders/order/", "settle_as_paid", payment.order_id)
    assert Order.objects.get().status == "unknown"
    page = confirm_page(admin_client, page)
    assert "A refund is due" in page.text
    assert "Done for" not in page.text
    assert Refund.objects.count() == 1


def test_second_acknowledgement_keeps_the_first_operator(admin_client, shop):
    for _ in range(52):
        shop.sell(0, address="203.0.113.7")
    incident = acknowledge_incident(incident_id=Incident.objects.get().pk, performed_by="first")
    page = run_action(admin_client, "/admin/notify/incident/", "acknowledge", incident.pk)
    assert "already acknowledged by first" in page.text
    assert Incident.objects.get().acknowledged_by == "first"


def test_deletion_page_names_the_waiting_orders(admin_client, shop, authorizer):
    url = f"{PRODUCTS_URL}{(product_id := shop.add_product())}/delete/"
    assert "still wait" not in admin_client.get(url).text
    shop.place_order(product_id)
    assert "still wait for what you are deleting: 1" in admin_client.get(url).text


def test_new_api_key_is_in_no_cookie_and_is_not_kept(admin_client):
    fields = get_hidden_fields(admin_client.get(f"{KEYS_URL}add/"))
    response = admin_client.post(f"{KEYS_URL}add/", fields | {"name": "storefront", "scope": "sell"})
    assert "messages" not in response.cookies
    secret = re.search(r"argos_[\w-]{43}", admin_client.get(response.url).text)[0]
    assert secret not in admin_client.get(response.url).text
    assert secret not in str([Session.objects.get().get_decoded(), *FormSubmission.objects.values()])
