import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.browser import launch_browser, submit_login_form
from tests.support.shop import BOT_ADDRESS

pytestmark = pytest.mark.system
BUYER_ADDRESS = "198.51.100.1"
# Shortens the dashboard's request timeout, and its poll interval.
SHORTEN_TIMERS = """
    const [timeout, schedule] = [AbortSignal.timeout.bind(AbortSignal), setTimeout];
    AbortSignal.timeout = (delay) => timeout(window.timeoutMs ?? delay);
    window.setTimeout = (callback, delay) => schedule(callback, callback.name === "pollPanels" ? 150 : delay);
"""
# Clicks a button at the moment when it is rendered, as a tap that was aimed at the previous row would.
CLICK_ON_RENDER = """(selector) => new MutationObserver((_, observer) => {
    const button = document.querySelector(selector);
    if (!button) return;
    observer.disconnect();
    const { x, y } = button.getBoundingClientRect();
    button.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true, clientX: x + 9, clientY: y + 9 }));
}).observe(document.body, { childList: true, subtree: true })"""


def get_lift_button(page, target):
    return page.get_by_role("button", name=re.compile(f"Lift {target} "))


def add_ban(shop, target):
    shop.post("/sentinel/bans", json={"target": target}).raise_for_status()


def check_row_stays_under_pointer(page, shop):
    (button := get_lift_button(page, BUYER_ADDRESS)).hover()
    box = button.bounding_box()
    for _ in range(52):
        shop.sell(0, address=BOT_ADDRESS)
    expect(page.get_by_role("link", name="DDoS Attack")).to_be_visible()
    assert button.bounding_box() == box
    page.mouse.dblclick(box["x"] + 5, box["y"] + 5)
    expect(page.locator("#argos-result")).to_contain_text(f"Lifted the ban on {BUYER_ADDRESS}")
    assert [ban["target"] for ban in shop.list_items("/sentinel/bans")] == [BOT_ADDRESS]
    button.evaluate("button => { button.ariaDisabled = null; button.click(); }")  # as if it had been rendered again
    expect(page.locator("#argos-result")).to_contain_text("had already been submitted")
    page.mouse.move(0, 0)
    expect(button).to_have_count(0)


def check_update_keeps_focus_and_cancels_click(page, shop):
    get_lift_button(page, BOT_ADDRESS).focus()
    page.evaluate(CLICK_ON_RENDER, f"[aria-label^='Lift {BUYER_ADDRESS}']")
    add_ban(shop, BUYER_ADDRESS)
    expect(page.locator("#argos-result")).to_contain_text("The rows moved")
    expect(get_lift_button(page, BOT_ADDRESS)).to_be_focused()


def check_failures_are_shown(page, shop):
    (button := get_lift_button(page, BUYER_ADDRESS)).hover()
    shop.delete(f"/sentinel/bans/{BUYER_ADDRESS}").raise_for_status()
    for _ in range(2):  # the second poll starts after the first has recorded the current button positions
        page.wait_for_event("request")
    button.click()
    expect(page.locator("#argos-result")).to_contain_text("had already ended")

    page.evaluate("window.timeoutMs = 200")
    held_routes = []
    page.route("**/admin/**", lambda route: held_routes.append(route))
    button.click()
    expect(page.locator("#argos-result")).to_contain_text("was not confirmed: no response")
    expect(page.locator("#argos-status")).to_contain_text("out of date")
    page.unroute_all(behavior="ignoreErrors")


def check_filters_are_kept(page, base_url):
    page.goto(f"{base_url}/admin/notify/alert/?severity=CRITICAL&q=ddos&p=1")
    for date, expected_text in [("yesterday", "is invalid"), ("2020-01-01", BOT_ADDRESS)]:
        page.wait_for_load_state()
        page.locator(".filter-open-button:visible").click()
        page.fill("#filter-form [name=occurred_at_from]", date)
        page.get_by_role("button", name="Apply Filters").click()
        expect(page.get_by_text(expected_text).first).to_be_visible()
        assert dict(parse_qsl(urlsplit(page.url).query)) == {
            "severity": "CRITICAL",
            "q": "ddos",
            "occurred_at_from": date,
        }


def test_dashboard_and_filters_keep_operator_state(embedded):
    credentials = embedded.create_superuser()
    shop, base_url = embedded.start_server(), f"http://{embedded.bind}"
    add_ban(shop, BUYER_ADDRESS)
    with launch_browser() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.add_init_script(SHORTEN_TIMERS)
        expect.set_options(timeout=20_000)
        page.goto(f"{base_url}/admin/")
        submit_login_form(page, credentials)

        check_row_stays_under_pointer(page, shop)
        check_update_keeps_focus_and_cancels_click(page, shop)
        check_failures_are_shown(page, shop)
        check_filters_are_kept(page, base_url)
