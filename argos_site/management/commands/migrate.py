from typing import Any

from django.core.management.commands import migrate

from argos_site.db import schema
from argos_site.server import startup


class Command(migrate.Command):
    help = "Create the database, or bring its schema up to date."

    def execute(self, *args: Any, **options: Any) -> str | None:
        if not (options["check_unapplied"] or options["plan"]):
            startup.create_database_directory()
        elif schema.is_sqlite_file_missing():
            raise schema.MissingDatabaseError
        return super().execute(*args, **options)
