from django.conf import settings

from argos_site.bus import topology
from argos_site.bus.actors import actor
from argos_site.bus.events import AlertRaised, BuyerActivityRecorded, ProductSold
from argos_site.bus.messages import Received
from sentinel.rules import event_handlers


@actor(topology.SALES)
def evaluate_sales(batch: list[Received[ProductSold]]) -> None:
    event_handlers.evaluate_sales(batch)


@actor(topology.BUYER_ACTIVITY)
def evaluate_buyer_activity(batch: list[Received[BuyerActivityRecorded]]) -> None:
    event_handlers.evaluate_buyer_activity(batch)


if settings.ARGOS_BAN_ON_PEER_ALERTS:
    # Opt-in: with a second binding, alerts would not be reported as unroutable if notify's binding were lost.
    PEER_ALERTS = topology.add_queue(
        "argos.sentinel.alerts.queue", AlertRaised, topology.ALERT, "argos.alert.#", purpose="sentinel: bans for peers"
    )
    ban_on_peer_alerts = actor(PEER_ALERTS)(event_handlers.ban_on_peer_alerts)
