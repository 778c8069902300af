"""In-memory copies of small tables, so that the guard and key checks need no query.

A change increments the table's revision in the same transaction. Every process compares revisions twice a second,
and immediately on a `CacheInvalidated` broadcast.
"""

import threading
from abc import ABC, abstractmethod

from django.db import transaction

from argos_site.bus.events import CacheInvalidated
from argos_site.bus.outbox import emit
from argos_site.models import Revision
from argos_site.runtime.loops import Loop

_caches: list[TableCache] = []


class TableCache(ABC):
    name: str  # the primary key of the table's Revision row, so renaming it needs a migration

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.revision = 0
        self.clear()
        _caches.append(self)

    @abstractmethod
    def clear(self) -> None:
        """Remove all cached rows."""

    @abstractmethod
    def load(self, since: int) -> None:
        """Load the rows that changed after revision `since`."""

    def begin_change(self) -> int:
        """Call first in a transaction that changes the table. Returns the change's revision.

        The row lock serialises changes, so they commit in revision order.
        """
        revision, _ = Revision.objects.select_for_update().get_or_create(name=self.name)
        revision.number += 1
        revision.save()
        transaction.on_commit(refresh_caches, robust=True)
        emit(CacheInvalidated(self.name))
        return revision.number

    def refresh_if_stale(self, revision: int) -> None:
        with self._lock:
            if revision > self.revision:
                self.load(self.revision)
                self.revision = revision

    def reset(self) -> None:
        with self._lock:
            self.revision = 0
            self.clear()


def refresh_caches() -> None:
    revisions = dict(Revision.objects.values_list("name", "number"))
    for cache in _caches:
        cache.refresh_if_stale(revisions.get(cache.name, 0))


def reset_caches() -> None:
    for cache in _caches:
        cache.reset()


cache_refresh_loop = Loop("Cache refresh", refresh_caches, interval=0.5)
