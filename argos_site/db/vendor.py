from functools import cache

from django.db import connection


@cache  # each use of `connection` is a slow thread-local lookup
def is_sqlite() -> bool:
    """The database is PostgreSQL otherwise."""
    return connection.vendor == "sqlite"
