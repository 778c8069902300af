"""Responses in the form that both the ASGI and the WSGI application send."""

import asyncio
import os
import tempfile
from collections.abc import AsyncGenerator, Callable, Iterable
from typing import NamedTuple

from argos_site.runtime.threads import PoolName, run_in_thread

type Headers = list[tuple[str, str]]


class Response(NamedTuple):
    status: int
    headers: Headers
    body: bytes | AsyncGenerator[bytes]


async def get_response_from_thread(
    get_response: Callable[[], tuple[int, Headers, bytes | Iterable[bytes]]],
    *,
    pool: PoolName,
    timeout: float | None = None,
) -> Response:
    """Call blocking code for a response. An iterable body is produced on the same thread, which may hold a cursor.

    `timeout` does not apply to an iterable body, so a long export is not interrupted.
    """
    loop = asyncio.get_running_loop()
    streams: list[tuple[_Spool, Iterable[bytes]]] = []

    def produce_response() -> Response:
        status, headers, body = get_response()
        if isinstance(body, bytes):
            return Response(status, headers, body)
        streams.append((spool := _Spool(loop), body))
        return Response(status, headers, spool.read_chunks())

    def produce_body() -> None:
        for spool, body in streams:
            spool.write_chunks(body)

    return await run_in_thread(produce_response, pool=pool, timeout=timeout, after_result=produce_body)


class _Spool:
    """Buffers a streamed body in a temporary file, so that a slow reader holds no thread or database connection."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `read_chunks` closes it
        self._chunk_sizes: asyncio.Queue[int | Exception] = asyncio.Queue()  # 0 marks the end

    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        try:
            for chunk in filter(None, chunks):
                self._file.write(chunk)  # raises once the reader has gone, which ends the loop
                self._file.flush()
                self._loop.call_soon_threadsafe(self._chunk_sizes.put_nowait, len(chunk))
            self._loop.call_soon_threadsafe(self._chunk_sizes.put_nowait, 0)
        except Exception as error:
            self._loop.call_soon_threadsafe(self._chunk_sizes.put_nowait, error)
        finally:
            if close := getattr(chunks, "close", None):  # as PEP 3333 requires
                close()

    async def read_chunks(self) -> AsyncGenerator[bytes]:
        with self._file:
            offset = 0
            while size := await self._chunk_sizes.get():
                if isinstance(size, Exception):
                    raise size
                yield os.pread(self._file.fileno(), size, offset)
                offset += size
