from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from argos_site.core.environment.values import parse_positive_int
from argos_site.management.arguments import make_argument_type
from argos_site.server.background import run_until_signal
from orders.payments.sandbox import SandboxAuthorizer


class Command(BaseCommand):
    help = "Serve a stand-in card authoriser on 127.0.0.1, to try checkout. It approves cards without charging them."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--port",
            type=make_argument_type(parse_positive_int),
            default=8081,
            help="the port to listen on (default: %(default)s)",
        )

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        try:
            authorizer = SandboxAuthorizer(port=port)
        except (OSError, OverflowError) as error:
            raise CommandError(f"Cannot listen on 127.0.0.1:{port}: {error}. Choose another --port.") from None
        self.stdout.write(f"Start `argos serve` with ARGOS_AUTHORIZER_URL={authorizer.url}. Never do so in production.")
        self.stdout.flush()
        run_until_signal(authorizer)
