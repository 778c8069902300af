"""Moves the messages that an earlier configuration of the bus left in the database or on the broker."""

from functools import partial
from typing import Any

from argos_site.bus import pending, topology
from argos_site.bus.backends.memory import MemoryBus
from argos_site.bus.backends.rabbitmq.cluster import RabbitClusterBus
from argos_site.bus.backends.registry import get_bus
from argos_site.bus.message_store import scan_stored_messages
from argos_site.bus.messages import Message
from argos_site.bus.models import StoredMessage
from argos_site.db.locks import acquire_process_lock
from argos_site.runtime.loops import Loop


def move_stored_messages_to_broker() -> None:
    """Move queued messages and dead letters. A retry is moved when it is due."""
    queues_by_name = {}
    for queue in topology.queues.values():
        if not isinstance(bus := get_bus(queue.broker), MemoryBus):
            queues_by_name[queue.name] = queue
            if not bus.stores_dead_letters:
                queues_by_name[queue.dead_letter_queue_name] = queue
    stored = StoredMessage.objects.filter(queue_name__in=queues_by_name)
    for name in stored.order_by("queue_name").values_list("queue_name", flat=True).distinct():
        with acquire_process_lock("handover", wait=False) as has_lock:
            if has_lock:
                scan_stored_messages(name, partial(_send_messages, queues_by_name[name], name))


def move_dead_letters_to_database() -> None:
    for queue in topology.queues.values():
        if isinstance(bus := get_bus(queue.broker), RabbitClusterBus):
            bus.move_dead_letters_to_database(queue)


def _move_messages() -> None:
    move_stored_messages_to_broker()
    move_dead_letters_to_database()


handover_loop = Loop("The handover between the database and the broker", _move_messages, interval=5)


def _send_messages(queue: topology.Queue[Any], queue_name: str, messages: list[Message]) -> list[Message]:
    get_bus(queue.broker).send(queue_name, messages)
    if queue_name == queue.name:
        pending.track_sent_messages(queue_name, messages)
    return messages
