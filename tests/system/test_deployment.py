"""Runs the processes of deploy/compose.yaml behind deploy/nginx.conf, and the documented copy and backup steps."""

import json
import re
import signal
import sqlite3
import ssl
import subprocess
from contextlib import closing

import httpx
import pytest

from argos_site.server.subprocess_runner import find_free_port
from tests.support.fault_injection import emit_fault_events, get_handled_faults
from tests.support.nginx import DEPLOY_DIRECTORY, run_nginx
from tests.support.servers import create_temporary_database, find_program, run_redis_server
from tests.support.shop import BOT_ADDRESS, ShopClient
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system

CDN_EDGE_ADDRESS = "127.0.0.4"


def is_denied_by_nginx(client, *, forwarded_for):
    response = client.get("/healthz", headers={"Connection": "close", "X-Forwarded-For": forwarded_for})
    return response.status_code == 403 and "nginx" in response.text


def test_argos_behind_nginx_and_tls(production, tmp_path):
    port = find_free_port()
    url = f"https://127.0.0.1:{port}"

    def create_client(address, base_url=url):
        ssl_context = ssl.create_default_context(cafile=tmp_path / "tls/fullchain.pem")
        return ShopClient(
            production.key, base_url, transport=httpx.HTTPTransport(verify=ssl_context, local_address=address)
        )

    production.environment |= {"ARGOS_PUBLIC_URL": url, "ARGOS_LOG_FORMAT": "json", "ARGOS_LOG_TRACE": "true"}
    assert "no issues" in production.get_output("check", "--deploy", "--fail-level=WARNING")
    credentials = production.create_superuser()
    with (
        run_redis_server() as (_, redis_url),
        run_nginx(tmp_path, port, production.bind, [CDN_EDGE_ADDRESS]) as nginx_process,
    ):
        production.start_server("--no-consumers", REDIS_URL=redis_url)
        production.start("run_consumers", REDIS_URL=redis_url)
        with (
            create_client("127.0.0.2") as buyer,
            create_client("127.0.0.3") as bot,
            create_client(CDN_EDGE_ADDRESS) as edge,
        ):
            buyer.get("/admin/login/")
            form = {**credentials, "csrfmiddlewaretoken": buyer.cookies["csrftoken"]}
            login = buyer.post("/admin/login/", data=form, headers={"Origin": url}, follow_redirects=True)
            assert login.url.path == "/admin/"
            assert "Strict-Transport-Security" in login.headers

            product_id = buyer.add_product(stock=10_000)
            request_id = buyer.sell(product_id).headers["X-Request-ID"]
            wait_until(lambda: re.search(f"argos.sales.queue.*{request_id}", production.log))
            assert all(json.loads(line)["level"] for line in production.log.splitlines())

            responses = [
                bot.sell(product_id, address=f"192.0.2.{n}", headers={"X_Forwarded_For": f"192.0.2.{n}"})
                for n in range(51)
            ]
            assert responses[49].status_code == 202
            assert responses[50].status_code == 403, "Forged forwarding headers must not bypass the rate limit"
            assert [ban["target"] for ban in buyer.list_items("/sentinel/bans")] == ["127.0.0.3"]

            # The client wrote the first address, and the CDN appended the second.
            responses = [edge.sell(product_id, address=f"192.0.2.{n}, {BOT_ADDRESS}") for n in range(51)]
            assert [response.status_code for response in responses[49:]] == [202, 403]
            assert [ban["target"] for ban in buyer.list_items("/sentinel/bans")] == [BOT_ADDRESS, "127.0.0.3"]

            buyer.post("/sentinel/bans", json={"target": "::1"})
            with create_client("::1", f"https://[::1]:{port}") as ipv6_client:
                assert ipv6_client.sell(product_id).json()["code"] == "banned", "Argos must get the IPv6 peer address"

            for target in ["2001:db8::1", CDN_EDGE_ADDRESS]:
                buyer.post("/sentinel/bans", json={"target": target})
            (tmp_path / "argos-bans/bans.conf").write_text(production.get_output("bans", "export"))
            nginx_process.send_signal(signal.SIGHUP)
            wait_until(lambda: is_denied_by_nginx(bot, forwarded_for="192.0.2.1"))
            wait_until(lambda: is_denied_by_nginx(edge, forwarded_for=f"192.0.2.1, {BOT_ADDRESS}"))
            wait_until(lambda: is_denied_by_nginx(edge, forwarded_for="2001:db8::2"))
            assert edge.sell(product_id, address=f"{BOT_ADDRESS}, 192.0.2.1").status_code == 202
            assert f"\n{BOT_ADDRESS} - - " in (tmp_path / "access.log").read_text()
        with create_client("127.0.0.2") as buyer:
            assert buyer.sell(product_id).status_code == 202
            metrics = buyer.get("/metrics").text
    for name in re.findall(r"argos_\w+", (DEPLOY_DIRECTORY / "prometheus-rules.yml").read_text()):
        assert f"\n{name}" in metrics
    assert json.loads(production.get_output("replay_log", str(tmp_path / "access.log"), "--json"))["unreadable"] == 0


