import logging
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from argos_site.bus.actors import get_enabled_actors
from argos_site.management.base import ServiceCommand
from argos_site.server import background, startup

logger = logging.getLogger("argos")


class Command(ServiceCommand):
    help = "Publish and consume events, and run periodic jobs, without serving HTTP. It needs ARGOS_BROKER_URL."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--queue",
            action="append",
            dest="queues",
            metavar="NAME",
            help="consume only this queue (repeatable)",
        )

    def handle(self, *args: Any, queues: list[str] | None, **options: Any) -> None:
        startup.require_broker("run_consumers")
        actors = {actor.queue.name: actor for actor in get_enabled_actors()}
        if unknown_queues := set(queues or []) - set(actors):
            raise CommandError(f"Argos does not consume {', '.join(unknown_queues)}. Choose from {', '.join(actors)}.")
        startup.prepare_service()
        selected_actors = [actor for name, actor in actors.items() if name in (queues or actors)]
        logger.info("Consuming %s", ", ".join(actor.queue.name for actor in selected_actors))
        background.run_until_signal(background.run_background_services(selected_actors, serves_http=False))
