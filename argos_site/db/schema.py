"""Inspect the configured database without creating or migrating it."""

from itertools import cycle
from pathlib import Path

from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, connection

from argos_site.core.errors import UnavailableError
from argos_site.db.vendor import is_sqlite


class SchemaError(UnavailableError):
    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(f"{problem} {fix}")
        self.problem = problem
        self.fix = fix


class MissingDatabaseError(SchemaError):
    def __init__(self) -> None:
        super().__init__(
            f"There is no Argos database at {describe_database()}.",
            "Set ARGOS_DATA_DIR or DATABASE_URL to the server's value, or create a database with `argos migrate`.",
        )


def describe_database() -> str:
    """Return the SQLite path, or the PostgreSQL URL without credentials."""
    config = connection.settings_dict
    if is_sqlite():
        return str(get_sqlite_path() or config["NAME"])
    hosts_and_ports = zip(config["HOST"].split(","), cycle(str(config["PORT"]).split(",")), strict=False)
    addresses = ",".join(f"{host}:{port}" if port else host for host, port in hosts_and_ports)
    return f"postgres://{addresses}/{config['NAME']}"


def get_sqlite_path() -> Path | None:
    """Return None for PostgreSQL and for an in-memory test database."""
    name = str(connection.settings_dict["NAME"])
    is_file = is_sqlite() and name != ":memory:" and "mode=memory" not in name
    return Path(name).absolute() if is_file else None


def is_sqlite_file_missing() -> bool:
    """Check this before connecting, because SQLite creates a missing file."""
    path = get_sqlite_path()
    return path is not None and not path.exists()


def has_schema() -> bool:
    return not is_sqlite_file_missing() and "django_migrations" in connection.introspection.table_names()


def needs_migration(alias: str = DEFAULT_DB_ALIAS) -> bool:
    try:
        call_command("migrate", "--check", database=alias, verbosity=0)
    except SystemExit:
        return True
    return False


def require_database() -> None:
    if not has_schema():
        raise MissingDatabaseError


def require_current_schema() -> None:
    require_database()
    if needs_migration():
        raise SchemaError(
            f"The schema of {describe_database()} is out of date.", "Run `argos migrate`, or restart `argos serve`."
        )
