"""Client-side timeouts for PostgreSQL, because a frozen server cannot enforce `statement_timeout`.

A slow statement is not a fault, so the watchdog first tests whether the server answers on a new connection.
"""

import logging
import math
import os
import socket
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from psycopg.pq import TransactionStatus

from argos_site.db.deadlines import Deadline, current_deadline

logger = logging.getLogger(__name__)

POLL_SECONDS = 1
SLOW_STATEMENT_SECONDS = 3
PING_TIMEOUT_SECONDS = 5

type Connection = psycopg.Connection[Any]


@dataclass(slots=True)
class ConnectionState:
    statement_started_at: float
    deadline: Deadline | None = None
    is_cancelled: bool = False

    def record_statement_start(self) -> None:
        self.statement_started_at, self.deadline, self.is_cancelled = time.monotonic(), current_deadline.get(), False


class Watchdog:
    def __init__(self) -> None:
        self.is_server_unresponsive = False
        self.statement_timeout = math.inf  # in seconds, for statements outside a request
        self._states = WeakKeyDictionary[Connection, ConnectionState]()
        self._parameters: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def watch_connection(self, connection: Connection, parameters: dict[str, Any]) -> ConnectionState:
        with self._lock:
            state = self._states[connection] = ConnectionState(time.monotonic())
            self._parameters = parameters
            if not (self._thread and self._thread.is_alive()):  # a fork does not copy threads
                self._thread = threading.Thread(target=self._run, name="database watchdog", daemon=True)
                self._thread.start()
        return state

    def _run(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            self._abort_overdue_statements()

    def _abort_overdue_statements(self) -> None:
        if self.is_server_unresponsive or self._get_slow_statements():
            self.is_server_unresponsive = _is_server_unresponsive(self._parameters)
        for connection, state in self._get_slow_statements():
            seconds = time.monotonic() - state.statement_started_at
            is_overdue = state.deadline.is_expired if state.deadline else seconds > self.statement_timeout
            if self.is_server_unresponsive or state.is_cancelled:
                logger.warning("Closing a database connection whose statement has waited %.0f s", seconds)
                _shut_down_socket(connection)
            elif is_overdue:
                # Only a later poll may close it: once the cancellation works, the pool gives it to another request.
                logger.warning("Cancelling a database statement that has waited %.0f s", seconds)
                state.is_cancelled = True
                with suppress(psycopg.Error):
                    connection.cancel_safe(timeout=PING_TIMEOUT_SECONDS)

    def _get_slow_statements(self) -> list[tuple[Connection, ConnectionState]]:
        cutoff = time.monotonic() - SLOW_STATEMENT_SECONDS
        with self._lock:
            return [
                (connection, state)
                for connection, state in self._states.items()
                if state.statement_started_at < cutoff and _is_waiting(connection)
            ]


def _is_waiting(connection: Connection) -> bool:
    return connection.info.transaction_status == TransactionStatus.ACTIVE


def _is_server_unresponsive(parameters: dict[str, Any]) -> bool:
    """A refusal, such as "too many clients", is a response. The query is needed because PgBouncer accepts anyway."""
    started_at = time.monotonic()
    try:
        options: dict[str, Any] = parameters | {"connect_timeout": PING_TIMEOUT_SECONDS, "autocommit": True}
        with closing(psycopg.connect(**options)) as connection:
            timer = threading.Timer(PING_TIMEOUT_SECONDS, _shut_down_socket, [connection])
            timer.start()
            try:
                connection.execute("SELECT 1")
            finally:
                timer.cancel()
    except psycopg.Error as error:
        has_timed_out = time.monotonic() - started_at >= PING_TIMEOUT_SECONDS
        return has_timed_out or isinstance(error, psycopg.errors.ConnectionTimeout)
    return False


def _shut_down_socket(connection: Connection) -> None:
    """Make the thread that waits on `connection` raise OperationalError. Closing it from here would be unsafe."""
    with suppress(psycopg.Error, OSError), socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
        duplicate.shutdown(socket.SHUT_RDWR)


watchdog = Watchdog()
