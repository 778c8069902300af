from argos_site.bus import topology
from argos_site.bus.actors import actor
from argos_site.bus.events import CardBlockRequested, OrderChanged
from argos_site.bus.messages import Received
from argos_site.bus.order_events import EntryUpdated, OrderUpdated, ParcelShipped
from orders.checkout import blocked_cards
from orders.drops.draws import erasure as entry_erasure
from orders.lifecycle import erasure, eu_ledger, history


@actor(topology.AUDIT)
def apply_order_messages(batch: list[Received[OrderChanged]]) -> None:
    history.apply_order_messages(batch)


@actor(topology.EU_ORDERS)
def record_eu_sales(batch: list[Received[OrderChanged]]) -> None:
    eu_ledger.record_eu_sales(batch)


@actor(topology.TRACKING)
def apply_shipped_parcels(batch: list[Received[ParcelShipped]]) -> None:
    history.apply_shipped_parcels([received.event for received in batch])


@actor(topology.ERASURES)
def redact_stored_messages(batch: list[Received[OrderUpdated]]) -> None:
    erasure.redact_stored_messages([received.event for received in batch])


@actor(topology.CARD_BLOCKS)
def apply_block_requests(batch: list[Received[CardBlockRequested]]) -> None:
    for received in batch:
        blocked_cards.apply_block_request(received.event)


@actor(topology.ENTRY_ERASURES)
def redact_entry_messages(batch: list[Received[EntryUpdated]]) -> None:
    entry_erasure.redact_entry_messages({received.event.entry_id for received in batch})
