import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from django.core.management.base import BaseCommand

from argos_site.audit import bind_operator
from argos_site.db import schema
from argos_site.models import AuditEntry
from argos_site.server import startup


def get_operator_name() -> str:
    """Return the operating-system user, for audit records."""
    return f"{os.environ.get('SUDO_USER') or os.environ.get('USER') or os.getuid()} (command line)"


def escape_control_characters(text: str) -> str:
    """Escape untrusted `text`, so that it cannot send control sequences to the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def _format_cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return "-" if value is None else escape_control_characters(str(value))


class ServiceCommand(BaseCommand):
    """A long-running command. It validates its options, and then calls `startup.prepare_service`."""

    def get_check_kwargs(self, options: dict[str, Any]) -> dict[Any, Any]:
        return {"databases": []}  # the database may not exist yet


class TableCommand(BaseCommand):
    """A short command that does not need a database."""

    requires_system_checks = []  # they import every view, which would double the command's time

    def print_export(self, lines: Iterable[str]) -> None:
        """Print the content of a file, as UTF-8 in any locale."""
        self.configure_stdout(encoding="utf-8")
        self.stdout.writelines(lines)

    def configure_stdout(self, **options: str) -> None:
        if reconfigure := getattr(self.stdout, "reconfigure", None):  # `call_command` can pass a StringIO
            reconfigure(**options)

    def print_table(self, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Print aligned columns that `grep` and `awk` can read."""
        lines = [list(headers), *([_format_cell(cell) for cell in row] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            self.stdout.write("  ".join(map(str.ljust, line, widths, strict=False)).rstrip())


class DatabaseCommand(TableCommand):
    """A command that fails unless the database exists and its schema is up to date."""

    def may_create_database(self, options: dict[str, Any]) -> bool:
        return False

    def prepare_database(self, options: dict[str, Any]) -> None:
        if self.may_create_database(options) and startup.create_database_if_missing():
            self.stderr.write(f"Created a new database at {schema.describe_database()}.", self.style.WARNING)
        else:
            schema.require_current_schema()

    def execute(self, *args: Any, **options: Any) -> str | None:
        self.prepare_database(options)
        with bind_operator(get_operator_name(), AuditEntry.Interface.COMMAND):
            return super().execute(*args, **options)
