"""Runs Argos in subprocesses, with a log file, an admin API key and an HTTP client."""

import json
import shutil
import signal
import ssl

import httpx

from argos_site.server.subprocess_runner import ArgosRunner, find_free_port
from tests.support.shop import ShopClient


class ConnectionPerRequest(httpx.BaseTransport):
    """Opens a connection per request: httpx's pool, shared by many threads, can close a connection that is in use."""

    # No request uses TLS, but without this httpx builds a context for each transport, which is slow.
    _ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def handle_request(self, request):
        with httpx.HTTPTransport(verify=self._ssl_context) as transport:
            response = transport.handle_request(request)
            return httpx.Response(response.status_code, headers=response.headers, content=b"".join(response.stream))


class ArgosProcess(ArgosRunner):
    def __init__(self, directory, *, template=None, **settings):
        """`template` is an installation whose data directory and key to copy, which is faster than migrating."""
        self.log_path = directory / "argos.log"
        self._log_file = self.log_path.open("ab")
        super().__init__(directory / "data", log=self._log_file, **{"ARGOS_TRUSTED_PROXIES": "127.0.0.1", **settings})
        self.bind = f"127.0.0.1:{find_free_port()}"
        if template:
            shutil.copytree(template.environment["ARGOS_DATA_DIR"], directory / "data")
        self.key = template.key if template else self.get_output("create_api_key", "tests", "--scope", "admin")
        self.shop = self.create_client(self.bind)

    def create_client(self, bind):
        return ShopClient(self.key, f"http://{bind}", transport=ConnectionPerRequest())

    def start_server(self, *arguments, **settings):
        self.server = self.serve(self.bind, *arguments, **settings)
        return self.shop

    def create_superuser(self):
        """Create a superuser and return its login form data."""
        form = {"username": "ops", "password": "a long secret"}
        arguments = ["--noinput", f"--username={form['username']}", "--email="]
        self.get_output("createsuperuser", *arguments, DJANGO_SUPERUSER_PASSWORD=form["password"])
        return form

    def kill_server(self):
        self.server.kill()
        self.server.wait()

    @property
    def log(self):
        return self.log_path.read_text()

    def evaluate(self, expression):
        """Evaluate `expression` in `argos shell`, which imports every model. Its value must be valid for JSON."""
        return json.loads(self.get_output("shell", "-v0", "-c", f"import json; print(json.dumps({expression}))"))

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.shop.close()
        self.stop(signal.SIGKILL)
        self._log_file.close()
