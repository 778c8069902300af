import logging
from argparse import ArgumentParser
from contextlib import nullcontext
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management.base import CommandError
from django.db import connection

from argos_site.core.environment.values import parse_positive_int
from argos_site.management.arguments import make_argument_type
from argos_site.management.base import ServiceCommand
from argos_site.server import http, startup

logger = logging.getLogger("argos")


class Command(ServiceCommand):
    help = "Migrate the database, then serve HTTP, publish and consume events, and run periodic jobs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--bind",
            type=make_argument_type(http.parse_bind),
            default="127.0.0.1:8080",
            metavar="HOST:PORT",
            help="the address to listen on (default: %(default)s)",
        )
        parser.add_argument(
            "--workers",
            type=make_argument_type(parse_positive_int),
            default=1,
            metavar="N",
            help="the number of processes (default: 1); more than 1 needs ARGOS_BROKER_URL and REDIS_URL",
        )
        parser.add_argument(
            "--no-consumers", action="store_true", help="consume no queue, because run_consumers does that"
        )

    def handle(self, *args: Any, bind: http.Bind, workers: int, no_consumers: bool, **options: Any) -> None:
        if workers > 1:
            startup.require_broker("--workers")
            if not settings.REDIS_URL:
                raise CommandError("With --workers, each process would allow every limit in full. Set REDIS_URL.")
        if no_consumers:
            startup.require_broker("--no-consumers")
        with nullcontext() if settings.ARGOS_BROKER_URL else startup.acquire_memory_bus_lock():
            http.check_bind_available(bind)
            startup.prepare_service()
            self.log_startup_messages(bind)
            http.serve(bind, workers=workers, runs_consumers=not no_consumers)

    def log_startup_messages(self, bind: http.Bind) -> None:
        bus = "RabbitMQ" if settings.ARGOS_BROKER_URL else "the in-memory bus"
        logger.info("Serving http://%s/ on %s and %s", bind, connection.display_name, bus)
        if not User.objects.filter(is_staff=True, is_active=True).exists():
            logger.warning("Nobody can log in to /admin/ yet. Create a user with: argos createsuperuser")
        if settings.ARGOS_TRUSTED_PROXIES is None:
            logger.warning(
                "ARGOS_TRUSTED_PROXIES is not set, so loopback and private addresses are never limited or banned: "
                "they may be your proxy. Set it to your proxies' CIDRs, or to `none`."
            )