def create_sample_data(shop):
    """Create products, an order and a ban. Return the API responses that show them, by path."""
    product_id = shop.add_product(stock=5)
    shop.checkout(cart := shop.create_cart({product_id: 2})).raise_for_status()
    shop.post("/sentinel/bans", json={"target": BOT_ADDRESS})
    shop.delete(f"/orders/products/{shop.add_product()}")
    wait_until(lambda: shop.get("/warehouse/summary").json()["orders"] and shop.get_backlog() == 0)
    paths = [cart, "/orders/products", "/orders/orders", "/warehouse/summary", "/warehouse/shipments", "/sentinel/bans"]
    return {path: shop.get(path).json() for path in paths}


def assert_state_restored(shop, expected_responses):
    for path, expected_body in expected_responses.items():
        assert shop.get(path).json() == expected_body, path
    assert shop.sell(1, address=BOT_ADDRESS).status_code == 403


def test_copy_embedded_data_moves_everything_to_postgresql_and_rabbitmq(embedded, broker_url, authorizer, tmp_path):
    emit_fault_events(embedded, "reject")
    expected_responses = create_sample_data(embedded.start_server(ARGOS_AUTHORIZER_URL=authorizer.url))
    with create_temporary_database() as url:
        embedded.environment |= {"DATABASE_URL": url, "ARGOS_BROKER_URL": broker_url}
        assert embedded.run("copy_embedded_data").returncode == 1, "It must refuse while the server is running"
        embedded.stop()
        embedded.get_output("copy_embedded_data")
        assert embedded.run("copy_embedded_data").returncode == 1, "It must refuse a database that has data"
        shop = embedded.start_server()
        assert_state_restored(shop, expected_responses)
        assert shop.add_product() == 3, "the deleted product's id is not reused"
        (tmp_path / "data/fixed").touch()
        embedded.get_output("dead_letters", "replay", "--all")
        wait_until(lambda: get_handled_faults(embedded) == ["reject"])


def test_online_backup_restores(argos, authorizer, tmp_path):
    expected_responses = create_sample_data(argos.start_server(ARGOS_AUTHORIZER_URL=authorizer.url))
    if url := argos.environment.get("DATABASE_URL"):
        subprocess.run([find_program("pg_dump"), "--format=custom", "--file", tmp_path / "dump", url], check=True)
        argos.stop()
        with create_temporary_database() as restored_url:
            subprocess.run(
                [find_program("pg_restore"), "--no-owner", "--dbname", restored_url, tmp_path / "dump"], check=True
            )
            assert_state_restored(argos.start_server(DATABASE_URL=restored_url), expected_responses)
    else:
        (tmp_path / "restored").mkdir()
        with closing(sqlite3.connect(tmp_path / "data/argos.sqlite3")) as database:
            database.execute("VACUUM INTO ?", [str(tmp_path / "restored/argos.sqlite3")])
        argos.stop()
        assert_state_restored(argos.start_server(ARGOS_DATA_DIR=str(tmp_path / "restored")), expected_responses)
