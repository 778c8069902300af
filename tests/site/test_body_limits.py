import asyncio

import pytest

from argos_site.runtime.event_loop import run_coroutine
from argos_site.server import asgi_application
from argos_site.server.dispatcher import get_body_limit
from sentinel.guard.staff import COOKIE_NAME

IMPORT_PATH = "/admin/orders/product/import/"


def test_upload_limit_applies_only_to_staff_on_the_import_path(admin_client, settings, django_assert_num_queries):
    assert admin_client.get(IMPORT_PATH).status_code == 200
    cookie = f"{COOKIE_NAME}={admin_client.cookies[COOKIE_NAME].value}"
    requests = [(IMPORT_PATH, cookie), (IMPORT_PATH, ""), (IMPORT_PATH, f"{cookie}x"), ("/admin/x/import/", cookie)]
    with django_assert_num_queries(0):
        limits = [get_body_limit({"PATH_INFO": path, "HTTP_COOKIE": cookie}) for path, cookie in requests]
    assert limits == [settings.ARGOS_MAX_UPLOAD_BYTES, *[settings.ARGOS_MAX_BODY_BYTES] * 3]


@pytest.mark.usefixtures("event_bus")
def test_stalled_bodies_are_bounded_in_total_and_small_bodies_pass(monkeypatch):
    monkeypatch.setattr(asgi_application, "MAX_SPOOLED_BODY_COUNT", 2)
    monkeypatch.setattr(asgi_application, "BODY_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(asgi_application, "MIN_BODY_BYTES_PER_SECOND", 10**9)
    application = asgi_application.AsgiApplication()

    async def post_body(size, *, is_stalled):
        incoming, outgoing = asyncio.Queue(), asyncio.Queue()
        incoming.put_nowait(
            {"type": "http.request", "body": b'{"customer_id": 1}'.ljust(size), "more_body": is_stalled}
        )
        scope = {"type": "http", "method": "POST", "path": "/shopping-cart", "query_string": b"", "client": None}
        headers = [(b"transfer-encoding", b"chunked"), (b"content-type", b"application/json")]
        await application(scope | {"headers": headers}, incoming.get, outgoing.put)
        return outgoing.get_nowait()["status"]

    async def post_bodies():
        stalled_posts = [post_body(20_000, is_stalled=True) for _ in range(3)]
        statuses = await asyncio.gather(*stalled_posts, post_body(100, is_stalled=False))
        return statuses + [await post_body(20_000, is_stalled=False) for _ in range(3)]

    assert run_coroutine(post_bodies()) == [408, 408, 503, 201, 201, 201, 201]
