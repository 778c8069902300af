"""Finds `<app>/consumers/<application>/<category>/<event name>_consumer.py`, and gives each a queue and an actor."""

import itertools
import logging
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from django.apps import AppConfig, apps
from django.core.exceptions import ImproperlyConfigured

from argos_site.bus import actors, topology
from argos_site.bus.messages import Received
from argos_site.bus.signed.config import add_event_exchange
from argos_site.bus.signed.queues import SignedQueue
from argos_site.bus.signed.tokens import SignedEvent
from argos_site.db.vendor import is_sqlite

logger = logging.getLogger(__name__)

SLOW_CALL_SECONDS = 0.5
PREFETCH = 40  # small, so that tokens do not expire in this buffer while another process is idle


def install_consumers(application: str) -> None:
    for app in apps.get_app_configs():
        for path in sorted(Path(app.path, "consumers", application).glob("*/*_consumer.py")):
            _install_consumer(app, application, path.parent.name, path.stem)


def _install_consumer(app: AppConfig, application: str, category: str, module_name: str) -> None:
    module = import_module(f"{app.name}.consumers.{application}.{category}.{module_name}")
    *words, _ = module_name.split("_")
    class_name = "".join(word.capitalize() for word in module_name.split("_"))
    if not callable(getattr(consumer := getattr(module, class_name, None), "call", None)):
        raise ImproperlyConfigured(f"{module.__name__} must define a class {class_name} with a method call(event).")
    assert consumer is not None
    is_atomic = getattr(consumer, "atomic", True)

    def call_consumer(batch: list[Received[SignedEvent]]) -> None:
        for received in batch:
            started_at = time.monotonic()
            try:
                consumer().call(received.event.event)
            finally:
                if is_atomic:
                    _warn_if_write_lock_was_held(class_name, time.monotonic() - started_at)

    exchange = add_event_exchange(application, category)
    name = f"argos.{app.label}.{application}.{category}.{'_'.join(words)}"
    bindings = tuple(topology.Binding(exchange, key) for key in _get_routing_keys(consumer, words))
    queue = SignedQueue(name, SignedEvent, bindings, f"{app.label}: {class_name}", application, category)
    topology.register_queue(queue)
    actors.registry[name] = actors.QueueActor(queue, call_consumer, prefetch=PREFETCH, alone=True, atomic=is_atomic)


def _warn_if_write_lock_was_held(class_name: str, duration_seconds: float) -> None:
    if duration_seconds > SLOW_CALL_SECONDS and is_sqlite():
        logger.warning(
            "%s.call held SQLite's only write lock for %.1f s, which blocks sales. "
            "Set `atomic = False` on the class, or use PostgreSQL.",
            class_name,
            duration_seconds,
        )


def _get_routing_keys(consumer: Any, words: list[str]) -> list[str]:
    """Return `consumer.routing_key`, or else every way to join `words` with dots and underscores.

    A file name cannot distinguish `account.unlock_token` from `account.unlock.token`.
    """
    if hasattr(consumer, "routing_key"):
        return [consumer.routing_key]
    return [
        words[0] + "".join(separator + word for separator, word in zip(separators, words[1:], strict=True))
        for separators in itertools.product("._", repeat=len(words) - 1)
    ]
