import asyncio
from types import SimpleNamespace

import httpx
import pytest

from argos_site.runtime.event_loop import run_coroutine
from argos_site.server import refusal_pacer
from argos_site.server.asgi_application import AsgiApplication
from tests.support.shop import BOT_ADDRESS


@pytest.fixture
def delays(monkeypatch):
    """The pacer's delays, which are recorded instead of slept. Its clock is frozen."""
    recorded_delays = []

    async def record_delay(seconds):
        recorded_delays.append(seconds)

    monkeypatch.setattr(refusal_pacer, "asyncio", SimpleNamespace(sleep=record_delay))
    monkeypatch.setattr(refusal_pacer, "time", SimpleNamespace(monotonic=lambda: 100))
    monkeypatch.setattr(refusal_pacer, "REFUSALS_PER_SECOND", 1)
    return recorded_delays


async def send_banned_requests(application):
    transport = httpx.ASGITransport(application, client=(BOT_ADDRESS, 1))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        return [(await client.get("/orders/products/1")).status_code for _ in range(8)]


def test_refusals_are_paced_only_during_other_requests_and_up_to_the_maximum_delay(shop, delays):
    shop.post("/sentinel/bans", json={"target": BOT_ADDRESS, "reason": "A flood"}).raise_for_status()
    application = AsgiApplication()

    async def send_banned_requests_during_another():
        incoming, outgoing = asyncio.Queue(), asyncio.Queue()
        scope = {"type": "http", "method": "POST", "path": "/shopping-cart", "query_string": b"", "client": None}
        scope["headers"] = [(b"content-length", b"2")]
        other_request = asyncio.create_task(application(scope, incoming.get, outgoing.put))
        await asyncio.sleep(0)  # it now waits for its body
        statuses = await send_banned_requests(application)
        incoming.put_nowait({"type": "http.request", "body": b"{}"})
        await other_request
        return statuses

    assert run_coroutine(send_banned_requests(application)) == [403] * 8
    assert delays == []
    assert run_coroutine(send_banned_requests_during_another()) == [403] * 8
    assert delays == [1, 2, 3, 4]


def test_delayed_refusals_end_together_at_each_tick(delays, monkeypatch):
    monkeypatch.setattr(refusal_pacer, "REFUSALS_PER_SECOND", 32)
    pacer = refusal_pacer.RefusalPacer()
    for _ in range(6):
        run_coroutine(pacer.wait_for_slot())
    assert [delay / refusal_pacer.TICK_SECONDS for delay in delays] == [1, 1, 2, 2, 3]
