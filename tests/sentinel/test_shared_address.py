import asyncio
from collections import Counter

import httpx
import pytest

from argos_site.core.addresses import parse_address
from argos_site.runtime.event_loop import run_coroutine
from argos_site.server.asgi_application import AsgiApplication
from sentinel.models import Ban, Detection
from sentinel.replay.simulator import RuleSimulator
from sentinel.rules.definitions import DEFAULTS
from tests.support.servers import run_redis_server
from tests.support.shop import BOT_ADDRESS, generate_card

BUYER_COUNT = 500


@pytest.fixture(params=["local", "redis"])
def _windows(request, settings):
    if request.param == "local":
        yield
    else:
        with run_redis_server() as (_, settings.REDIS_URL):
            yield


def replay_requests(requests):
    """Replay (method, path, status) tuples from BOT_ADDRESS within one second."""
    simulator = RuleSimulator(DEFAULTS)
    for method, path, status in requests:
        simulator.replay_log_line(1_700_000_000, parse_address(BOT_ADDRESS), method, path, str(status))
    return simulator


async def buy_concurrently(product_id):
    """Return the (method, path, status) of every request. All checkouts start together."""
    transport = httpx.ASGITransport(AsgiApplication(), client=(BOT_ADDRESS, 1))
    requests, barrier = [], asyncio.Barrier(BUYER_COUNT)

    async def send_request(method, path, body=None):
        response = await client.request(method, path, json=body)
        requests.append((method, path, response.status_code))
        return response

    async def buy_product():
        response = await send_request("POST", "/shopping-cart", {"customer_id": 1})
        cart = f"/shopping-carts/{response.json()['shopping_cart_id']}"
        await send_request("POST", f"{cart}/addItem", {"product_id": product_id, "quantity": 1})
        await barrier.wait()
        await send_request("POST", f"{cart}/checkout", {"credit_card_number": generate_card()})
        await send_request("GET", cart)

    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        await asyncio.gather(*(buy_product() for _ in range(BUYER_COUNT)))
    return requests


@pytest.mark.usefixtures("_windows", "authorizer")
def test_500_concurrent_buyers_on_one_address_are_served_live_and_in_replay(shop):
    requests = run_coroutine(buy_concurrently(shop.add_product(stock=100)))
    assert Counter(status for _, _, status in requests) == {201: 500, 204: 500, 200: 600, 409: 400}
    assert not Ban.objects.exists()
    assert replay_requests(requests).refused_count == 0


@pytest.mark.usefixtures("authorizer")
def test_invalid_checkouts_are_banned_live_and_in_replay(shop):
    carts = [f"/shopping-carts/{number}" for number in range(1, 61)]
    requests = [("POST", f"{cart}/checkout", shop.checkout(cart, address=BOT_ADDRESS).status_code) for cart in carts]
    assert [status for _, _, status in requests] == [404] * 51 + [403] * 9
    assert Detection.objects.get().rule == "purchase_flood"
    assert replay_requests(requests).refused_count == 9


@pytest.mark.parametrize(
    ("method", "path", "status", "request_count", "expected_refused_count", "expected_ban_rules"),
    [
        ("POST", "/shopping-carts/{}/checkout", 202, 500, 0, []),
        ("POST", "/shopping-carts/{}/addItem", 409, 500, 0, []),
        ("POST", "/shopping-carts/{}/checkout", 409, 10_400, 400, []),
        ("POST", "/shopping-carts/1/checkout", 409, 700, 400, ["throttled_flood"]),
        ("POST", "/shopping-cart", 201, 1400, 400, []),
        ("GET", "/shopping-carts/{}", 404, 400, 99, ["cart_errors"]),
        ("GET", "/images/{}.png", 200, 400, 0, []),
        ("GET", "/images/{}.png", 404, 400, 100, []),
    ],
)
def test_limit_depends_on_path_and_status(
    method, path, status, request_count, expected_refused_count, expected_ban_rules
):
    simulator = replay_requests((method, path.format(number), status) for number in range(request_count))
    assert simulator.refused_count == expected_refused_count
    assert [ban.rule for ban in simulator.bans] == expected_ban_rules
