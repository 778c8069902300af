"""The ASGI application that `argos serve` runs. A request holds no thread while it waits.

It uses granian's ASGI interface rather than RSGI, which hides a whole Cookie header if one byte of it is not ASCII.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import ExitStack, aclosing, closing
from functools import lru_cache
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any, ClassVar, override
from wsgiref.types import WSGIEnvironment

from django.conf import settings
from django.urls import get_resolver

from argos_site.bus.actors import get_enabled_actors
from argos_site.core.errors import ArgosError, BannedError, RequestTimeoutError, UnavailableError
from argos_site.runtime import event_loop
from argos_site.runtime.http_client import close_http_session
from argos_site.server.background import run_background_services
from argos_site.server.dispatcher import Dispatcher, check_body_size, get_body_limit
from argos_site.server.refusal_pacer import RefusalPacer
from argos_site.server.responses import Response

type Scope = MutableMapping[str, Any]
type Receive = Callable[[], Awaitable[Scope]]
type Send = Callable[[Scope], Awaitable[None]]

MAX_ACTIVE_REQUESTS = 16_384
BODY_TIMEOUT_SECONDS = 10
MIN_BODY_BYTES_PER_SECOND = 10_000
MAX_BODY_BYTES_IN_MEMORY = 16 * 1024
MAX_SPOOLED_BODY_COUNT = 256  # each is a temporary file of up to ARGOS_MAX_BODY_BYTES
SEND_TIMEOUT_SECONDS = 60

_CONSTANT_ENVIRON = {
    "SCRIPT_NAME": "",
    "SERVER_NAME": "localhost",
    "SERVER_PORT": "80",
    "wsgi.url_scheme": "http",
    "wsgi.input": BytesIO(),
    "wsgi.errors": sys.stderr,
}


class _SpooledBody(SpooledTemporaryFile[bytes]):
    """A request body that moves to disk above MAX_BODY_BYTES_IN_MEMORY. Staff uploads are exempt from the limit."""

    _on_disk: ClassVar[set[_SpooledBody]] = set()

    def __init__(self, *, is_exempt: bool) -> None:
        super().__init__(MAX_BODY_BYTES_IN_MEMORY)
        self._is_exempt = is_exempt

    @override
    def rollover(self) -> None:
        if not (self._is_exempt or self in self._on_disk):
            if len(self._on_disk) >= MAX_SPOOLED_BODY_COUNT:
                raise UnavailableError(f"{MAX_SPOOLED_BODY_COUNT} large request bodies are in progress. Try again.")
            self._on_disk.add(self)
        super().rollover()

    @override
    def close(self) -> None:
        self._on_disk.discard(self)
        super().close()


class AsgiApplication:
    """Its lifespan runs the background services: cache refresh, relay, scheduler and, if asked, the consumers."""

    def __init__(self, *, runs_consumers: bool = True) -> None:
        self._runs_consumers = runs_consumers
        self._dispatcher = Dispatcher()
        self._services = ExitStack()
        self._refusal_pacer = RefusalPacer()
        self._active_request_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._run_lifespan(receive, send)
            return
        environ = _build_environ(scope)
        try:
            if error := await self._dispatcher.check_request(environ):
                if self._active_request_count and isinstance(error, BannedError):
                    await self._refusal_pacer.wait_for_slot()
                response = self._dispatcher.build_refusal(environ, error)
            else:
                response = await self._get_response(environ, receive)
        except Exception as failure:
            response = self._dispatcher.build_failure(environ, failure)
        headers = [(name.encode(), value.encode("latin-1")) for name, value in response.headers]
        await send({"type": "http.response.start", "status": response.status, "headers": headers})
        if isinstance(response.body, bytes):
            await send({"type": "http.response.body", "body": response.body})
            return
        async with aclosing(response.body) as chunks:
            async for chunk in chunks:
                async with asyncio.timeout(SEND_TIMEOUT_SECONDS):
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})

    async def _get_response(self, environ: WSGIEnvironment, receive: Receive) -> Response:
        self._active_request_count += 1
        try:
            if self._active_request_count > MAX_ACTIVE_REQUESTS:
                raise UnavailableError(f"{MAX_ACTIVE_REQUESTS} requests are already in progress. Try again.")
            if "CONTENT_LENGTH" not in environ and "HTTP_TRANSFER_ENCODING" not in environ:
                return await self._dispatcher.get_response(environ)
            with closing(await _receive_body(environ, receive)) as environ["wsgi.input"]:
                return await self._dispatcher.get_response(environ)
        except ArgosError as error:
            return self._dispatcher.build_refusal(environ, error)
        finally:
            self._active_request_count -= 1

    async def _run_lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        try:
            await self.start()
        except Exception as error:
            await send({"type": "lifespan.startup.failed", "message": str(error)})
            raise
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self.stop()
        await send({"type": "lifespan.shutdown.complete"})

    async def start(self) -> None:
        event_loop.adopt_running_loop()
        get_resolver().check()  # imports every view now, so that the first buyer does not wait for that
        services = run_background_services(get_enabled_actors() if self._runs_consumers else [], serves_http=True)
        await asyncio.to_thread(self._services.enter_context, services)

    async def stop(self) -> None:
        await event_loop.wait_for_tasks(timeout=settings.ARGOS_AUTHORIZER_SECONDS + 5)
        await close_http_session()
        await asyncio.to_thread(self._services.close)


def _build_environ(scope: Scope) -> WSGIEnvironment:
    environ: WSGIEnvironment = _CONSTANT_ENVIRON.copy()
    path = scope["path"]
    environ["REQUEST_METHOD"] = scope["method"]
    environ["PATH_INFO"] = path if path.isascii() else path.encode().decode("latin-1")
    environ["QUERY_STRING"] = scope["query_string"].decode("latin-1")
    environ["REMOTE_ADDR"] = scope["client"][0] if scope["client"] else ""
    for name, raw_value in scope["headers"]:
        if key := _get_environ_key(name):
            value = raw_value.decode("latin-1")
            environ[key] = f"{environ[key]}{';' if name == b'cookie' else ','}{value}" if key in environ else value
    return environ


@lru_cache(maxsize=256)
def _get_environ_key(header_name: bytes) -> str | None:
    if b"_" in header_name:  # or a client's X_Forwarded_For would be merged with the proxy's X-Forwarded-For
        return None
    key = header_name.decode("latin-1").upper().replace("-", "_")
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"


async def _receive_body(environ: WSGIEnvironment, receive: Receive) -> IO[bytes]:
    """Buffer the whole body, so that a slow sender holds no thread, and Django can read a chunked one."""
    declared_size, limit = int(environ.get("CONTENT_LENGTH", 0)), get_body_limit(environ)
    check_body_size(declared_size, limit)
    is_small = 0 < declared_size <= MAX_BODY_BYTES_IN_MEMORY
    body: IO[bytes] = BytesIO() if is_small else _SpooledBody(is_exempt=limit > settings.ARGOS_MAX_BODY_BYTES)
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS) as timeout:
            while (message := await receive())["type"] == "http.request":
                chunk_size = body.write(message.get("body", b""))
                check_body_size(size := body.tell(), limit)
                if not message.get("more_body") or 0 < declared_size == size:
                    environ["CONTENT_LENGTH"] = str(size)
                    body.seek(0)
                    return body
                timeout.reschedule((timeout.when() or 0) + chunk_size / MIN_BODY_BYTES_PER_SECOND)
            raise TimeoutError  # the client disconnected
    except BaseException as error:
        body.close()
        if isinstance(error, TimeoutError):
            raise RequestTimeoutError("The request body did not arrive completely and in time.") from None
        raise
