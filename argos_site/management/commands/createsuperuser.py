from typing import Any

from django.contrib.auth.management.commands import createsuperuser

from argos_site.management.base import DatabaseCommand
from argos_site.server import startup


class Command(DatabaseCommand, createsuperuser.Command):
    help = "Migrate the database, then create a user who has every permission in the admin."

    def prepare_database(self, options: dict[str, Any]) -> None:
        startup.apply_migrations()
