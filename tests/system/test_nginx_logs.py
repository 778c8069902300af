import json
import re
import ssl

import httpx
import pytest

from argos_site.core.addresses import parse_proxies
from argos_site.server.subprocess_runner import find_free_port
from sentinel.replay.nginx_format import compile_log_format
from sentinel.replay.standard_formats import parse_standard_line
from sentinel.rules.request_types import PurchaseType, get_purchase_type
from tests.support.commands import run_command
from tests.support.nginx import DEPLOY_DIRECTORY, run_nginx, run_nginx_with_config

pytestmark = pytest.mark.system
CART_ID, OTHER_CART_ID = "7318462950127384", "5096138274619053"


def test_logs_omit_cart_ids_and_queries_and_can_be_replayed(tmp_path):
    port = find_free_port()
    paths = [
        f"/shopping-carts/{CART_ID}/checkout",
        f"/shopping-carts/{OTHER_CART_ID}/checkout",
        f"/shopping-carts/{CART_ID}",
        f"/shopping%2Dcarts//{CART_ID}/items/7?x=1",
    ]
    # Nothing listens on the upstream port, so each request is also an error for nginx.
    with run_nginx(tmp_path, port, f"127.0.0.1:{find_free_port()}"):
        ssl_context = ssl.create_default_context(cafile=tmp_path / "tls/fullchain.pem")
        with httpx.Client(base_url=f"https://127.0.0.1:{port}", verify=ssl_context, trust_env=False) as client:
            for path in paths:
                client.post(path, headers={"Referer": f"https://shop.example/?cart={CART_ID}"})
            client.get("/orders/orders?email=buyer@example.com")

    access_text, error_text = (tmp_path / "access.log").read_text(), (tmp_path / "error.log").read_text()
    assert "/orders/orders" in error_text
    assert CART_ID[:8] not in access_text + error_text
    assert "buyer" not in access_text
    entries = list(map(parse_standard_line, access_text.splitlines()))
    [directive] = re.findall(r"log_format [^;]+;", (DEPLOY_DIRECTORY / "nginx.conf").read_text())
    assert list(map(compile_log_format(directive), access_text.splitlines())) == entries
    assert [path for *_, path, _ in entries] == [
        "/shopping-carts/x27384/checkout",
        "/shopping-carts/x19053/checkout",
        "/shopping-carts/x27384",
        "/shopping-carts/x27384/items/7",
        "/orders/orders",
    ]
    assert get_purchase_type(*entries[0][3:5]) is PurchaseType.CHECKOUT


COMBINED = """'$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
              '"$http_referer" "$http_user_agent"'"""
JSON_MEMBERS = """'{"time_local":"$time_local","remote_addr":"$remote_addr","request":"$request",'
    '"status":$status,"agent":"$http_user_agent","http_x_forwarded_for":"$http_x_forwarded_for"}'"""
STANDARD_FORMATS = {
    "main": f"""{COMBINED} ' "$http_x_forwarded_for"'""",
    "virtual_host": f"""'$server_addr:$server_port ' {COMBINED} ' $request_time $http_x_forwarded_for'""",
    "forwarded_first": COMBINED.replace("$remote_addr", "$proxy_add_x_forwarded_for"),
    "json": f"escape=json {JSON_MEMBERS}",
    "json_with_default_escaping": JSON_MEMBERS,
}
CUSTOM_FORMATS = {
    "tabs": r"""'$msec\t$status\t$http_user_agent\t$request\t$http_x_forwarded_for\t$remote_addr'""",
    "spaces": "'$time_iso8601 $http_x_forwarded_for $remote_addr:$remote_port $request $status'",
    "double_quotes": r""" "${time_local} $remote_addr \"$http_x_forwarded_for\" "  # the client
        "$request_method $scheme://$host$uri$is_args$args $status" """,
    "renamed_members": """escape=json '{"ua":"$http_user_agent","t":$msec,"ip":"$remote_addr",'
        '"via":"$http_x_forwarded_for","verb":"$request_method","url":"$request_uri","code":$status}'""",
}


def test_every_format_that_nginx_writes_gives_same_report(tmp_path, event_bus, settings):
    settings.ARGOS_TRUSTED_PROXIES = parse_proxies("127.0.0.1,10.0.0.0/8")
    port = find_free_port()
    directives = {name: f"log_format {name} {text};" for name, text in (STANDARD_FORMATS | CUSTOM_FORMATS).items()}
    access_logs = "".join(f"access_log {name}.log {name};" for name in directives)
    config = f"{''.join(directives.values())} server {{ listen 127.0.0.1:{port}; {access_logs} return 202; }}"
    with (
        run_nginx_with_config(tmp_path, port, config),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, auth=("first last", "")) as client,
    ):
        for index, address in enumerate(["198.51.100.1", "2001:db8::1", *["203.0.113.9"] * 5]):
            headers = {"X-Forwarded-For": f"198.18.0.{index}, {address}, 10.0.0.5", "User-Agent": b'a "b" \\x \xff\\'}
            client.post("/orders/products/1/sell?a=1", headers=headers)

    runs = [(name, []) for name in STANDARD_FORMATS]
    runs += [(name, ["--log-format", directive]) for name, directive in directives.items()]
    for name, options in runs:
        arguments = [str(tmp_path / f"{name}.log"), "--json", "--threshold", "purchase_flood=3/100", *options]
        report = json.loads(run_command("replay_log", *arguments))
        summary = (report["lines"], report["unreadable"], report["refused"], [ban["target"] for ban in report["bans"]])
        assert summary == (7, 0, 2, ["203.0.113.9"]), (name, options)
