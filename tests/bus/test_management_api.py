import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from argos_site.bus.backends.rabbitmq.management import ManagementClient
from argos_site.bus.base import BusUnavailableError


def test_response_of_another_web_server_is_reported(tmp_path):
    (tmp_path / "api/queues").mkdir(parents=True)
    (tmp_path / "api/queues/shop").write_text("<html></html>")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        client = ManagementClient(f"http://127.0.0.1:{server.server_port}", "amqp://127.0.0.1/shop")

        with pytest.raises(BusUnavailableError, match="not JSON"):
            client.get_queues()
