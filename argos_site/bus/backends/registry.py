"""Creates this process's `EventBus` for each broker on first use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from django.conf import settings

from argos_site.bus.backends.memory import MemoryBus
from argos_site.bus.backends.rabbitmq.backend import RabbitBus
from argos_site.bus.backends.rabbitmq.cluster import RabbitClusterBus
from argos_site.bus.base import EventBus
from argos_site.bus.topology import MAIN_BROKER
from argos_site.core.environment.urls import parse_url_list

_url_getters: dict[str, Callable[[], str]] = {MAIN_BROKER: lambda: settings.ARGOS_BROKER_URL}
_overrides: list[EventBus] = []


def register_broker(name: str, get_url: Callable[[], str]) -> None:
    _url_getters[name] = get_url


def get_broker_names() -> list[str]:
    return list(_url_getters)


def get_bus(broker: str = MAIN_BROKER) -> EventBus:
    return _overrides[-1] if _overrides else _get_configured_bus(broker)


@cache
def _get_configured_bus(broker: str) -> EventBus:
    return create_bus(_url_getters[broker](), broker)


def create_bus(url: str, broker: str = MAIN_BROKER) -> EventBus:
    if not url:
        return MemoryBus()
    # Quorum queues suggest a cluster even with one URL, which can name a load balancer.
    if settings.ARGOS_QUEUE_TYPE == "quorum" or len(parse_url_list(url)) > 1:
        return RabbitClusterBus(url, broker)
    return RabbitBus(url, broker)


def reset_buses(*, setting: str, **kwargs: object) -> None:
    """Receiver of `setting_changed`."""
    if setting in ("ARGOS_BROKER_URL", "EVENT_API"):
        _get_configured_bus.cache_clear()


@contextmanager
def override_bus(bus: EventBus) -> Iterator[None]:
    """For tests: use `bus` for every broker inside the block."""
    _overrides.append(bus)
    try:
        yield
    finally:
        _overrides.pop()
