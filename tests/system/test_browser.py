import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import launch_browser, submit_login_form
from tests.support.fault_injection import emit_fault_events, get_handled_faults
from tests.support.shop import BOT_ADDRESS
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


def test_an_operator_lifts_a_ban_imports_a_file_and_replays_a_dead_letter(embedded, tmp_path):
    credentials = embedded.create_superuser()
    emit_fault_events(embedded, "reject")
    shop, base_url = embedded.start_server(), f"http://{embedded.bind}"
    with launch_browser() as browser:
        page, errors, requests = browser.new_page(viewport={"width": 1440, "height": 900}), [], []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(f"{page.url}: {error.stack}"))
        page.on("request", lambda request: requests.append(request))
        expect.set_options(timeout=20_000)

        page.goto(f"{base_url}/admin/")
        submit_login_form(page, credentials)
        expect(page.locator("section", has_text="Refusals")).to_be_visible()
        lift_button = page.get_by_role("button", name=re.compile(f"Lift {BOT_ADDRESS}"))
        expect(lift_button).to_have_count(0)

        navigation_count = sum(request.is_navigation_request() for request in requests)
        for _ in range(80):
            shop.sell(0, address=BOT_ADDRESS)
        expect(page.locator("section", has_text="Refusals").locator("strong")).to_have_text("30")
        expect(page.get_by_role("link", name="DDoS Attack")).to_be_visible()
        lift_button.click()
        page.mouse.move(0, 0)  # a panel does not update under the pointer
        expect(lift_button).to_have_count(0)
        assert shop.sell(0, address=BOT_ADDRESS).status_code == 404
        assert sum(request.is_navigation_request() for request in requests) == navigation_count

        (tmp_path / "products.csv").write_text("Name;Price;Stock\nEnamel mug;19,99;5\n")
        page.goto(f"{base_url}/admin/orders/product/")
        page.get_by_role("link", name="Import").first.click()
        page.set_input_files("[name=file]", tmp_path / "products.csv")
        page.get_by_role("button", name="Preview").click()
        page.get_by_role("button", name="Import").click()
        expect(page.get_by_role("link", name="Enamel mug")).to_be_visible()
        with page.expect_download() as export:
            page.get_by_role("link", name="Export").first.click()
        assert '"Enamel mug",19.99,5' in export.value.path().read_text()

        (tmp_path / "data/fixed").touch()
        page.get_by_role("link", name="Dead letters").click()
        page.get_by_role("checkbox", name=re.compile("Select ")).check()
        page.get_by_role("button", name="Replay selected").click()
        expect(page.get_by_role("checkbox", name=re.compile("Select "))).to_have_count(0)

        page.goto(f"{base_url}/docs")
        expect(page.get_by_text("/orders/products").first).to_be_visible()
        assert errors == []
        assert [request.url for request in requests if not request.url.startswith((base_url, "data:"))] == []
    wait_until(lambda: get_handled_faults(embedded) == ["reject"])
