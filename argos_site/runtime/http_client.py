"""The connection pool for outgoing HTTP calls from an event loop."""

import asyncio

lazy import aiohttp

# Shorter than a server's idle timeout: a request sent as the server closes the connection has an unknown outcome.
KEEPALIVE_SECONDS = 1.5

_sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}


def get_http_session() -> aiohttp.ClientSession:
    if (loop := asyncio.get_running_loop()) not in _sessions:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEPALIVE_SECONDS)
        _sessions[loop] = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
    return _sessions[loop]


async def close_http_session() -> None:
    if session := _sessions.pop(asyncio.get_running_loop(), None):
        await session.close()
