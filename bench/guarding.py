"""Benchmarks the guard and signature verification in process. `argos shell -c "import bench.guarding"`."""

import asyncio
import resource
import time

from django.conf import settings

from argos_site.bus.signed import config, tokens
from argos_site.bus.testing.signing_peer import SigningPeer
from argos_site.core.addresses import Network
from sentinel.bans.cache import BanStatus, ban_cache
from sentinel.guard.request_check import check_request


def measure_request_microseconds(numbers):
    return asyncio.run(check_requests(numbers))


async def check_requests(numbers):
    start = time.perf_counter()
    for n in numbers:
        address = f"11.{n >> 16 & 255}.{n >> 8 & 255}.{n & 255}"
        await check_request({"REMOTE_ADDR": address, "REQUEST_METHOD": "POST", "PATH_INFO": "/orders/products/1/sell"})
    return round((time.perf_counter() - start) / len(numbers) * 1e6, 1)


def get_peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


baseline_megabytes = get_peak_megabytes()
print(
    "A million addresses:",
    measure_request_microseconds(range(10**6)),
    "us each;",
    get_peak_megabytes() - baseline_megabytes,
    "MB more",
)
for n in range(100_000):
    ban_cache._bans.put(Network.parse(f"12.{n >> 16}.{n >> 8 & 255}.{n & 255}"), BanStatus(time.time() + 600))
print("With 100,000 bans:", measure_request_microseconds(range(10**6, 10**6 + 200_000)), "us each")

peer = SigningPeer("barong", None)
settings.EVENT_API = peer.listener_settings
body, start = peer.build_message("model.account.created", record={"email": "a@example.com"}).body, time.perf_counter()
for _ in range(5000):
    tokens.verify_token(body, config.get_verifier_config("barong"))
print("Signed events verified:", round(5000 / (time.perf_counter() - start)), "a second")
