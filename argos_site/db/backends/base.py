import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, override

from django.db import Error
from django.db.backends.base.base import BaseDatabaseWrapper

from argos_site.db.deadlines import Deadline, current_deadline

_WRITE_STATEMENT = re.compile(r"\s*(INSERT|UPDATE|DELETE|WITH)\b", re.IGNORECASE)


class DeadlineDatabaseWrapper(BaseDatabaseWrapper):
    """Reports each commit to `current_deadline`, and refuses statements and commits once that has expired."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._has_uncommitted_writes = False
        self.execute_wrappers.append(self.execute_statement)

    def execute_statement(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        if deadline := current_deadline.get():
            deadline.raise_if_expired()
            if _WRITE_STATEMENT.match(str(sql)):
                if not self.in_atomic_block:
                    with self._track_commit(deadline):
                        return execute(sql, *arguments)
                self._has_uncommitted_writes = True
        return execute(sql, *arguments)

    @override
    def commit(self) -> None:
        has_writes, self._has_uncommitted_writes = self._has_uncommitted_writes, False
        if has_writes and (deadline := current_deadline.get()):
            with self._track_commit(deadline):
                super().commit()
        else:
            super().commit()

    @override
    def rollback(self) -> None:
        self._has_uncommitted_writes = False
        super().rollback()

    def is_connection_lost(self) -> bool:
        """Return whether a commit that raised may nevertheless have succeeded."""
        return False

    @contextmanager
    def _track_commit(self, deadline: Deadline) -> Iterator[None]:
        deadline.begin_commit()
        try:
            yield
        except Error:
            if not self.is_connection_lost():
                deadline.discard_commit()
            raise
