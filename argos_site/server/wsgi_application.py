"""Argos under a WSGI server, such as gunicorn or `runserver`. Each request holds one of that server's threads."""

import atexit
import threading
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import ExitStack
from http.client import responses
from tempfile import SpooledTemporaryFile
from typing import IO
from wsgiref.types import StartResponse, WSGIEnvironment

from django.conf import settings
from django.db import connections

from argos_site.bus.actors import get_enabled_actors
from argos_site.core.errors import ArgosError
from argos_site.db.locks import acquire_process_lock
from argos_site.db.schema import require_current_schema
from argos_site.runtime.event_loop import run_coroutine
from argos_site.runtime.http_client import close_http_session
from argos_site.server import background
from argos_site.server.dispatcher import Dispatcher, check_body_size, get_body_limit
from argos_site.server.responses import Response

CHUNK_BYTES = 64 * 1024


class WsgiApplication:
    def __init__(self) -> None:
        self._dispatcher = Dispatcher()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        is_head = environ["REQUEST_METHOD"] == "HEAD"
        try:
            response = self.get_response(environ)
        except ArgosError as error:
            response = self._dispatcher.build_refusal(environ, error)
        except Exception as failure:
            response = self._dispatcher.build_failure(environ, failure)
        if isinstance(response.body, bytes) and not any(name == "Content-Length" for name, _ in response.headers):
            response.headers.append(("Content-Length", str(len(response.body))))
        start_response(f"{response.status} {responses.get(response.status, '')}", response.headers)
        if isinstance(response.body, bytes):
            return [] if is_head else [response.body]
        return _iter_chunks(response.body, is_head=is_head)

    def get_response(self, environ: WSGIEnvironment) -> Response:
        if error := run_coroutine(self._dispatcher.check_request(environ)):
            raise error
        with SpooledTemporaryFile(CHUNK_BYTES) as body:
            _buffer_body(environ, body)
            return run_coroutine(self._dispatcher.get_response(environ))


class WsgiApplicationWithServices(WsgiApplication):
    """Starts the background services at its first request, because a WSGI server may fork after importing it."""

    def __init__(self) -> None:
        super().__init__()
        self._start_lock = threading.Lock()
        self._is_started = False

    def get_response(self, environ: WSGIEnvironment) -> Response:
        with self._start_lock:
            if not self._is_started:
                try:
                    require_current_schema()
                    _start_services()
                finally:
                    connections.close_all()
                self._is_started = True
        return super().get_response(environ)


def _start_services() -> None:
    services = ExitStack()
    atexit.register(services.close)
    services.enter_context(background.run_local_services())
    services.callback(lambda: run_coroutine(close_http_session()))

    def start_bus_services() -> None:
        if not settings.ARGOS_BROKER_URL:  # one worker runs the in-memory bus, and the others wait to replace it
            services.enter_context(acquire_process_lock("memory-bus", wait=True))
        services.enter_context(background.run_bus_services(get_enabled_actors(), serves_http=True))
        connections.close_all()

    threading.Thread(target=start_bus_services, name="bus start-up", daemon=True).start()


def _buffer_body(environ: WSGIEnvironment, body: IO[bytes]) -> None:
    """Replace `wsgi.input` with a copy in `body`, which Django can read even if the request was chunked."""
    limit = get_body_limit(environ)
    declared_size = int(environ.get("CONTENT_LENGTH") or 0)
    check_body_size(declared_size, limit)
    max_size = declared_size or (limit + 1 if environ.get("wsgi.input_terminated") else 0)
    while body.tell() < max_size and (chunk := environ["wsgi.input"].read(min(CHUNK_BYTES, max_size - body.tell()))):
        body.write(chunk)
    check_body_size(body.tell(), limit)
    environ["wsgi.input"], environ["CONTENT_LENGTH"] = body, str(body.tell())
    body.seek(0)


def _iter_chunks(chunks: AsyncGenerator[bytes], *, is_head: bool) -> Iterator[bytes]:
    async def read_chunk() -> bytes | None:
        return await anext(chunks, None)

    async def close_chunks() -> None:
        await chunks.aclose()

    try:
        while (chunk := run_coroutine(read_chunk())) is not None and not is_head:
            yield chunk
    finally:
        run_coroutine(close_chunks())
