from datetime import UTC, datetime
from functools import partial

import pytest
from playwright.sync_api import expect

from orders.demo.storefront_server import serve_storefront
from orders.payments.sandbox import APPROVED_CARD, DECLINED_CARD, SandboxAuthorizer
from tests.support.browser import launch_browser
from tests.support.shop import SHIPPING_ADDRESS

pytestmark = pytest.mark.system
PRODUCT_NAME = "<b>Enamel</b> mug"


def replace_response_with_202(route):
    """The sandbox authoriser answers synchronously, so the real checkout's 200 is replaced."""
    route.fulfill(response=route.fetch(), status=202, json={"status": "processing"})


def replace_order_status(status, route):
    response = route.fetch()
    route.fulfill(response=response, json=response.json() | {"order": {"status": status}})


def test_buyer_checks_out_from_another_origin_and_sees_a_ban(embedded):
    with (
        SandboxAuthorizer() as authorizer,
        serve_storefront(api_url=f"http://{embedded.bind}") as origin,
        launch_browser() as browser,
    ):
        shop = embedded.start_server(
            ARGOS_CORS_ORIGINS=origin, ARGOS_TRUSTED_PROXIES="none", ARGOS_AUTHORIZER_URL=authorizer.url
        )
        product_id = shop.add_product(name=PRODUCT_NAME, price=10, stock=5)
        page, script_errors = browser.new_page(locale="en-US"), []
        page.on("pageerror", lambda error: script_errors.append(error.stack))
        expect.set_options(timeout=20_000)
        message = page.get_by_role("status")
        add_button, pay_button = page.get_by_role("button", name="Add"), page.get_by_role("button", name="Pay")

        page.goto(origin)
        add_button.click()
        expect(page.locator("#lines")).to_contain_text(f"1 \N{MULTIPLICATION SIGN} {PRODUCT_NAME}")
        for name, value in {"email": "buyer@example.com", "card": DECLINED_CARD, **SHIPPING_ADDRESS}.items():
            page.fill(f"input[name={name}]", value)

        update = {"productName": PRODUCT_NAME, "productPrice": 12}
        shop.put(f"/orders/products/{product_id}", json=update).raise_for_status()
        pay_button.click()
        expect(message).to_contain_text("The total is now $12.00")
        pay_button.click()
        expect(message).to_contain_text("declined")
        page.fill("[name=card]", APPROVED_CARD)
        pay_button.click()
        expect(message).to_have_text("Thank you. Order 1 is placed.")
        assert shop.get_stock(product_id) == 4
        assert "buyer@example.com" in shop.get("/orders/orders").text

        add_button.click()
        page.route("**/checkout", replace_response_with_202)
        pay_button.click()
        expect(message).to_contain_text("being processed")
        expect(message).to_have_text("Thank you. Order 2 is placed.")
        page.unroute_all()  # Playwright answers preflights itself while a route is installed

        drop = {"name": "Launch", "mode": "first_come", "limit_per_buyer": 1}
        for name, opens_at in [("Unreleased", "2099-01-01T00:00:00Z"), ("Limited", datetime.now(UTC).isoformat())]:
            body = drop | {"product_ids": [shop.add_product(name=name)], "opens_at": opens_at}
            shop.post("/orders/drops", json=body).raise_for_status()
        page.reload()
        page.locator("#products li", has_text="Unreleased").get_by_role("button").click()
        expect(message).to_contain_text("not on sale now")
        for name, value in {"email": "buyer@example.com", **SHIPPING_ADDRESS}.items():
            page.fill(f"input[name={name}]", value)
        for expected_text in ["Order 3 is placed", "limit per buyer"]:
            page.locator("#products li", has_text="Limited").get_by_role("button").click()
            pay_button.click()
            expect(message).to_contain_text(expected_text)

        # A draw requires Stripe.js, so the cart's status is replaced.
        for status, expected_text in [("entered", "You are in the draw"), ("not_drawn", "was not drawn")]:
            page.route("**/shopping-carts/*", partial(replace_order_status, status))
            page.reload()
            expect(message).to_contain_text(expected_text)
            page.unroute_all()

        shop.post("/sentinel/bans", json={"target": "127.0.0.1"}).raise_for_status()
        add_button.first.click()
        expect(message).to_contain_text("Your address is banned")
        expect(message).to_contain_text("Try again in")
        assert script_errors == []
