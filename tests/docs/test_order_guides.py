"""Runs the examples in the how-to guides about orders, in this process."""

import json
import shlex
from argparse import ArgumentParser

import pytest

from orders.models import Drop, Order, Product, Refund
from tests.docs.pages import find_code_blocks, read_page
from tests.support.commands import run_command


def send_curl_commands(shop, page_name, replacements):
    """Send each curl command of the page through `shop`. Yield its JSON response before sending the next."""
    parser = ArgumentParser()
    parser.add_argument("url")
    parser.add_argument("-X", dest="method")
    parser.add_argument("-H", dest="headers", action="append", default=[])
    parser.add_argument("--json")
    for _, block in find_code_blocks(read_page(page_name)):
        for command in block.replace("\\\n", " ").split("curl ")[1:]:
            for old, new in replacements.items():
                command = command.replace(old, new)
            options = parser.parse_args(shlex.split(command))
            headers = dict(header.split(": ") for header in options.headers)
            send = shop.request if headers.pop("Authorization", None) else shop.send_anonymous
            method = options.method or ("POST" if options.json else "GET")
            body = json.loads(options.json) if options.json else None
            yield send(method, options.url.removeprefix("$SHOP"), headers=headers, json=body).raise_for_status().json()


def test_drop_guide_publishes_a_product_in_a_scheduled_drop(shop):
    replacements = {}
    responses = send_curl_commands(shop, "how-to/run-a-drop.md", replacements)
    product_id = next(responses)["productID"]
    assert Product.objects.get().is_draft
    replacements |= {"[1]": f"[{product_id}]", "products/1": f"products/{product_id}"}
    replacements["drops/1"] = f"drops/{next(responses)['id']}"
    _, drop, report = responses
    assert (drop["state"], drop["product_ids"]) == (Drop.State.SCHEDULED, [product_id])
    assert report["units_left"] == 500


def test_refund_guide_creates_a_refund_and_marks_it_as_made(shop, authorizer):
    replacements = {"orders/1042": f"orders/{shop.place_order(shop.add_product())}"}
    responses = send_curl_commands(shop, "how-to/refund-an-order.md", replacements)
    [refund] = next(responses)["refunds"]
    assert (refund["status"], refund["amount"]) == (Refund.Status.DUE, 5)
    replacements["refunds/1"] = f"refunds/{refund['id']}"
    [order] = responses
    assert (order["status"], order["refund"]) == (Order.Status.PLACED, Refund.Status.MADE)


@pytest.mark.usefixtures("event_bus")
def test_import_guide_shows_the_actual_preview(tmp_path, monkeypatch):
    blocks = dict(find_code_blocks(read_page("how-to/import-a-catalogue.md")))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "products.csv").write_text(blocks["csv"])
    command, _, expected_output = blocks["console"].partition("\n")
    assert run_command(*command.removeprefix("$ argos ").split()) == expected_output
