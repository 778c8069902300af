from argparse import ArgumentParser
from typing import Any

from argos_site.management.arguments import add_duration_and_reason_options
from argos_site.management.base import DatabaseCommand, get_operator_name
from sentinel.bans import allowlist
from sentinel.models import TARGET_HELP, AllowedAddress


class Command(DatabaseCommand):
    help = "List, add or remove the addresses that are never limited or banned."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subcommands = parser.add_subparsers(dest="subcommand", required=True)
        subcommands.add_parser("list", help="list the active entries")
        add_parser = subcommands.add_parser("add", help="exempt an address or a range from every limit and ban")
        add_parser.add_argument("target", help=TARGET_HELP)
        add_duration_and_reason_options(add_parser)
        subcommands.add_parser("remove", help="remove an entry").add_argument(
            "target", help="the target that `list` prints"
        )

    def handle(self, *args: Any, subcommand: str, **options: Any) -> None:
        match subcommand:
            case "list":
                columns = ["target", "expires_at", "created_by", "reason"]
                self.print_table(
                    [name.upper() for name in columns], AllowedAddress.objects.active().values_list(*columns)
                )
            case "add":
                entry = allowlist.add_to_allowlist(
                    target=options["target"],
                    seconds=options["seconds"],
                    reason=options["reason"],
                    performed_by=get_operator_name(),
                )
                self.stdout.write(f"Allowed {entry}.")
            case "remove":
                allowlist.remove_from_allowlist(target=options["target"])
                self.stdout.write("Removed.")
