from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from argos_site.management.base import DatabaseCommand, get_operator_name
from orders.lifecycle.erasure import erase_buyer


class Command(DatabaseCommand):
    help = "Erase one buyer's personal data. Exit 1 if the buyer has an open order or draw entry, or is unknown."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email", help="the e-mail address given at checkout")

    def handle(self, *args: Any, email: str, **options: Any) -> None:
        result = erase_buyer(email=email, performed_by=get_operator_name())
        if result.open_order_ids or result.open_entry_ids:
            raise CommandError(result.describe())
        if not (result.erased_order_ids or result.erased_entry_ids):
            raise CommandError("No order has this e-mail address.")
        self.stdout.write(result.describe())
