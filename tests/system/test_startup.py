import re
import signal
import subprocess
import sys

import httpx
import pytest

from argos_site.server.subprocess_runner import ArgosRunner, find_free_port, get_sanitized_environment
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


@pytest.mark.parametrize(
    ("arguments", "settings", "expected_hint"),
    [
        (["serve", "--workers", "2"], {}, "ARGOS_BROKER_URL"),
        (["serve", "--no-consumers"], {}, "ARGOS_BROKER_URL"),
        (["run_consumers"], {}, "ARGOS_BROKER_URL"),
        (["serve"], {"ARGOS_SKIP_QUEUES": "sales"}, "argos.sales.queue"),
        (["serve"], {"ARGOS_TRUSTED_PROXIES": "10.0.0.300"}, "ARGOS_TRUSTED_PROXIES"),
        (["serve"], {"ARGOS_BROKER_URL": "localhost"}, "amqp://"),
        (["serve"], {"ARGOS_ENV_FILE": "mistyped.env"}, "mistyped.env"),
        (
            ["create_api_key", "x", "--scope", "sell"],
            {"DATABASE_URL": "postgres://127.0.0.1:1/x"},
            "DATABASE_URL",
        ),
    ],
)
def test_invalid_configuration_exits_with_a_hint(tmp_path, arguments, settings, expected_hint):
    result = ArgosRunner(tmp_path).run(*arguments, **settings)
    assert result.returncode == 1
    assert expected_hint in result.stderr
    assert "Traceback" not in result.stderr


def test_env_file_with_bom_and_crlf_is_read_without_creating_files(tmp_path):
    link = "https://shop.example/confirm?token=#{token}"
    lines = ['\ufeffARGOS_CURRENCY="eur"', "# a comment", f"EMAIL_CONFIRMATION_URL_TEMPLATE={link}"]
    (tmp_path / ".env").write_bytes("\r\n".join(lines).encode())
    code = "print(settings.ARGOS_CURRENCY, settings.EMAIL_CONFIRMATION_URL_TEMPLATE)"
    command = [sys.executable, "-c", f"from argos_site import settings; {code}"]
    environment = get_sanitized_environment() | {"ARGOS_ENV_FILE": str(tmp_path / ".env")}
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip() == f"EUR {link}"
    assert list(tmp_path.iterdir()) == [tmp_path / ".env"]


def test_second_server_fails_and_first_logs_missing_configuration(embedded, tmp_path):
    embedded.start_server(ARGOS_TRUSTED_PROXIES="")
    assert "ARGOS_BROKER_URL" in embedded.run("serve", "--bind", f"127.0.0.1:{find_free_port()}").stderr
    assert "Cannot listen" in ArgosRunner(tmp_path / "other").run("serve", "--bind", embedded.bind).stderr
    assert "argos createsuperuser" in embedded.log
    assert "ARGOS_TRUSTED_PROXIES" in embedded.log


def test_the_demo_bans_its_bot_and_then_a_curl_loop(tmp_path):
    bind, output_path = f"127.0.0.1:{find_free_port()}", tmp_path / "output.txt"
    command = [sys.executable, "-m", "argos_site", "demo", "--bind", bind]
    (tmp_path / ".env").write_text("an invalid line")
    environment = get_sanitized_environment() | {"ARGOS_ENV_FILE": "", "DATABASE_URL": "invalid", "ARGOS_UNKNOWN": "1"}
    with output_path.open("w") as output:
        demo = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=output, stderr=output)
    try:
        wait_until(lambda: "Ctrl-C" in output_path.read_text(), timeout=90)
        text = output_path.read_text()
        assert "banned after 50 purchases" in text
        assert "12 of 12 shoppers got a unit" in text
        assert "1 sold, 5 got 409 over_buyer_limit" in text
        assert "CRITICAL DDoS Attack from 203.0.113.66" in text
        assert set(re.findall(r"(\d+) refused", text)) == {"0"}
        storefront_url = re.search(r"Shop +(\S+)", text)[1]
        assert f"http://{bind}" in httpx.get(storefront_url, trust_env=False).text
        response = httpx.get(f"http://{bind}/healthz", headers={"Origin": storefront_url}, trust_env=False)
        assert response.headers["Access-Control-Allow-Origin"] == storefront_url
        url, key, body = re.search(r"curl -i (\S+) -H 'Authorization: (.+?)' -d '(.+)'", text).groups()
        with httpx.Client(headers={"Authorization": key}, trust_env=False) as client:
            assert [client.post(url, content=body).status_code for _ in range(51)] == [202] * 50 + [403]
    finally:
        demo.send_signal(signal.SIGTERM)
        assert demo.wait(30) == 0
    assert set(tmp_path.iterdir()) == {output_path, tmp_path / ".env"}
