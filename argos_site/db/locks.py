"""Locks shared by all processes on one database."""

import math
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import Any

import filelock
import psycopg
from django.db import OperationalError, connection

from argos_site.db.pipeline import run_statement
from argos_site.db.schema import get_sqlite_path
from argos_site.db.vendor import is_sqlite

POLL_INTERVAL_SECONDS = 0.25

_DJANGO_ONLY_OPTIONS = {"pool", "assume_role", "isolation_level", "server_side_binding"}


def acquire_process_lock(name: str, *, wait: bool, timeout_seconds: float = math.inf) -> AbstractContextManager[bool]:
    """Yield whether the lock was acquired. It is released when the block ends or the process dies.

    With `wait`, retry for up to `timeout_seconds`.
    """
    timeout_seconds = timeout_seconds if wait else 0
    if not is_sqlite():
        return _acquire_advisory_lock(name, timeout_seconds)
    if path := get_sqlite_path():
        return _acquire_file_lock(f"{path}.{name}.lock", timeout_seconds)
    return nullcontext(True)  # no other process can open an in-memory database


def acquire_transaction_lock(name: str) -> None:
    """Wait for a lock that lasts until the transaction ends. SQLite's transaction already excludes other writers."""
    if not is_sqlite():
        run_statement(f"SELECT pg_advisory_xact_lock({zlib.crc32(name.encode()):d})")


def open_unpooled_connection() -> psycopg.Connection[Any]:
    """Connect to PostgreSQL directly. Unlike the pool, this reports why a connection failed."""
    config = connection.settings_dict
    parameters = {key.lower(): config[key] for key in ("USER", "PASSWORD", "HOST", "PORT") if config[key]}
    parameters |= {key: value for key, value in config["OPTIONS"].items() if key not in _DJANGO_ONLY_OPTIONS}
    parameters["prepare_threshold"] = None  # as Django does: PgBouncer may not support prepared statements
    try:
        return psycopg.connect(dbname=config["NAME"], autocommit=True, **parameters)
    except psycopg.OperationalError as error:
        raise OperationalError(*error.args) from error


@contextmanager
def _acquire_file_lock(path: str, timeout_seconds: float) -> Iterator[bool]:
    try:
        lock = filelock.FileLock(path).acquire(timeout=timeout_seconds)
    except filelock.Timeout:
        lock = None
    with lock or nullcontext():
        yield lock is not None


@contextmanager
def _acquire_advisory_lock(name: str, timeout_seconds: float) -> Iterator[bool]:
    """Hold the lock in an open transaction, because PgBouncer would leak a session-level lock to its next client."""
    deadline = time.monotonic() + timeout_seconds
    with closing(open_unpooled_connection()) as session:
        # Polling, because a blocked statement would keep a snapshot, and VACUUM could remove no newer dead row.
        while not (is_acquired := _try_advisory_lock(session, name)) and time.monotonic() < deadline:
            session.rollback()
            time.sleep(POLL_INTERVAL_SECONDS)
        try:
            yield is_acquired
        finally:
            with suppress(psycopg.Error):  # a lost connection has already released the lock
                session.rollback()


def _try_advisory_lock(session: psycopg.Connection[Any], name: str) -> bool:
    """Begin a transaction. At READ COMMITTED, and with no bound parameter, it keeps no snapshot while it is idle."""
    session.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
    session.execute(
        "SELECT set_config(name, '0', true) FROM pg_settings "
        "WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')"
    )
    [(is_acquired,)] = session.execute(f"SELECT pg_try_advisory_xact_lock({zlib.crc32(name.encode()):d})")
    return bool(is_acquired)
