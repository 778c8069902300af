"""Runs repeated statements as prepared statements. For a small batch, planning takes longer than execution.

psycopg's own prepared statements cannot share a round trip, so this uses SQL's PREPARE and EXECUTE.
"""

import hashlib
import random
import re
import time
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from django.db.backends.utils import CursorWrapper

MAX_AGE_SECONDS = 2  # a plan that was made for a small table must be replaced as the table grows


class _PreparedStatement(NamedTuple):
    execute_command: str
    expires_at: float


class Session:
    def __init__(self, *, is_pooled: bool) -> None:
        self._is_pooled = is_pooled
        self._statements: dict[str, _PreparedStatement] = {}  # by SQL

    def build_commands(self, sql: str) -> list[str]:
        """Return the commands that run `sql`, of which the last returns its rows. The caller must execute them all."""
        if self._is_pooled:
            return [sql]
        if (statement := self._statements.get(sql)) and time.monotonic() < statement.expires_at:
            return [statement.execute_command]
        # A name from a counter could run another statement, if the server's session had changed unnoticed.
        name, numbers = f"argos_{hashlib.blake2s(sql.encode(), digest_size=8).hexdigest()}", count(1)
        commands = [] if self._statements else ["DEALLOCATE ALL"]
        if statement:
            commands.append(f"DEALLOCATE {name}")
        body = re.sub("%.", lambda match: "%%" if match[0] == "%%" else f"${next(numbers)}", sql)
        parameter_count = next(numbers) - 1
        arguments = f"({', '.join(['%s'] * parameter_count)})" if parameter_count else ""
        age = MAX_AGE_SECONDS * random.uniform(0.25, 1)  # or one batch would wait for all plans
        statement = self._statements[sql] = _PreparedStatement(f"EXECUTE {name}{arguments}", time.monotonic() + age)
        return [*commands, f"PREPARE {name} AS {body}", statement.execute_command]

    def discard_statements(self) -> None:
        """Call it after an error, which may have skipped a PREPARE, or come from a migration that changed a type."""
        self._statements.clear()


_sessions = WeakKeyDictionary[Any, Session]()  # by psycopg connection


def get_session(cursor: CursorWrapper) -> Session:
    if (session := _sessions.get(cursor.connection)) is None:
        session = _sessions[cursor.connection] = Session(is_pooled=_is_pooled(cursor))
    return session


def _is_pooled(cursor: CursorWrapper) -> bool:
    """A pooler such as PgBouncer reports a process id of its own, and may run each transaction in another session."""
    cursor.execute("SELECT pg_backend_pid()")
    return bool(cursor.fetchone()[0] != cursor.connection.info.backend_pid)
