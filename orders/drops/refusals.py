"""Counts a drop's refusals by error code. Counters are flushed once a second, so a flood adds no writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from django.db import transaction

from argos_site.core.errors import ArgosError
from argos_site.runtime import counters

DROP_REFUSALS = counters.CounterDefinition("drop_refusals", "drop_reason", "Refusals, by drop and error code")


@contextmanager
def count_refusals(drop_id: int) -> Iterator[None]:
    """Count the error that the block raises. It counts after the commit, because a rolled-back batch runs again."""
    try:
        yield
    except ArgosError as refusal:
        transaction.on_commit(partial(counters.increment_counter, DROP_REFUSALS, f"{drop_id}:{refusal.code}"))
        raise


def get_refusal_counts(drop_id: int) -> dict[str, int]:
    prefix, totals = f"{drop_id}:", counters.get_totals(DROP_REFUSALS)
    return {label.removeprefix(prefix): count for label, count in totals.items() if label.startswith(prefix)}
