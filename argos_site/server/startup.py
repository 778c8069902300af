"""Start-up steps of commands: validate the configuration, and create or migrate the database."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command

from argos_site.db import schema
from argos_site.db.locks import acquire_process_lock
from argos_site.server.secret_key import require_shared_secret_key


def create_database_directory() -> None:
    if path := schema.get_sqlite_path():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)


def apply_migrations() -> None:
    """Create the database, or bring its schema up to date."""
    with _acquire_migration_lock():
        if not schema.has_schema() or schema.needs_migration():
            call_command("migrate", interactive=False, verbosity=0)


def prepare_service() -> None:
    """Prepare the database for a long-running command."""
    apply_migrations()
    require_shared_secret_key()


def create_database_if_missing() -> bool:
    """Return whether a database was created. An existing one is never migrated."""
    with _acquire_migration_lock():
        if schema.has_schema():
            return False
        call_command("migrate", interactive=False, verbosity=0)
        return True


@contextmanager
def _acquire_migration_lock() -> Iterator[None]:
    create_database_directory()
    with acquire_process_lock("migrate", wait=True):
        str(settings.SECRET_KEY)  # generates the key file now, so that an unwritable directory fails at start-up
        yield


def require_broker(feature: str) -> None:
    if not settings.ARGOS_BROKER_URL:
        raise ImproperlyConfigured(
            f"{feature} needs a broker, because the in-memory bus lives inside one `argos serve` process. "
            "Set ARGOS_BROKER_URL=amqp://..., or run plain `argos serve`."
        )


@contextmanager
def acquire_memory_bus_lock() -> Iterator[None]:
    create_database_directory()
    with acquire_process_lock("memory-bus", wait=False) as is_acquired:
        if not is_acquired:
            require_broker("A second process on this database")
        yield
