from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from html import escape
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

SOURCE_DIRECTORY = Path(__file__).with_name("storefront")
DEFAULT_API_URL = "http://127.0.0.1:8080"  # as written in index.html


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def serve_storefront(*, api_url: str) -> Iterator[str]:
    """Serve a copy of the example storefront that calls `api_url`, on a free loopback port. Yield its origin."""
    with TemporaryDirectory(prefix="argos-storefront-") as directory:
        copytree(SOURCE_DIRECTORY, directory, dirs_exist_ok=True)
        page = Path(directory, "index.html")
        page.write_text(page.read_text().replace(DEFAULT_API_URL, escape(api_url)))
        with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=directory)) as server:
            Thread(target=server.serve_forever, name="storefront", daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()
