"""The admin's forms in Chromium. The tests share one server and one browser."""

import pytest
from playwright.sync_api import expect

from tests.support.argos_process import ArgosProcess
from tests.support.browser import launch_browser, submit_login_form

pytestmark = pytest.mark.system

# Submits twice concurrently. Chromium can merge two fast clicks into one request, which would test nothing.
DOUBLE_CLICK_SCRIPT = """button => {
    const body = new FormData(button.form, button);
    fetch(location.href, {method: "POST", body, redirect: "manual", keepalive: true});
    button.click();
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory, embedded_template):
    with ArgosProcess(tmp_path_factory.mktemp("forms"), template=embedded_template) as argos:
        argos.credentials = argos.create_superuser()
        argos.start_server()
        yield argos


@pytest.fixture(scope="module")
def page(server):
    with launch_browser() as browser:
        page = browser.new_page(base_url=f"http://{server.bind}")
        page.goto("/admin/login/?next=/admin/orders/product/")
        submit_login_form(page, server.credentials)
        page.wait_for_url("/admin/orders/product/")
        yield page


@pytest.fixture
def product_id(server, page):
    """Create a product with a stock of 10, and open its form."""
    product_id = server.shop.add_product(stock=10)
    page.goto(f"/admin/orders/product/{product_id}/change/")
    page.fill("[name=reason]", "Delivery")
    return product_id


def test_double_click_adds_stock_once(server, page, product_id):
    page.fill("[name=add_stock]", "100")
    page.locator("[name=_save]").evaluate(DOUBLE_CLICK_SCRIPT)
    expect(page.get_by_text("was changed successfully").first).to_be_visible()
    assert server.shop.get_stock(product_id) == 110


def test_back_and_save_adds_stock_once(server, page, product_id):
    page.fill("[name=add_stock]", "100")
    page.click("[name=_save]")
    page.wait_for_url("/admin/orders/product/")
    page.go_back()
    page.click("[name=_save]")
    page.wait_for_url("/admin/orders/product/")
    assert server.shop.get_stock(product_id) == 110


def test_stale_form_names_the_new_price(server, page, product_id):
    path = f"/orders/products/{product_id}"
    server.shop.put(path, json={"productName": "Mug", "productPrice": 25}).raise_for_status()
    page.click("[name=_save]")
    expect(page.get_by_text("Price is now 25.00")).to_be_visible()
    assert server.shop.get(path).json()["productPrice"] == 25


def test_refused_form_keeps_its_input(page, product_id):
    page.fill("[name=add_stock]", "-11")
    page.click("[name=_save]")
    expect(page.get_by_text("cannot change by -11")).to_be_visible()
    expect(page.locator("[name=reason]")).to_have_value("Delivery")


def test_key_is_shown_after_a_double_click_and_revoked_after_confirmation(server, page):
    page.goto("/admin/argos_site/apikey/add/")
    page.fill("[name=name]", "till")
    page.select_option("[name=scope]", "admin")
    page.locator("[name=_save]").evaluate(DOUBLE_CLICK_SCRIPT)
    assert page.locator(".argos-panel code").inner_text().startswith("argos_")
    key_url = page.url

    page.goto("/admin/argos_site/apikey/?q=till")
    expect(page.locator("[name=_selected_action]")).to_have_count(1)
    assert page.evaluate("new FormData(document.forms['changelist-form']).has('_selection')")

    for expected_message in ["Done for 1 API key.", "till was already revoked."]:
        page.goto("/admin/argos_site/apikey/?q=till")
        page.check("[name=_selected_action]")
        page.select_option("[name=action]", "revoke")
        page.click("[name=index]")
        expect(page.get_by_text("A revoked key cannot be restored")).to_be_visible()
        page.get_by_role("button", name="Revoke").click()
        expect(page.get_by_text(expected_message)).to_be_visible()
    page.goto(key_url)
    expect(page.locator(".argos-panel code")).to_have_count(0)
