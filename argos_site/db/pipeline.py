"""Sends a transaction's consecutive statements to PostgreSQL in one round trip, with its BEGIN and its COMMIT.

Each round trip wakes the server and hands over the GIL, which takes longer than most statements of a small batch.
psycopg's pipeline mode does not help, because it writes to the socket once per statement.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from django.db import connection, transaction
from django.db.backends.utils import CursorWrapper
from psycopg.pq import TransactionStatus

from argos_site.db.prepared import get_session
from argos_site.db.vendor import is_sqlite

type Row = tuple[Any, ...]


@dataclass(slots=True, eq=False)
class _Statement:
    sql: str
    parameters: Sequence[Any]
    has_rows: bool = False
    rows: list[Row] | None = None  # None until it has run


class _Pipeline:
    def __init__(self, cursor: CursorWrapper) -> None:
        self.statements: list[_Statement] = []
        self.has_begun = False
        self._cursor = cursor
        self._session = get_session(cursor)

    def send_statements(self, *, commit: bool = False) -> None:
        if self.has_begun and not (self.statements or commit):
            return
        commands = [] if self.has_begun else ["BEGIN ISOLATION LEVEL READ COMMITTED"]
        statements, self.statements, self.has_begun = self.statements, [], True
        parameters, queries_by_index = list[Any](), {}
        for statement in statements:
            commands += self._session.build_commands(statement.sql)
            parameters += statement.parameters
            if statement.has_rows and not commit:  # or a decoding error would look like a failed commit
                queries_by_index[len(commands) - 1] = statement
        try:
            self._cursor.execute("; ".join([*commands, "COMMIT"] if commit else commands), parameters)
        except BaseException:
            self._session.discard_statements()
            if self._cursor.connection.info.transaction_status != TransactionStatus.INERROR:
                transaction.set_rollback(True)  # the server did not see the error, so it would commit the rest
            raise
        for index, query in queries_by_index.items():
            query.rows = self._cursor.set_result(index).fetchall()

    def iter_rows(self, statement: _Statement) -> Iterator[Row]:
        if statement in self.statements:
            self.send_statements()
        if statement.rows is None:
            raise RuntimeError("The statement has no rows, because its transaction has failed or ended.")
        yield from statement.rows

    def execute_after_statements(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        self.send_statements()
        return execute(*arguments)


_current_pipeline = ContextVar[_Pipeline | None]("current_pipeline", default=None)


@contextmanager
def pipeline_transaction() -> Iterator[None]:
    """A durable `transaction.atomic` that delays each `run_statement` until rows are read, the ORM is used, or it ends.

    Statements keep their order, but an error is raised only when they are sent. Do not use it on a request's thread,
    whose `Deadline` would not see the commit.
    """
    with transaction.atomic(durable=True):
        if is_sqlite():  # it has no round trips
            yield
            return
        with connection.cursor() as cursor:
            cursor.connection.autocommit = True  # or psycopg would send its own BEGIN, in a separate round trip
            pipeline = _Pipeline(cursor)
            with _current_pipeline.set(pipeline), connection.execute_wrapper(pipeline.execute_after_statements):
                yield
                if not transaction.get_rollback():
                    pipeline.send_statements(commit=True)


def ensure_transaction_begun() -> None:
    """Make the first round trip now, if there was none. A dead connection then fails before the COMMIT is sent."""
    if (pipeline := _current_pipeline.get()) and not pipeline.has_begun:
        pipeline.send_statements()


def run_statement(sql: str, parameters: Sequence[Any] = ()) -> None:
    """Run a SELECT, INSERT, UPDATE or DELETE.

    Outside `pipeline_transaction` it runs at once. Inside, it is prepared, so values belong in `parameters`.
    """
    if pipeline := _current_pipeline.get():
        pipeline.statements.append(_Statement(sql, parameters))
    else:
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters)


def fetch_rows(sql: str, parameters: Sequence[Any] = ()) -> Iterator[Row]:
    """`run_statement` for a statement that returns rows. It runs whether or not they are read."""
    if pipeline := _current_pipeline.get():
        pipeline.statements.append(statement := _Statement(sql, parameters, has_rows=True))
        return pipeline.iter_rows(statement)
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return iter(cursor.fetchall())
