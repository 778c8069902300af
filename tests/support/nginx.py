"""Runs deploy/nginx.conf under a real nginx, with its logs and a self-signed certificate in `directory`."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from argos_site.server.subprocess_runner import find_free_port
from tests.support.servers import find_program, is_listening
from tests.support.waiting import wait_until

DEPLOY_DIRECTORY = Path(__file__).parents[2] / "deploy"


@contextmanager
def run_nginx(directory, port, upstream, cdn_ranges=()):
    (directory / "argos-cdn").mkdir()
    if cdn_ranges:
        (directory / "argos-cdn/ranges.conf").write_text("".join(f"set_real_ip_from {cidr};" for cidr in cdn_ranges))
    (directory / "argos-bans").mkdir()
    (directory / "tls").mkdir()
    openssl_arguments = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1,IP:::1"
    files = ["-keyout", "tls/privkey.pem", "-out", "tls/fullchain.pem"]
    subprocess.run(
        [find_program("openssl"), *openssl_arguments.split(), *files], cwd=directory, check=True, capture_output=True
    )
    site_config = (
        (DEPLOY_DIRECTORY / "nginx.conf")
        .read_text()
        .replace("/etc/nginx", str(directory))
        .replace("/var/log/nginx", str(directory))
        .replace("argos:8080", upstream)
    )
    for configured_port, test_port in [(80, find_free_port()), (443, port)]:
        site_config = site_config.replace(f"listen {configured_port}", f"listen 127.0.0.1:{test_port}")
        site_config = site_config.replace(f"listen [::]:{configured_port}", f"listen [::1]:{test_port}")
    with run_nginx_with_config(directory, port, site_config) as server:
        yield server


@contextmanager
def run_nginx_with_config(directory, port, site_config):
    temp_path_config = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    http = f"access_log access.log; proxy_max_temp_file_size 0; {temp_path_config} {site_config}"
    (directory / "nginx.conf").write_text(
        f"daemon off; pid nginx.pid; error_log error.log; events {{}} http {{ {http} }}"
    )
    with subprocess.Popen([find_program("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "error.log"]) as server:
        try:
            wait_until(lambda: is_listening(port))
            yield server
        finally:
            server.terminate()
