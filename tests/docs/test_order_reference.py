"""Compares the tables in the reference pages about orders with the code."""

import re
from dataclasses import fields

import pytest
from django.apps import apps

from argos_site.api.public_order import PublicOrder
from argos_site.api.root import api
from argos_site.caches.api_keys import create_api_key
from argos_site.core.errors import ArgosError
from notify.mail.buyers import MAILS
from notify.webhooks.sending import WEBHOOK_STEPS
from orders.api.carts import CheckoutIn
from orders.api.drops import NewDrop
from orders.api.products import ProductOut
from orders.catalogue.importing.parser import parse_catalogue
from orders.drops.report import DropReport
from orders.lifecycle.transitions import TRANSITIONS
from orders.models import Drop, Order, Payment, Refund
from tests.docs.pages import read_page
from tests.docs.tables import find_code_spans, get_first_column_names, get_table_rows
from tests.support.shop import BUYER_EMAIL, TRACKING, generate_address

API_PAGE = read_page("reference/api.md")
PATH_PARAMETER = re.compile(r"\{[^}]+\}")


def iter_subclasses(base_class):
    for subclass in base_class.__subclasses__():
        yield subclass
        yield from iter_subclasses(subclass)


@pytest.mark.parametrize(
    ("page_name", "column_title", "expected_names"),
    [
        ("order-states.md", "Order status", Order.Status.values),
        ("order-states.md", "Payment status", Payment.Status.values),
        ("order-states.md", "Refund status", Refund.Status.values),
        ("api.md", "Product field", [field.alias or name for name, field in ProductOut.model_fields.items()]),
        ("api.md", "Checkout field", CheckoutIn.model_fields),
        ("api.md", "Order field", PublicOrder.model_fields),
        ("drops.md", "Drop field", NewDrop.model_fields),
        ("drops.md", "Drop state", Drop.State.values),
        ("drops.md", "Report field", [field.name for field in fields(DropReport)]),
    ],
)
def test_table_lists_every_name(page_name, column_title, expected_names):
    assert get_first_column_names(read_page(f"reference/{page_name}"), column_title) == sorted(expected_names)


def test_transition_table_matches_state_machine():
    documented_transitions = {
        target.strip("`"): (set(find_code_spans(sources)), step.strip("`") or None, returns_stock)
        for target, sources, step, returns_stock, _ in get_table_rows(read_page("reference/order-states.md"), "To")
    }
    assert documented_transitions == {
        status: (set(transition.sources), transition.step, "Yes" if transition.stock_return else "No")
        for status, transition in TRANSITIONS.items()
    }


def test_endpoint_table_lists_every_operation():
    documented_endpoints = [PATH_PARAMETER.sub("{}", name) for name in get_first_column_names(API_PAGE, "Endpoint")]
    assert sorted(documented_endpoints) == sorted(
        f"{method.upper()} {PATH_PARAMETER.sub('{}', path)}"
        for path, operations in api.get_openapi_schema()["paths"].items()
        for method in operations
    )


@pytest.mark.parametrize("scope", [None, "sell", "read", "warehouse"])
def test_endpoint_table_matches_required_scopes(shop, scope):
    headers = {"Authorization": f"Bearer {create_api_key(name=scope, scope=scope)[1]}"} if scope else {}
    refused_endpoints, expected_endpoints = [], []
    for endpoint, scopes, _ in get_table_rows(API_PAGE, "Endpoint"):
        method, path = PATH_PARAMETER.sub("1", endpoint.strip("`")).split()
        request = shop.build_request(method, path, headers={"X-Forwarded-For": generate_address()})
        del request.headers["Authorization"]
        request.headers.update(headers)
        response = shop.send(request)
        if response.is_client_error and response.json()["code"] in ("unauthorized", "wrong_scope"):
            refused_endpoints.append(endpoint)
        if scopes != "none" and scope not in find_code_spans(scopes):
            expected_endpoints.append(endpoint)
    assert refused_endpoints == expected_endpoints


def test_error_table_lists_every_code_with_its_status():
    documented_errors = {(code.strip("`"), int(status)) for code, status, _ in get_table_rows(API_PAGE, "Code")}
    assert documented_errors == {
        (error_class.code, error_class.status)
        for error_class in iter_subclasses(ArgosError)
        if hasattr(error_class, "code") and not error_class.__module__.startswith("tests.")
    }


def test_notification_table_lists_every_template_and_webhook_type():
    rows = get_table_rows(read_page("how-to/notify-buyers.md"), "When")
    assert [row[1:] for row in rows] == [
        [f"`{mail.template_name}`", f"`order.{step}`" if step in WEBHOOK_STEPS else "None"]
        for step, mail in MAILS.items()
    ]


def test_alternative_catalogue_headers_are_equivalent_to_their_column():
    values = {"name": "Mug", "price": "9.50", "sku": "M-1", "stock": "4", "max_per_order": "2"}
    values |= {"tracks_stock": "true", "is_draft": "true"}

    def parse_rows(headers):
        return parse_catalogue(f"{','.join(headers)}\n{','.join(values.values())}\n".encode()).product_rows

    [expected_row] = parse_rows(values)
    for column, _, alternatives in get_table_rows(read_page("reference/catalogue-files.md"), "Column"):
        for header in filter(None, alternatives.split(", ")):
            headers = list(values)
            headers[headers.index(column.strip("`"))] = header
            assert parse_rows(headers) == [expected_row], header


def get_personal_data_fields(column_title):
    """Return the (model label, field name) pairs of the table whose second column is `column_title`."""
    rows = get_table_rows(read_page("reference/personal-data.md"), f"Model | {column_title}")
    return {(label.strip("`"), name) for label, names, *_ in rows for name in find_code_spans(names)}


def test_personal_data_tables_cover_every_contact_and_card_field():
    pattern = re.compile("email|shipping_address|client_address|tracking|_hash|fingerprint|last_four|stripe_customer")
    model_fields = {
        (model._meta.label, field.name)
        for app_label in ("orders", "warehouse")
        for model in apps.get_app_config(app_label).get_models()
        for field in model._meta.fields
    }
    documented_fields = get_personal_data_fields("Erased fields") | get_personal_data_fields("Kept fields")
    assert {(label, name) for label, name in model_fields if pattern.search(name)} <= documented_fields <= model_fields


def test_erasure_empties_only_the_fields_listed_as_erased(shop, authorizer):
    def get_populated_fields(column_title):
        return {
            (label, name)
            for label, name in get_personal_data_fields(column_title)
            if any(apps.get_model(label).objects.values_list(name, flat=True))
        }

    product_id = shop.add_product()
    drop = {"name": "Shoe", "mode": "first_come", "opens_at": "2020-01-01T00:00:00Z", "limit_per_buyer": 1}
    shop.post("/orders/drops", json=drop | {"product_ids": [product_id]}).raise_for_status()
    shop.close_shipment(shop.place_order(product_id), **TRACKING).raise_for_status()
    expected_labels = {"orders.Order", "orders.DropPurchase", "warehouse.OrderDetails", "warehouse.Shipment"}
    assert {label for label, _ in get_populated_fields("Erased fields")} == expected_labels
    kept_fields = get_populated_fields("Kept fields")

    shop.post("/orders/buyers/erase", json={"email": BUYER_EMAIL}).raise_for_status()
    assert get_populated_fields("Erased fields") == set()
    assert get_populated_fields("Kept fields") == kept_fields
