from collections.abc import Callable
from typing import Any, override

from django.db import InternalError, OperationalError
from django.db.backends.postgresql import base
from psycopg.errors import ReadOnlySqlTransaction

from argos_site.db.backends.base import DeadlineDatabaseWrapper
from argos_site.db.backends.postgresql.watchdog import ConnectionState, watchdog


class DatabaseWrapper(DeadlineDatabaseWrapper, base.DatabaseWrapper):
    _state: ConnectionState

    @override
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        if watchdog.is_server_unresponsive:
            raise OperationalError("PostgreSQL does not respond.")
        connection = super().get_new_connection(conn_params)
        self._state = watchdog.watch_connection(connection, conn_params)
        return connection

    @override
    def execute_statement(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        self._state.record_statement_start()
        try:
            return super().execute_statement(execute, sql, *arguments)
        except InternalError as error:
            if not isinstance(error.__cause__, ReadOnlySqlTransaction):
                raise
            # After a failover this server is a replica, and a new connection may reach the primary.
            self.connection.close()
            raise OperationalError(*error.args) from error.__cause__

    @override
    def is_connection_lost(self) -> bool:
        return self.connection is None or bool(self.connection.broken)
