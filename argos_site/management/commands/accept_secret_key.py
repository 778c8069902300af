from typing import Any

from argos_site.management.base import DatabaseCommand
from argos_site.server.secret_key import accept_secret_key


class Command(DatabaseCommand):
    help = "Rotate the secret key: make this host's key the one that every process on the database must have."

    def handle(self, *args: Any, **options: Any) -> None:
        accept_secret_key()
        self.stdout.write("The database accepts this host's secret key. Give the same key to every other host.")
