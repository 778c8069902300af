from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error, register

from argos_site.bus import topology


@register()
def check_skipped_queues(**kwargs: Any) -> list[CheckMessage]:
    errors: list[CheckMessage] = [
        Error(
            f"ARGOS_SKIP_QUEUES names {name!r}, which is not a queue.",
            hint=f"Choose from {', '.join(topology.queues)}.",
            id="argos.E001",
        )
        for name in settings.ARGOS_SKIP_QUEUES
        if name not in topology.queues
    ]
    if settings.ARGOS_SKIP_QUEUES and not settings.ARGOS_BROKER_URL:
        errors.append(
            Error(
                "ARGOS_SKIP_QUEUES is set, but no other service can read the in-memory bus.",
                hint="Set ARGOS_BROKER_URL to the RabbitMQ that the other service uses.",
                id="argos.E002",
            )
        )
    return errors
