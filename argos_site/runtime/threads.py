"""Thread pools for blocking work that the event loop needs."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Literal

from django.conf import settings
from django.db import InterfaceError, OperationalError, close_old_connections

from argos_site.db import batching
from argos_site.db.deadlines import Deadline, build_database_error, current_deadline

logger = logging.getLogger(__name__)

type PoolName = Literal["api", "pages", "static"]  # separate, so that one kind of request cannot delay another


@cache
def get_thread_pool(name: PoolName) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(settings.ARGOS_HTTP_THREADS, thread_name_prefix=name)


async def run_in_thread[Result](
    function: Callable[[], Result],
    *,
    pool: PoolName = "api",
    timeout: float | None = None,
    after_result: Callable[[], None] | None = None,
) -> Result:
    """Return the function's result, or raise within `timeout` seconds, which defaults to that of a batched call.

    After `UnavailableError` the function has committed nothing, and never will. After `OutcomeUnknownError` it may
    have. `after_result` runs on the same thread once the result has been returned, and has no timeout.
    """
    loop, deadline, timeout = asyncio.get_running_loop(), Deadline(), timeout or batching.TIMEOUT_SECONDS
    future: asyncio.Future[Result] = loop.create_future()

    def call_function() -> None:
        current_deadline.set(deadline)
        try:
            deadline.raise_if_expired()
            result = function()
        except (OperationalError, InterfaceError) as error:
            if not deadline.is_expired:
                logger.error("The database failed during a request: %s", error)
                loop.call_soon_threadsafe(batching.set_outcomes, [(future, build_database_error())])
        except Exception as error:
            loop.call_soon_threadsafe(batching.set_outcomes, [(future, error)])
        else:
            loop.call_soon_threadsafe(batching.set_outcomes, [(future, result)])
            if after_result:
                after_result()
        finally:
            close_old_connections()

    def expire_call() -> None:
        if not future.done():
            deadline.expire()
            future.set_exception(deadline.build_error(f"The request did not finish within {timeout:g} s."))

    timer = loop.call_later(timeout, expire_call)
    get_thread_pool(pool).submit(contextvars.copy_context().run, call_function)
    try:
        return await future
    finally:
        timer.cancel()
