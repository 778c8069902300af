import socket
import sqlite3
import time
from collections import Counter
from contextlib import ExitStack, closing

import pytest

from tests.support.shop import generate_address

pytestmark = pytest.mark.system


def test_incomplete_requests_time_out_without_blocking_other_clients(embedded):
    shop = embedded.start_server()
    product_id = shop.add_product()
    with ExitStack() as stack:

        def send_partial_request(text):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", shop.base_url.port), timeout=20))
            connection.sendall(text.encode())
            return connection

        def send_partial_body():
            head = "POST /shopping-cart HTTP/1.1\r\nHost: a\r\nContent-Length: 18"
            return send_partial_request(f'{head}\r\nX-Forwarded-For: {generate_address()}\r\n\r\n{{"customer_id"')

        for _ in range(200):
            send_partial_request("GET /healthz HTTP/1.1\r\nHost:")
        stalled_connections = [send_partial_body() for _ in range(500)]
        slow_connection = send_partial_body()
        time.sleep(3)
        assert shop.sell(product_id).status_code == 202
        slow_connection.sendall(b": 1}")
        assert b" 201 " in slow_connection.recv(100)
        for connection in stalled_connections:
            with connection.makefile("rb") as response_stream:
                assert b'"code":"too_slow"' in response_stream.read()
    assert shop.sell(product_id).status_code == 202
    assert "Traceback" not in embedded.log


@pytest.mark.parametrize(
    ("method", "headers"),
    [
        ("post", "X-Forwarded-For: 203.0.113.7"),
        ("POST", "X-Forwarded-For: {forged_address}\r\nX-Forwarded-For: 203.0.113.7"),
        ("POST", "X-Forwarded-For: 203.0.113.7\r\nX_Forwarded_For: {forged_address}"),
    ],
    ids=["lower-case method", "two headers", "underscores"],
)
def test_method_and_header_variants_do_not_bypass_rate_limit(embedded, method, headers):
    shop, statuses = embedded.start_server(), []
    for _ in range(51):
        with socket.create_connection(("127.0.0.1", shop.base_url.port), timeout=20) as connection:
            header_lines = headers.format(forged_address=generate_address())
            head = f"{method} /orders/products/1/sell HTTP/1.1\r\nHost: a\r\n{header_lines}"
            connection.sendall(f"{head}\r\n\r\n".encode())
            statuses.append(int(connection.recv(12)[9:]))
    assert statuses[49] == 401
    assert statuses[50] == 403


def test_incomplete_request_does_not_block_shutdown(embedded):
    shop = embedded.start_server(ARGOS_AUTHORIZER_SECONDS="1")
    with socket.create_connection(("127.0.0.1", shop.base_url.port)) as stalled_connection:
        stalled_connection.sendall(b"POST /shopping-cart HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{")
        assert shop.get("/healthz").status_code == 200
        embedded.server.terminate()
        assert embedded.server.wait(40) == 0


def test_900_simultaneous_connections_are_all_served(embedded):
    shop = embedded.start_server()
    product_id = shop.add_product(stock=800)
    head = f"POST /orders/products/{product_id}/sell HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {embedded.key}"
    with ExitStack() as stack:
        address = ("127.0.0.1", shop.base_url.port)
        connections = [stack.enter_context(socket.create_connection(address, timeout=60)) for _ in range(900)]
        for connection in connections:
            request = f'{head}\r\nX-Forwarded-For: {generate_address()}\r\nContent-Length: 15\r\n\r\n{{"quantity": 1}}'
            connection.sendall(request.encode())
        assert Counter(int(connection.recv(12)[9:]) for connection in connections) == {202: 800, 409: 100}


def test_non_ascii_path_is_decoded(embedded):
    assert embedded.start_server().get("/orders/caf%C3%A9").json()["path"] == "/orders/café"


def test_write_that_got_503_is_not_committed_when_the_database_unblocks(embedded):
    shop = embedded.start_server()
    product_id = shop.add_product(stock=10)
    with closing(sqlite3.connect(embedded.log_path.with_name("data") / "argos.sqlite3", timeout=30)) as database:
        database.execute("BEGIN IMMEDIATE")
        assert shop.sell(product_id).status_code == 503
    assert shop.sell(product_id).status_code == 202
    assert shop.get_stock(product_id) == 9
