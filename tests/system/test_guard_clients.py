"""The guard under a real nginx `auth_request`, and with requests from another site's page in Chromium."""

import subprocess
from collections import Counter
from string import Template

import httpx
import pytest

from argos_site.server.subprocess_runner import find_free_port
from tests.support.browser import OFFLINE_FLAGS
from tests.support.nginx import DEPLOY_DIRECTORY, run_nginx_with_config
from tests.support.servers import find_program
from tests.support.shop import BOT_ADDRESS
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system

CROSS_SITE_PAGE = Template("""<body><script type="module">
    const addElement = (tag, fields) => document.body.appendChild(Object.assign(document.createElement(tag), fields));
    const waitForLoad = element => new Promise(resolve => { element.onload = element.onerror = resolve; });
    const frame = addElement("iframe", {name: "target"});
    const form = addElement("form", {method: "POST", action: "$sell_url", target: "target"});
    for (let index = 0; index < 60; index++) {
        form.submit();
        await waitForLoad(frame);
    }
    for (let index = 0; index < 22; index++) {
        await fetch("$sell_url", {method: "POST", mode: "no-cors", body: '{"quantity": 0}'});
    }
    const addImage = (_, index) => addElement("img", {src: "$api_url/orders/products?offset=" + index, hidden: true});
    await Promise.all(Array.from({length: 1500}, addImage).map(waitForLoad));
    console.log("all requests were sent");
</script>""")


def test_other_site_cannot_get_its_visitor_banned(embedded, tmp_path):
    """Chromium runs without Playwright, which would trace each of the 1,582 requests."""
    shop = embedded.start_server(ARGOS_TRUSTED_PROXIES="none", ARGOS_OPEN_SELL="true")
    api_url, page_path = f"http://{embedded.bind}", tmp_path / "page.html"
    sell_url = f"{api_url}/orders/products/{shop.add_product(stock=100)}/sell"
    page_path.write_text(CROSS_SITE_PAGE.substitute(api_url=api_url, sell_url=sell_url))
    flags = ["--headless", "--no-sandbox", "--enable-logging=stderr", "--remote-debugging-port=0", *OFFLINE_FLAGS]
    command = [find_program("chromium"), *flags, f"--user-data-dir={tmp_path / 'profile'}", page_path.as_uri()]
    log_path = tmp_path / "chromium.log"
    with log_path.open("wb") as log_file, subprocess.Popen(command, stderr=log_file) as browser:
        try:
            wait_until(lambda: b"all requests were sent" in log_path.read_bytes(), timeout=60)
        finally:
            browser.terminate()
    assert shop.list_items("/sentinel/detections") == []
    assert shop.is_served(None)


def test_nginx_auth_request_guards_another_application(embedded, tmp_path):
    embedded.start_server(ARGOS_PURCHASE_PATHS="/buy/*")
    port, application_port = find_free_port(), find_free_port()
    site_config = (
        (DEPLOY_DIRECTORY / "nginx-auth-request.conf")
        .read_text()
        .replace("listen 80", f"listen 127.0.0.1:{port}")
        .replace("argos:8080", embedded.bind)
        .replace("application:8000", f"127.0.0.1:{application_port}")
    ) + f"server {{ listen 127.0.0.1:{application_port}; return 200; }}"

    def count_statuses(request_count, method, path, address, headers=None):
        headers = {"X-Forwarded-For": address, **(headers or {})}
        responses = (client.request(method, path, headers=headers, content=b"body") for _ in range(request_count))
        return Counter(response.status_code for response in responses)

    with (
        run_nginx_with_config(tmp_path, port, site_config),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        assert count_statuses(60, "POST", "/buy/1", BOT_ADDRESS, {"Origin": "https://other.example"}) == {403: 60}
        assert count_statuses(52, "POST", "/buy/1", BOT_ADDRESS, {"Origin": f"http://127.0.0.1:{port}"}) == {
            200: 50,
            403: 2,
        }
        assert count_statuses(1, "GET", "/assets/logo.png", BOT_ADDRESS) == {200: 1}
        assert count_statuses(302, "GET", "/page.png?x=1", "192.0.2.1") == {200: 300, 429: 2}
        assert 0 < int(client.get("/", headers={"X-Forwarded-For": "192.0.2.1"}).headers["Retry-After"]) <= 10
        embedded.kill_server()
        assert count_statuses(1, "GET", "/", "192.0.2.2") == {200: 1}
