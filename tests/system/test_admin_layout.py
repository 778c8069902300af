"""The admin's layout when it is printed, and at a phone's width."""

import re
from io import BytesIO

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from orders.payments.sandbox import SandboxAuthorizer
from tests.support.browser import launch_browser, submit_login_form
from tests.support.shop import SHIPPING_ADDRESS
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system
PRODUCT_COUNT = 60  # more than one page of the change list, and of A4
PHONE_WIDTH = 320


def print_pages(page):
    return [sheet.extract_text() for sheet in PdfReader(BytesIO(page.pdf(format="A4"))).pages]


def count_skus(texts):
    # In the admin's font, the hyphen is extracted as a private-use character.
    return len(re.findall(r"P.[0-9A-F]{12}", "\n".join(texts)))


def find_clipped_buttons(page):
    return page.locator("#main :is(button, .argos-button, .argos-tab):visible").evaluate_all(
        """(buttons, width) => buttons.filter(button => {
            const box = button.getBoundingClientRect();
            return box.left < 0 || box.right > width;
        }).map(button => button.outerHTML)""",
        PHONE_WIDTH,
    )


def test_lists_print_whole_and_pages_fit_a_phone(embedded):
    credentials, base_url = embedded.create_superuser(), f"http://{embedded.bind}/admin"
    with SandboxAuthorizer() as authorizer:
        shop = embedded.start_server(ARGOS_AUTHORIZER_URL=authorizer.url)
        product_ids = [shop.add_product(name=f"Enamel mug {index}") for index in range(PRODUCT_COUNT)]
        for start in range(0, PRODUCT_COUNT, 20):
            cart = shop.create_cart(dict.fromkeys(product_ids[start : start + 20], 1))
            buyer = {"email": "buyer@example.com", "shipping_address": SHIPPING_ADDRESS}
            order_id = shop.checkout(cart, **buyer).raise_for_status().json()["order_id"]
    drop = {"name": "Launch", "mode": "first_come", "limit_per_buyer": 1, "opens_at": "2099-01-01T00:00Z"}
    drop_id = shop.post("/orders/drops", json=drop | {"product_ids": [shop.add_product()]}).json()["id"]
    wait_until(lambda: shop.get_backlog() == 0 and len(shop.list_items("/warehouse/shipments")) == 3)
    with launch_browser() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(f"{base_url}/warehouse/producttotal/")
        submit_login_form(page, credentials)
        page.wait_for_url(f"{base_url}/warehouse/producttotal/")
        assert count_skus(print_pages(page)) == 50
        page.get_by_role("link", name="Print").click()
        page.wait_for_url("**/print/")
        assert count_skus(print_pages(page)) == PRODUCT_COUNT

        page.goto(f"{base_url}/warehouse/shipment/")
        page.check("#action-toggle")
        page.select_option("[name=action]", "print_packing_slips")
        with page.expect_navigation():
            page.locator("[name=index]").click()
        slips = print_pages(page)
        assert [count_skus([slip]) for slip in slips] == [20, 20, 20]
        assert SHIPPING_ADDRESS["line1"] in slips[0]

        page.set_viewport_size({"width": PHONE_WIDTH, "height": 640})
        for path in [f"orders/order/{order_id}/change", f"warehouse/shipment/by-order/{order_id}"]:
            page.goto(f"{base_url}/{path}/")
            title = page.locator("#header-inner h1").get_by_text(f"Order {order_id}")
            expect(title).to_be_in_viewport(ratio=1)
            assert title.evaluate("element => element.scrollWidth <= element.clientWidth"), path
            assert find_clipped_buttons(page) == [], path
        page.goto(f"{base_url}/orders/order/")
        page.locator("[name=_selected_action]").first.check()
        page.select_option("[name=action]", "export")
        assert find_clipped_buttons(page) == []
        page.goto(f"{base_url}/orders/drop/{drop_id}/live/")
        expect(page.get_by_role("heading", name="Sold over time")).to_be_visible()
