from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from argos_site.bus.events import Event
from argos_site.bus.messages import Message
from argos_site.bus.topology import Queue
from argos_site.core.errors import UnavailableError

if TYPE_CHECKING:
    from argos_site.bus.actors import QueueActor

type MessageSelector = Callable[[list[Message]], list[Message]]


class BusUnavailableError(UnavailableError):
    """The broker is unavailable. A message that was being sent may or may not have arrived."""


@dataclass(frozen=True)
class QueueStats:
    ready: int
    dead: int
    consumers: int


class EventBus(ABC):
    """Routes messages to the queues of the topology, and delivers them to the actors.

    Delivery is at least once. A queue preserves order unless a message is retried or it has several consumers. Every
    method is thread-safe and may raise `BusUnavailableError`. Apps do not call `publish`: they `emit` events, and
    the outbox relay publishes them.
    """

    can_lose_messages = True  # if so, the relay keeps a copy of each message until it is settled
    stores_dead_letters = True  # in the database, instead of on a broker

    @abstractmethod
    def publish(self, messages: Sequence[Message]) -> list[Message]:
        """Publish `messages`, and return those that no queue accepted, each with its `reason` set."""

    @abstractmethod
    def send(self, queue_name: str, messages: Sequence[Message], *, delay: int = 0) -> None:
        """Send `messages` directly to `queue_name` after `delay` seconds. They keep their original route."""

    @abstractmethod
    def run_consumers(
        self, actors: Sequence[QueueActor], *, on_broadcast: Callable[[], None]
    ) -> AbstractContextManager[None]:
        """Deliver messages to `actors` inside the `with` block. On exit, wait for the batches in progress."""

    @abstractmethod
    def get_queue_stats(self, queues: Sequence[Queue[Event]]) -> dict[str, QueueStats]: ...

    @abstractmethod
    def scan_dead_letters(self, queue: Queue[Event], selector: MessageSelector, *, limit: int | None = None) -> None:
        """Pass up to `limit` dead letters of `queue` to `selector`, oldest first, in pages of PAGE_SIZE.

        Delete the messages that `selector` returns.
        """

    def count_delayed_messages(self, queue_name: str, delay: int) -> int | None:
        """Return how many messages sent to `queue_name` with `delay` are still waiting, or None if that is unknown."""
        return None

    def close(self) -> None:  # noqa: B027 - not every backend holds a connection
        pass
