"""Runs Chromium through Playwright."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.servers import find_program

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def launch_browser():
    executable_path = find_program("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable_path, args=OFFLINE_FLAGS) as browser,
    ):
        yield browser


def submit_login_form(page, credentials):
    for name, value in credentials.items():
        page.fill(f"[name={name}]", value)
    page.press("[name=password]", "Enter")
