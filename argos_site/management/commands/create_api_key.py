from argparse import ArgumentParser
from typing import Any

from argos_site.caches.api_keys import create_api_key
from argos_site.management.base import DatabaseCommand
from argos_site.models import ApiKey


class Command(DatabaseCommand):
    help = "Create an API key and print it. It cannot be shown again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="who or what will use the key")
        parser.add_argument(
            "--scope",
            choices=ApiKey.Scope.values,
            required=True,
            help="the calls that the key can make; admin allows all",
        )

    def may_create_database(self, options: dict[str, Any]) -> bool:
        return True

    def handle(self, *args: Any, name: str, scope: str, **options: Any) -> None:
        _, secret = create_api_key(name=name, scope=scope)
        self.stdout.write(secret)
