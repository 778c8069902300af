"""Argos behaves the same under `argos serve`, gunicorn and `runserver`."""

import re
import socket
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

from tests.support.argos_process import ArgosProcess
from tests.support.servers import is_listening
from tests.support.shop import BOT_ADDRESS
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.system, pytest.mark.xdist_group("http_servers")]

COMMANDS = {
    "serve": "argos_site serve --bind {bind}",
    "gunicorn": "gunicorn argos_site.wsgi --bind {bind} --workers 2 --threads 4 --preload",
    "runserver": "argos_site runserver {bind} --noreload",
}


@pytest.fixture(scope="module", params=COMMANDS)
def installation(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    settings = {"ARGOS_EXTRA_APPS": "tests.support.api_app", "ARGOS_HTTP_THREADS": "2", "HOME": str(directory)}
    with ArgosProcess(directory, **settings) as argos, argos.log_path.open("ab") as log:
        argos.server_name = request.param
        command = [sys.executable, "-m", *COMMANDS[request.param].format(bind=argos.bind).split()]
        with subprocess.Popen(command, env=argos.environment, stdout=log, stderr=log) as server:
            try:
                wait_until(lambda: is_listening(argos.shop.base_url.port))
                yield argos
            finally:
                server.terminate()


def test_ban_from_another_process_is_enforced(installation):
    assert installation.shop.send_anonymous("GET", "/orders/products", BOT_ADDRESS).status_code == 200
    installation.get_output("bans", "add", BOT_ADDRESS)
    wait_until(lambda: installation.shop.send_anonymous("GET", "/orders/products", BOT_ADDRESS).status_code == 403)


def test_events_are_relayed_and_consumed(installation):
    shop = installation.shop
    assert shop.sell(shop.add_product()).status_code == 202
    wait_until(lambda: 'argos_messages_handled_total{queue="argos.sales.queue"} 1.0' in shop.get("/metrics").text)


def test_api_response_has_security_headers_and_cookies(installation):
    response = installation.shop.get("/example/cookie")
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert response.headers.get_list("Set-Cookie") == ["first=1; Path=/", "second=2; HttpOnly; Path=/"]


def test_api_response_can_stream(installation):
    assert installation.shop.get("/example/stream?count=3").text == "xxx"
    assert installation.shop.get("/example/async-stream").text == "ab"


def test_stream_that_fails_is_not_delivered_as_complete(installation):
    if installation.server_name == "runserver":
        pytest.skip("runserver has no chunked encoding, so a client cannot tell")
    with pytest.raises(httpx.TransportError):
        installation.shop.get("/example/stream?count=3&fails=true")


def test_unhandled_exception_gives_the_error_body(installation):
    response = installation.shop.get("/example/error")
    assert response.json()["code"] == "server_error"
    assert "private" not in response.text


@pytest.mark.parametrize("path", ["/healthz", "/orders/products", "/admin/login/", "/static/argos/admin.css"])
def test_head_works_where_get_does(installation, path):
    response = installation.shop.head(path)
    assert response.status_code == 200
    assert int(response.headers["Content-Length"]) > 0


def test_non_ascii_cookie_does_not_break_the_admin_login(installation):
    form, url = installation.create_superuser(), installation.shop.base_url.join("/admin/login/")
    page = httpx.get(url, trust_env=False)
    form["csrfmiddlewaretoken"] = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
    cookies = f"other_app=café; csrftoken={page.cookies['csrftoken']}".encode()
    assert "sessionid" in httpx.post(url, data=form, headers={b"Cookie": cookies}, trust_env=False).cookies


@pytest.mark.parametrize("installation", ["serve"], indirect=True)
def test_slow_readers_hold_no_thread(installation):
    with ExitStack() as stack:
        for _ in range(4):
            reader = stack.enter_context(socket.create_connection(("127.0.0.1", installation.shop.base_url.port), 20))
            reader.sendall(b"GET /example/stream?count=30&size=1000000 HTTP/1.1\r\nHost: a\r\n\r\n")
            assert reader.recv(12) == b"HTTP/1.1 200"
        assert installation.shop.get("/bus/status").status_code == 200
