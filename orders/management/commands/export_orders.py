from argparse import ArgumentParser
from typing import Any

from argos_site.core.datetimes import parse_utc_datetime
from argos_site.management.arguments import make_argument_type
from argos_site.management.base import DatabaseCommand
from orders.lifecycle.export import EXPORT_FORMATS
from orders.lifecycle.queries import filter_orders
from orders.models import Order


class Command(DatabaseCommand):
    help = "Print orders with their buyers and lines, oldest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--format",
            choices=EXPORT_FORMATS,
            default="csv",
            help="csv has one row per order line, and jsonl one line per order (default: %(default)s)",
        )
        parser.add_argument(
            "--status", choices=Order.Status.values, metavar="STATUS", help="only orders with this status: %(choices)s"
        )
        parser.add_argument("--email", help="only this buyer's orders")
        for name, meaning in [("since", "created at or after"), ("until", "created before")]:
            parser.add_argument(
                f"--{name}",
                type=make_argument_type(parse_utc_datetime),
                metavar="TIME",
                help=f"only orders {meaning} this date or time; UTC unless it has an offset",
            )

    def handle(self, *args: Any, **options: Any) -> None:
        orders = filter_orders(**{name: options[name] for name in ("status", "email", "since", "until")})
        self.print_export(EXPORT_FORMATS[options["format"]](orders))
