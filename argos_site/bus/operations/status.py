from dataclasses import dataclass
from typing import Self

from django.utils import timezone

from argos_site.bus import topology
from argos_site.bus.backends.registry import get_bus
from argos_site.bus.base import BusUnavailableError, QueueStats
from argos_site.bus.message_store import TO_SIGN, UNROUTABLE, get_stored_messages
from argos_site.bus.models import OutboxMessage


@dataclass(frozen=True)
class BusStatus:
    outbox: int
    unroutable: int
    queues: dict[str, QueueStats]  # without those whose broker is down
    outages: dict[str, BusUnavailableError]  # by broker

    @property
    def backlog(self) -> int:
        return self.outbox + sum(stats.ready for stats in self.queues.values())

    def require_main_broker(self) -> Self:
        if outage := self.outages.get(topology.MAIN_BROKER):
            raise outage
        return self


def get_outbox_age() -> float:
    """Seconds that the oldest unsent event has waited."""
    oldest = [
        OutboxMessage.objects.order_by("pk").values_list("created_at", flat=True).first(),
        get_stored_messages(TO_SIGN).order_by("due_at").values_list("due_at", flat=True).first(),
    ]
    return max(((timezone.now() - timestamp).total_seconds() for timestamp in oldest if timestamp), default=0)


def get_outbox_size() -> int:
    return OutboxMessage.objects.count() + get_stored_messages(TO_SIGN).count()


def get_bus_status() -> BusStatus:
    # Count the outbox first: a message published in between is then counted twice rather than missed.
    status = BusStatus(get_outbox_size(), get_stored_messages(UNROUTABLE).count(), {}, {})
    for broker in dict.fromkeys(queue.broker for queue in topology.queues.values()):
        try:
            status.queues.update(
                get_bus(broker).get_queue_stats([q for q in topology.queues.values() if q.broker == broker])
            )
        except BusUnavailableError as outage:
            status.outages[broker] = outage
    return status
