from argparse import ArgumentParser
from typing import Any

from argos_site.management.arguments import add_duration_and_reason_options
from argos_site.management.base import DatabaseCommand, get_operator_name
from orders.checkout.blocked_cards import block_card, unblock_card
from orders.models import BlockedCard


class Command(DatabaseCommand):
    help = "List, add or remove the cards that checkout refuses."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subcommands = parser.add_subparsers(dest="subcommand", required=True)
        subcommands.add_parser("list", help="list the blocked cards")
        add_parser = subcommands.add_parser("add", help="block a card")
        card = add_parser.add_mutually_exclusive_group(required=True)
        card.add_argument("--order", dest="order_id", type=int, help="block the last card tried for this order")
        card.add_argument("--fingerprint", default="", help="block the card that has this fingerprint")
        add_duration_and_reason_options(add_parser)
        remove_parser = subcommands.add_parser("remove", help="unblock a card")
        remove_parser.add_argument("fingerprint", help="the fingerprint that `list` prints")

    def handle(self, *args: Any, subcommand: str, **options: Any) -> None:
        match subcommand:
            case "list":
                columns = ["fingerprint", "last_four", "expires_at", "created_by", "reason"]
                self.print_table([name.upper() for name in columns], BlockedCard.objects.active().values_list(*columns))
            case "add":
                arguments = {name: options[name] for name in ("order_id", "fingerprint", "seconds", "reason")}
                block = block_card(**arguments, performed_by=get_operator_name())
                self.stdout.write(f"Blocked the card ending {block.last_four}, with fingerprint {block.fingerprint}.")
            case "remove":
                unblock_card(fingerprint=options["fingerprint"], performed_by=get_operator_name())
                self.stdout.write("Unblocked.")
