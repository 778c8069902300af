from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import Group, Permission
from django.contrib.contenttypes.models import ContentType
from django.core.management.base import CommandError
from django.db import connection, connections, transaction
from django.db.models import Model

from argos_site.db import schema
from argos_site.db.vendor import is_sqlite
from argos_site.management.base import DatabaseCommand
from argos_site.models import Process
from argos_site.runtime import heartbeats
from argos_site.server import startup

EMBEDDED = "embedded"
MODELS_POPULATED_BY_MIGRATE = (ContentType, Permission, Group, Group.permissions.through)


def find_table_in_use(models: list[type[Model]]) -> str | None:
    """Return a PostgreSQL table whose rows differ from those that `migrate` creates."""
    for model in models:
        if model not in MODELS_POPULATED_BY_MIGRATE and model._base_manager.exists():
            return model._meta.db_table
    for model, key in ((ContentType, ["app_label", "model"]), (Permission, ["content_type__app_label", "codename"])):
        if set(model._base_manager.values_list(*key)) - set(model._base_manager.using(EMBEDDED).values_list(*key)):
            return model._meta.db_table
    default_grants = {
        (group_name, app.label, codename)
        for app in apps.get_app_configs()
        for group_name, codenames in getattr(app, "roles", {}).items()
        for codename in codenames
    }
    grants = Group.objects.values_list("name", "permissions__content_type__app_label", "permissions__codename")
    return Group._meta.db_table if set(grants) != default_grants else None


class Command(DatabaseCommand):
    help = "Copy everything from the SQLite file in ARGOS_DATA_DIR into a new PostgreSQL database."

    def prepare_database(self, options: dict[str, Any]) -> None:
        self.open_embedded_database()
        startup.apply_migrations()

    def handle(self, *args: Any, **options: Any) -> None:
        models = [model for model in apps.get_models(include_auto_created=True) if model._meta.managed]
        tables = ", ".join(model._meta.db_table for model in models)
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(f"LOCK TABLE {tables}")  # so that no row is committed between the check and TRUNCATE
            if used_table := find_table_in_use(models):
                raise CommandError(
                    f"The PostgreSQL database is already in use: {used_table} has data. Copy into a new one."
                )
            cursor.execute(f"TRUNCATE {tables}")
            row_count = sum(self.copy_table(model) for model in models if model is not Process)
            self.copy_sequences()
        self.stdout.write(f"Copied {row_count} rows.")

    def open_embedded_database(self) -> None:
        path = settings.ARGOS_DATA_DIR / "argos.sqlite3"
        if is_sqlite() or not path.exists():
            raise CommandError(
                f"Set DATABASE_URL to PostgreSQL, and ARGOS_DATA_DIR to the SQLite file's directory (tried {path})."
            )
        sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": path}
        # Django documents no way to add an alias at run time. In DATABASES, other commands would create the file.
        connections.settings[EMBEDDED] = connections.configure_settings({"default": sqlite})["default"]
        if schema.needs_migration(EMBEDDED):
            raise CommandError(f"{path} is from an older Argos. Run `argos migrate` without DATABASE_URL first.")
        if heartbeats.get_live_processes().using(EMBEDDED).exists():
            raise CommandError("Argos is still running on the SQLite file. Stop it first.")

    def copy_table(self, model: type[Model]) -> int:
        fields, count = model._meta.concrete_fields, 0
        columns = ", ".join(f'"{field.column}"' for field in fields)
        rows: Iterator[Any] = model._base_manager.using(EMBEDDED).values_list(*(f.attname for f in fields)).iterator()
        with connection.cursor() as cursor, cursor.copy(f"COPY {model._meta.db_table} ({columns}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(
                    [field.get_db_prep_save(value, connection) for field, value in zip(fields, row, strict=True)]
                )
                count += 1
        return count

    def copy_sequences(self) -> None:
        """Copy SQLite's sequence values, not the highest remaining ids, so that no deleted id is reused."""
        with connections[EMBEDDED].cursor() as source, connection.cursor() as target:
            source.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0 AND name != 'django_migrations'")
            for table, last_id in source.fetchall():
                target.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, last_id])
