"""One installation of Argos, of any version, driven only through its commands and HTTP."""

import html
import os
import re
import socket
import subprocess
from contextlib import contextmanager

import httpx

from tests.support.shop import ShopClient
from tests.support.waiting import wait_until

_ARGOS_VARIABLE = re.compile(r"ARGOS_|DJANGO_|DATABASE_URL$|REDIS_URL$|EMAIL_|(\w+_)?EVENT_API_")
_CHANGELIST_LINK = re.compile(r'<a\s[^>]*?href="(/admin/\w+/\w+/)"[^>]*>(.*?)</a>', re.DOTALL)
_ICON_OR_TAG = re.compile(r"<span[^>]*material-symbols[^>]*>.*?</span>|<[^>]*>", re.DOTALL)


def get_clean_environment():
    """Return os.environ without the variables that configure Argos."""
    inherited = {name: value for name, value in os.environ.items() if not _ARGOS_VARIABLE.match(name)}
    return inherited | {"ARGOS_ENV_FILE": os.devnull}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Installation:
    def __init__(self, command, directory, **settings):
        self.command = command
        self.log_path = directory / "argos.log"
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        defaults = {"ARGOS_DATA_DIR": str(directory / "data"), "ARGOS_TRUSTED_PROXIES": "127.0.0.1"}
        self.environment = get_clean_environment() | defaults | settings

    def run_command(self, *arguments, **settings):
        """Return the standard output of `argos *arguments`, which must exit with status 0."""
        result = subprocess.run(
            [*self.command, *arguments], env=self.environment | settings, capture_output=True, text=True, timeout=120
        )
        assert result.returncode == 0, f"argos {arguments[0]} failed: {result.stdout}{result.stderr}"
        return result.stdout.strip()

    @contextmanager
    def run_server(self, api_key, **settings):
        """Run `argos serve`, and yield an API client that sends `api_key`."""
        command = [*self.command, "serve", "--bind", f"127.0.0.1:{self.port}"]
        with (
            self.log_path.open("ab") as log,
            subprocess.Popen(command, env=self.environment | settings, stdout=log, stderr=log) as process,
            ShopClient(api_key, self.url) as shop,
        ):
            try:
                wait_until(lambda: self._is_serving(process, shop), timeout=90)
                yield shop
            finally:
                process.terminate()

    def _is_serving(self, process, shop):
        assert process.poll() is None, f"argos serve exited: {self.log_path.read_text()}"
        try:
            shop.get("/healthz")
        except httpx.TransportError:
            return False
        return True


class AdminClient(httpx.Client):
    def __init__(self, base_url, **options):
        super().__init__(base_url=base_url, trust_env=False, timeout=60, **options)

    def submit_form(self, path, **fields):
        self.get(path).raise_for_status()
        data = {"csrfmiddlewaretoken": self.cookies["csrftoken"], **fields}
        response = self.post(path, data=data, follow_redirects=False)
        assert response.status_code == 302, f"POST {path} returned {response.status_code}, expected a redirect"

    def log_in(self, username, password):
        self.submit_form("/admin/login/", username=username, password=password)

    def get_menu(self):
        """Return {label: path} of the sidebar's changelists. A label, unlike a path, survives a model rename."""
        page = self.get("/admin/").raise_for_status().text
        sidebar = page[page.index('id="nav-sidebar"') : page.index('id="main"')]
        return {
            html.unescape(_ICON_OR_TAG.sub("", content)).strip(): path
            for path, content in _CHANGELIST_LINK.findall(sidebar)
        }
