import logging
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from argos_site.bus import topology
from argos_site.bus.actors import registry
from argos_site.bus.signed import config
from argos_site.management.base import ServiceCommand
from argos_site.server import background, startup

logger = logging.getLogger("argos")

VARIABLES = ["EVENT_API_APPLICATION", "EVENT_API_EVENT_CATEGORY", "EVENT_API_EVENT_NAME"]


class Command(ServiceCommand):
    help = f"Consume one type of signed event. These variables select it: {', '.join(VARIABLES)}."

    def handle(self, *args: Any, **options: Any) -> None:
        if missing := [name for name in VARIABLES if name not in settings.EVENT_API]:
            raise CommandError(f"Set {', '.join(missing)}.")
        application, category, event = (settings.EVENT_API[name] for name in VARIABLES)
        config.get_verifier_config(application)
        if not (names := topology.get_destination_queues(f"{application}.events.{category}", event)):
            words = event.replace(".", "_")
            raise CommandError(
                f"No installed app has the consumer consumers/{application}/{category}/{words}_consumer.py, "
                f"with a class {words.title().replace('_', '')}Consumer."
            )
        # Do not declare the other consumers' queues: they would grow with no consumer.
        topology.queues = {name: topology.queues[name] for name in names}
        startup.prepare_service()
        logger.info("Consuming %s", ", ".join(names))
        background.run_until_signal(
            background.run_local_services(),
            background.run_consumers([registry[name] for name in names], brokers=[config.BROKER]),
        )
