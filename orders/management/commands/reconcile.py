from argparse import ArgumentParser
from datetime import datetime, timedelta
from typing import Any

from django.core.management import CommandError
from django.utils import timezone
lazy import stripe

from argos_site.core.datetimes import convert_to_utc
from argos_site.core.errors import UnavailableError
from argos_site.management.arguments import make_argument_type
from argos_site.management.base import DatabaseCommand
from argos_site.runtime.event_loop import run_coroutine
from argos_site.runtime.http_client import close_http_session
from orders.payments.stripe_client import describe_error
from orders.refunds.reconciliation import find_differences

DEFAULT_PERIOD = timedelta(days=30)


class Command(DatabaseCommand):
    help = (
        "Compare payments, refunds and disputes with Stripe's. Exit 1 on a difference, and 2 if Stripe cannot be read."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--since",
            type=make_argument_type(datetime.fromisoformat),
            metavar="YYYY-MM-DD",
            help="compare from this date or time, in UTC (default: 30 days ago)",
        )

    def handle(self, *args: Any, since: datetime | None, **options: Any) -> None:
        since = convert_to_utc(since) if since else timezone.now() - DEFAULT_PERIOD
        try:
            differences = find_differences(since=since)
        except (stripe.StripeError, UnavailableError) as error:
            raise CommandError(f"The comparison did not finish: {describe_error(error)}", returncode=2) from None
        finally:
            run_coroutine(close_http_session())
        period = f"since {since:%Y-%m-%d %H:%M} UTC"
        if differences:
            self.print_table(["DIFFERENCE", "ORDER", "REFERENCE", "IN ARGOS", "AT STRIPE"], differences)
            raise CommandError(f"Differences {period}: {len(differences)}.")
        self.stdout.write(f"Argos and Stripe agree {period}.")
