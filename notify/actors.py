from argos_site.bus import topology
from argos_site.bus.actors import actor
from argos_site.bus.events import AlertRaised
from argos_site.bus.messages import Received
from argos_site.bus.order_events import EntryUpdated, OrderUpdated
from notify.alerts.ingestion import ingest_alerts
from notify.order_notifications.ingestion import ingest_entry_updates, ingest_order_updates
from notify.order_notifications.queue import ORDER_NOTIFICATIONS


@actor(topology.ALERTS)
def receive_alerts(batch: list[Received[AlertRaised]]) -> None:
    ingest_alerts(batch)


@actor(ORDER_NOTIFICATIONS)
def receive_order_updates(batch: list[Received[OrderUpdated]]) -> None:
    ingest_order_updates(batch)


@actor(topology.ENTRY_RESULTS)
def receive_entry_updates(batch: list[Received[EntryUpdated]]) -> None:
    ingest_entry_updates(batch)
