import httpx
import pytest

from argos_site.runtime.event_loop import run_coroutine
from argos_site.server.asgi_application import AsgiApplication
from argos_site.server.wsgi_application import WsgiApplication


def get_through_asgi(path):
    async def send_request():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(AsgiApplication())) as client:
            return await client.get(f"http://127.0.0.1{path}")

    return run_coroutine(send_request())


def get_through_wsgi(path):
    with httpx.Client(transport=httpx.WSGITransport(WsgiApplication())) as client:
        return client.get(f"http://127.0.0.1{path}")


async def raise_error(environ):
    raise LookupError("a fault in the guard")


@pytest.mark.parametrize("get_response", [get_through_asgi, get_through_wsgi])
def test_exception_in_the_guard_is_logged_and_answered_in_the_error_shape(get_response, settings, caplog):
    settings.ARGOS_GUARD = f"{__name__}.raise_error"
    response = get_response("/orders/products/1")
    assert (response.status_code, response.json()["path"]) == (500, "/orders/products/1")
    assert "a fault in the guard" in caplog.text
    assert "a fault in the guard" not in response.text
