from argparse import ArgumentParser
from operator import attrgetter
from typing import Any

from argos_site.management.arguments import add_duration_and_reason_options
from argos_site.management.base import DatabaseCommand, get_operator_name
from sentinel.bans import overlaps, service
from sentinel.bans.export import FORMATS, export_bans
from sentinel.models import TARGET_HELP, Ban


class Command(DatabaseCommand):
    help = "List, add, remove or export bans."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subcommands = parser.add_subparsers(dest="subcommand", required=True)
        subcommands.add_parser("list", help="list the active bans")
        add_parser = subcommands.add_parser("add", help="ban an address or a range")
        add_parser.add_argument("target", help=TARGET_HELP)
        add_duration_and_reason_options(add_parser, default_duration="10m")
        remove_parser = subcommands.add_parser("remove", help="lift a ban, and reset the client's counters")
        remove_parser.add_argument("target", help="the target that `list` prints")
        export = subcommands.add_parser("export", help="print a deny list for a reverse proxy")
        export.add_argument(
            "--format",
            choices=FORMATS,
            default="nginx",
            help="nginx prints deny directives, and plain one target per line (default: %(default)s)",
        )

    def handle(self, *args: Any, subcommand: str, **options: Any) -> None:
        match subcommand:
            case "list":
                columns = ["target", "rule", "reference", "expires_at", "created_by", "reason"]
                allowlist, bans = overlaps.load_allowlist(), Ban.objects.active().iterator()
                rows = [[*attrgetter(*columns)(ban), overlaps.describe_state(ban, allowlist)] for ban in bans]
                self.print_table([name.upper() for name in [*columns, "state"]], rows)
            case "add":
                ban = service.add_ban(
                    target=options["target"],
                    seconds=options["seconds"],
                    reason=options["reason"],
                    performed_by=get_operator_name(),
                )
                self.stdout.write(f"Banned {ban} until {ban.expires_at:%Y-%m-%d %H:%M:%S} UTC.")
                if overlaps.is_allowlisted(ban.target):
                    self.stdout.write("The allowlist overrides this ban.")
            case "remove":
                lifted_ban = service.lift_ban(target=options["target"], performed_by=get_operator_name())
                self.stdout.write(" ".join(["Lifted.", *overlaps.describe_remaining_refusals(lifted_ban)]))
            case "export":
                self.print_export(export_bans(options["format"]))
