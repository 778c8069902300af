import json
import re

import pytest
from django.test import RequestFactory
from ninja import Form, Query, Schema
from pydantic import BaseModel, ConfigDict

from argos_site.api.errors import install_handlers
from argos_site.api.root import ArgosAPI
from argos_site.api.strict_input import install_input_check
from tests.support.shop import SHIPPING_ADDRESS

PRODUCT = {"productName": "Mug", "productPrice": 9.99, "productStock": 5}


def test_unknown_field_is_refused_with_the_nearest_name_and_without_its_value(shop):
    response = shop.post("/orders/products", json={**PRODUCT, "max_per_order": 31337})
    assert response.status_code == 400
    assert response.json()["message"] == "Unknown field 'max_per_order': the nearest known one is 'maxPerOrder'."
    assert shop.list_items("/orders/products") == []


def test_misspelled_required_field_is_reported_as_unknown(shop):
    response = shop.post("/orders/products/1/sell", json={"quantty": 1})
    assert response.json()["message"] == "Unknown field 'quantty': the nearest known one is 'quantity'."


def test_unknown_nested_field_is_refused(shop):
    response = shop.checkout("/shopping-carts/1", shipping_address={**SHIPPING_ADDRESS, "postcode": "50667"})
    expected = "Unknown field 'shipping_address.postcode': the nearest known one is 'shipping_address.postal_code'."
    assert response.json()["message"] == expected


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("/orders/products?limt=1", "Unknown query parameter 'limt': the nearest known one is 'limit'."),
        ("/notify/alerts?sinse=2026-01-01", "Unknown query parameter 'sinse': the nearest known one is 'since'."),
        ("/orders/products/1?4000-0000-0000-4242", "Unknown query parameter '...': this call takes none."),
        ("/orders/products?limit=1&limit=2", "The query parameter 'limit' takes one value, but is repeated."),
    ],
)
def test_invalid_query_parameter_is_refused(shop, url, expected):
    assert shop.get(url).json()["message"] == expected


def test_every_documented_call_refuses_unknown_names(shop, settings):
    calls = [
        (method, re.sub(r"\{\w+\}", "1", path))
        for path, methods in shop.get("/openapi.json").json()["paths"].items()
        for method in methods
        if path not in settings.ARGOS_UNCHECKED_INPUT_PATHS
    ]
    assert ("get", "/orders/orders") in calls
    for method, path in calls:
        assert "Unknown query parameter 'colour'" in shop.request(method, f"{path}?colour=red").text, path
        assert "Unknown field 'colour'" in shop.request(method, path, json={"colour": "red"}).text, path


def test_call_without_a_body_schema_refuses_fields(shop):
    response = shop.post("/notify/incidents/1/resolve", json={"comment": "fixed"})
    assert response.json()["message"] == "Unknown field 'comment': this call takes none."


def test_message_length_is_bounded(shop):
    response = shop.post("/shopping-cart", json={f"{'x' * 500}{index}": 1 for index in range(1000)})
    assert response.status_code == 400
    assert len(response.json()["message"]) < 1000


def test_authentication_precedes_the_check(shop):
    assert shop.send_anonymous("POST", "/orders/products", json={"colour": "red"}).status_code == 401


def test_response_can_be_edited_and_sent_back(shop):
    path = f"/orders/products/{shop.add_product(maxPerOrder=2)}"
    edited = shop.get(path).json() | {"productName": "Cup"}
    response = shop.put(path, json=edited)
    assert response.json() == edited
    assert "X-Ignored-Fields" not in response.headers


def test_id_that_differs_from_the_path_is_refused(shop):
    product_id = shop.add_product(stock=10)
    response = shop.put(f"/orders/products/{product_id}", json={**PRODUCT, "productID": product_id + 1})
    assert "'productID' is read-only" in response.json()["message"]
    assert shop.get_stock(product_id) == 10


@pytest.mark.parametrize(("product_id", "expected_header"), [(None, None), (987_654, "productID")])
def test_create_accepts_an_id_and_reports_that_it_was_not_used(shop, product_id, expected_header):
    response = shop.post("/orders/products", json={**PRODUCT, "productID": product_id})
    assert response.status_code == 200
    assert response.headers.get("X-Ignored-Fields") == expected_header


def test_response_field_is_not_accepted_as_an_option(shop):
    response = shop.post("/sentinel/bans", json={"target": "203.0.113.9", "expires_at": "2030-01-01T00:00:00Z"})
    assert response.status_code == 400


class Line(Schema):
    sku: str


class Metadata(BaseModel):
    model_config = ConfigDict(extra="allow")


class NoteIn(Schema):
    lines: list[Line] = []
    lines_by_name: dict[str, Line] = {}
    attachment: Line | Metadata | None = None


class NoteOut(NoteIn):
    author: str = "ops"


@pytest.fixture(scope="module")
def extension_views():
    api = ArgosAPI(urls_namespace="extension")
    install_handlers(api)
    api.add_decorator(install_input_check, mode="view")

    @api.put("/note", response=NoteOut)
    def update_note(request, body: NoteIn, tags: Query[list[str] | None] = None):
        return body

    @api.put("/metadata")
    def update_metadata(request, body: Metadata):
        return {}

    @api.put("/raw", openapi_extra={"requestBody": {"content": {"application/json": {}}}})
    def read_raw_body(request):
        return {}

    @api.post("/form")
    def submit_form(request, line: Form[Line]):
        return {}

    return {str(pattern.pattern): pattern.callback for pattern in api.urls[0]}


@pytest.mark.parametrize(
    ("view_name", "url", "body", "expected_status"),
    [
        ("note", "/?tags=a&tags=b", {"lines": [{"sku": "a"}], "lines_by_name": {"any": {"sku": "a"}}}, 200),
        ("note", "/", {"lines": [{"sku": "a"}, {"sku": "b", "size": 1}]}, 400),
        ("note", "/", {"lines_by_name": {"any": {"sku": "a", "size": 1}}}, 400),
        ("note", "/", {"attachment": {"size": 1}}, 200),
        ("metadata", "/", {"size": {"width": 1}}, 200),
        ("raw", "/", {"size": 1}, 200),
        ("note", "/orders/stripe/webhook", {"size": 1}, 200),
        ("raw", "/?size=1", {}, 400),
    ],
)
def test_extension_schemas_are_checked(extension_views, view_name, url, body, expected_status):
    response = extension_views[view_name](RequestFactory().put(url, json.dumps(body)))
    assert response.status_code == expected_status, response.text


def test_changed_read_only_field_is_reported(extension_views):
    response = extension_views["note"](RequestFactory().put("/", json.dumps({"author": "other"})))
    assert response["X-Ignored-Fields"] == "author"


def test_unknown_form_field_is_refused(extension_views):
    response = extension_views["form"](RequestFactory().post("/", {"sku": "a", "size": "1"}))
    assert json.loads(response.content)["message"] == "Unknown field 'size': the nearest known one is 'sku'."
