from argparse import ArgumentParser
from datetime import date
from typing import Any

from argos_site.management.arguments import make_argument_type
from argos_site.management.base import DatabaseCommand
from orders.lifecycle.eu_ledger import export_sales_by_country, get_orders_without_country
from orders.models import EuSale


class Command(DatabaseCommand):
    help = "Print EU sales by country as CSV, net of cancellations and refunds. Orders without a country are `unknown`."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--since",
            type=make_argument_type(date.fromisoformat),
            metavar="YYYY-MM-DD",
            help="first UTC day (inclusive)",
        )
        parser.add_argument(
            "--until",
            type=make_argument_type(date.fromisoformat),
            metavar="YYYY-MM-DD",
            help="last UTC day (inclusive)",
        )

    def handle(self, *args: Any, since: date | None, until: date | None, **options: Any) -> None:
        period = {"sold_at__date__range": (since or date.min, until or date.max)}
        sales, orders = EuSale.objects.filter(**period), get_orders_without_country().filter(**period)
        self.print_export(export_sales_by_country(sales, orders))
