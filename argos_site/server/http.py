"""Runs the ASGI application on granian: in this process, or in several under granian's supervisor."""

import asyncio
import multiprocessing
import os
import resource
import signal
import socket
import threading
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import django
import uvloop
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from granian import Granian
from granian.constants import HTTPModes, Interfaces, Loops
from granian.http import HTTP1Settings
from granian.server.embed.asyncio import Server

lazy from argos_site.server import asgi_application  # it imports models, and a worker process starts without Django

SHUTDOWN_GRACE_SECONDS = 5
SERVICE_SHUTDOWN_SECONDS = 45


class Bind(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_bind(text: str) -> Bind:
    parts = urlsplit(f"//{text}")
    if not parts.hostname or not parts.port:
        raise ValueError(f"expected HOST:PORT, such as 127.0.0.1:8080, not {text!r}")
    return Bind(parts.hostname, parts.port)


def check_bind_available(bind: Bind) -> str:
    """Return the IP address to listen on. granian sets SO_REUSEPORT, so it would silently share a port in use."""
    try:
        family, *_, address = socket.getaddrinfo(*bind, type=socket.SOCK_STREAM)[0]
        with socket.create_server(address, family=family):
            return str(address[0])
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot listen on {bind}: {error}. Choose another --bind.") from None


def serve(bind: Bind, *, workers: int, runs_consumers: bool) -> None:
    with suppress(ValueError, OSError):  # each connection needs a file descriptor, and the usual limit is 1,024
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    options: dict[str, Any] = {
        "address": check_bind_available(bind),
        "port": bind.port,
        "http": HTTPModes.http1,
        "http1_settings": HTTP1Settings(header_read_timeout=30_000, max_buffer_size=64 * 1024),
        "websockets": False,
        "backlog": 8192,
        "backpressure": 2 * asgi_application.MAX_ACTIVE_REQUESTS,  # granian's own 503 has no body, so ours comes first
        "log_enabled": False,
    }
    shutdown_seconds = settings.ARGOS_AUTHORIZER_SECONDS + SHUTDOWN_GRACE_SECONDS  # enough for a checkout
    if workers == 1:
        uvloop.run(_serve_in_process(options, runs_consumers=runs_consumers, shutdown_seconds=shutdown_seconds))
        return
    supervisor = Granian(
        "argos_site.asgi:application",
        interface=Interfaces.ASGI,
        workers=workers,
        loop=Loops.uvloop,
        respawn_failed_workers=True,
        workers_kill_timeout=shutdown_seconds + SERVICE_SHUTDOWN_SECONDS,
        **options,
    )
    supervisor.serve(target_loader=partial(_load_worker_application, runs_consumers=runs_consumers), wrap_loader=False)


async def _serve_in_process(options: dict[str, Any], *, runs_consumers: bool, shutdown_seconds: int) -> None:
    application = asgi_application.AsgiApplication(runs_consumers=runs_consumers)
    stop_requested = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop_requested.set)
    await application.start()  # not through the lifespan protocol, so that an error reaches the command line
    server = Server(application, interface=Interfaces.ASGINL, **options)
    serving = asyncio.create_task(server.serve())
    serving.add_done_callback(lambda _: stop_requested.set())
    await stop_requested.wait()
    server.stop()
    await asyncio.wait([serving], timeout=shutdown_seconds)
    await application.stop()
    if not serving.done():
        os._exit(0)  # granian waits for every request, even one that its client will never finish
    serving.result()


def _load_worker_application(*, runs_consumers: bool) -> asgi_application.AsgiApplication:
    django.setup(set_prefix=False)
    threading.Thread(target=_terminate_with_supervisor, daemon=True).start()
    return asgi_application.AsgiApplication(runs_consumers=runs_consumers)


def _terminate_with_supervisor() -> None:
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGTERM)
