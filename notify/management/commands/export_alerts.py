from argparse import ArgumentParser
from typing import Any

from argos_site.core.datetimes import parse_utc_datetime
from argos_site.management.arguments import make_argument_type
from argos_site.management.base import DatabaseCommand
from notify.alerts.archive import EXPORT_FORMATS, find_alerts


class Command(DatabaseCommand):
    help = "Print the alert archive, newest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--format", choices=EXPORT_FORMATS, default="csv", help="the output format (default: %(default)s)"
        )
        parser.add_argument("--type", default="", help="only alerts of this type, such as 'DDoS Attack'")
        parser.add_argument("--severity", default="", help="only alerts of this severity, such as CRITICAL")
        parser.add_argument("--address", default="", help="only alerts about this IP address or CIDR range")
        parser.add_argument(
            "--since",
            type=make_argument_type(parse_utc_datetime),
            metavar="TIME",
            help="start date or time (inclusive); UTC unless it has an offset",
        )
        parser.add_argument(
            "--until",
            type=make_argument_type(parse_utc_datetime),
            metavar="TIME",
            help="end date or time (exclusive); UTC unless it has an offset",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        alerts = find_alerts(**{name: options[name] for name in ("type", "severity", "address", "since", "until")})
        self.print_export(EXPORT_FORMATS[options["format"]](alerts))
