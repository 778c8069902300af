from collections.abc import Iterator

from django.conf import settings
from django.contrib.auth.models import User
from django.core import checks
from django.db import OperationalError, connection

from argos_site.core.environment.encryption import find_unencrypted_passwords
from argos_site.db import schema
from argos_site.db.locks import open_unpooled_connection
from argos_site.db.vendor import is_sqlite
from argos_site.runtime import heartbeats
from argos_site.runtime.diagnostics import Finding, examination, make_warning
from argos_site.server import secret_key


@examination("Settings")
def check_settings() -> Iterator[Finding]:
    for message in checks.run_checks(databases=[]):
        yield Finding(message.msg, message.hint or "See docs/reference/settings.md.", message.is_serious())
    for name, tls_syntax in find_unencrypted_passwords():
        yield make_warning(
            f"{name} has credentials for another host, and does not require TLS.",
            f"Use {tls_syntax}, unless the network between the hosts is private.",
        )
    if settings.ARGOS_TRUSTED_PROXIES is None:
        yield Finding(
            "Loopback and private addresses are never limited or banned, because they may be your proxy.",
            "Set ARGOS_TRUSTED_PROXIES to your proxies' CIDRs, or to `none`.",
            is_fault=bool(settings.ARGOS_PUBLIC_URL),  # behind a proxy, no client of a public shop would be limited
        )


@examination("Database")
def check_database() -> Iterator[Finding]:
    try:
        if not is_sqlite():
            open_unpooled_connection().close()
        schema.require_current_schema()
    except OperationalError as error:
        yield Finding(
            f"Cannot connect to {schema.describe_database()}: {error}", "Start the database, or correct DATABASE_URL."
        )
        return
    except schema.SchemaError as error:
        yield Finding(error.problem, error.fix)
        return
    if not is_sqlite():
        with connection.cursor() as cursor:
            cursor.execute("SHOW transaction_read_only")
            if cursor.fetchone() == ("on",):
                yield Finding("The database is read-only, so Argos cannot sell.", "Point DATABASE_URL at the primary.")
            cursor.execute(
                "SELECT name FROM pg_settings WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off'"
            )
            for (name,) in cursor.fetchall():
                yield Finding(f"{name} is off, so a crash can lose confirmed sales.", "Turn it on in postgresql.conf.")
    if secret_key.has_secret_key_mismatch():
        yield Finding(secret_key.MISMATCH_PROBLEM, secret_key.MISMATCH_FIX)
    if not User.objects.filter(is_staff=True, is_active=True).exists():
        yield make_warning("Nobody can log in to the admin.", "Run `argos createsuperuser`.")
    if not heartbeats.get_live_processes().exists():
        yield make_warning("No Argos process is running on this database.", "Start `argos serve`.")
    elif not heartbeats.get_live_processes().filter(serves_http=True).exists():
        yield Finding("Argos processes are running, but none serves HTTP.", "Start `argos serve`.")
