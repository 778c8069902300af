"""The process's one event loop: the server's under ASGI, and otherwise a thread that starts on first use."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any

import uvloop
from django.db import connection
from django.db.transaction import TransactionManagementError

from argos_site.db.deadlines import current_deadline

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_tasks: set[asyncio.Task[Any]] = set()


def adopt_running_loop() -> None:
    global _loop
    _loop = asyncio.get_running_loop()


def run_coroutine[Result](coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Run an async use case from a thread, such as a command, a job or an admin page, and wait for its result."""
    if connection.in_atomic_block:
        coroutine.close()
        raise TransactionManagementError(
            "An async use case commits on another connection, so it cannot run inside atomic()."
        )
    if deadline := current_deadline.get():
        deadline.begin_commit()  # the use case may commit on another thread
    return asyncio.run_coroutine_threadsafe(coroutine, _get_or_start_loop()).result()


def start_task[Result](coroutine: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
    """Start work that outlives its request, and that a graceful shutdown waits for."""
    task = asyncio.create_task(coroutine)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


async def wait_for_tasks(*, timeout: float) -> None:
    if _tasks:
        await asyncio.wait(_tasks, timeout=timeout)


def _get_or_start_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None or _loop.is_closed():
            _loop = uvloop.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="event loop", daemon=True).start()
        return _loop
