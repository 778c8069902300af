"""Resends the pending messages that the broker has lost, and deletes the copies of those that are settled.

A queue is FIFO, so a batch has left it once the queue is empty or a later batch is handled. Until then the batch is
part of a backlog, and is neither read nor resent.
"""

import logging
import time
from collections import defaultdict
from datetime import timedelta
from typing import Any

import msgspec
from django.db.models import Exists, OuterRef
from django.utils import timezone

from argos_site.bus import pending, topology
from argos_site.bus.actors import get_enabled_actors
from argos_site.bus.backends.registry import get_bus
from argos_site.bus.events import Header
from argos_site.bus.messages import Message
from argos_site.bus.models import HandledMessage, PendingBatch
from argos_site.db.bulk import delete_in_batches
from argos_site.runtime.loops import Loop
from argos_site.runtime.scheduler import try_claim_interval

logger = logging.getLogger(__name__)

GRACE_PERIOD = timedelta(seconds=30)  # for a consumer to settle the messages that it has prefetched
INTERVAL_SECONDS = 5
MAX_SECONDS_PER_QUEUE = 2
TOTAL_PAUSE_SECONDS = 2.5  # between queues, because consecutive checks raise the p99 latency of requests
BATCHES_PER_QUERY = 50
MAX_RETRY_BATCHES = 2000  # older retries are checked when they are due


def resend_lost_messages() -> None:
    queues = [actor.queue for actor in get_enabled_actors()]
    pending_names = set(PendingBatch.objects.values_list("queue_name", flat=True).distinct())
    # A queue in ARGOS_SKIP_QUEUES has a consumer that records nothing here, and may not deduplicate.
    delete_in_batches(PendingBatch.objects.filter(queue_name__in=pending_names - {queue.name for queue in queues}))
    for index, queue in enumerate(queue for queue in queues if queue.name in pending_names):
        if index:
            time.sleep(TOTAL_PAUSE_SECONDS / len(pending_names))
        _mark_lost_retries(queue)
        _mark_dequeued_batches(queue)
        _check_due_batches(queue)


def _resend_if_due() -> None:
    if try_claim_interval("resend_lost_messages", seconds=INTERVAL_SECONDS):
        resend_lost_messages()


# It has its own thread, because its pauses would delay the periodic jobs.
resend_loop = Loop("The check for lost messages", _resend_if_due, interval=INTERVAL_SECONDS)


def _mark_lost_retries(queue: topology.Queue[Any]) -> None:
    """Schedule a check of the retries that their retry queue is too short to hold. A purge takes the oldest ones."""
    now = timezone.now()
    waiting = PendingBatch.objects.filter(queue_name=queue.name, check_at=None, enqueued_at__gt=now + GRACE_PERIOD)
    by_delay: dict[int, list[PendingBatch]] = defaultdict(list)
    for batch in waiting.order_by("-pk")[:MAX_RETRY_BATCHES]:
        by_delay[round((batch.enqueued_at - batch.created_at).total_seconds())].append(batch)
    for delay, batches in by_delay.items():
        remaining_count = get_bus(queue.broker).count_delayed_messages(queue.name, delay)
        if remaining_count is None:
            continue
        lost_ids = []
        for batch in batches:
            if remaining_count <= 0:
                lost_ids.append(batch.pk)
            remaining_count -= len(pending.decode_batch(batch))
        waiting.filter(pk__in=lost_ids).update(check_at=now)


def _mark_dequeued_batches(queue: topology.Queue[Any]) -> None:
    now = timezone.now()
    stats = get_bus(queue.broker).get_queue_stats([queue])[queue.name]
    queued = PendingBatch.objects.filter(queue_name=queue.name, check_at=None)
    if not stats.ready:
        queued.filter(enqueued_at__lte=now).update(check_at=now)
    else:
        handled = queued.filter(Exists(HandledMessage.objects.filter(key=OuterRef("last_key"))))
        if dequeued_until := handled.order_by("enqueued_at").values_list("enqueued_at", flat=True).last():
            queued.filter(enqueued_at__lte=dequeued_until).update(check_at=now)


def _check_due_batches(queue: topology.Queue[Any]) -> None:
    """Delete settled batches. An unsettled one is checked again after GRACE_PERIOD, and then resent."""
    deadline = time.monotonic() + MAX_SECONDS_PER_QUEUE
    due = PendingBatch.objects.filter(queue_name=queue.name, check_at__lte=timezone.now()).order_by("check_at", "pk")
    while time.monotonic() < deadline and (batches := list(due[:BATCHES_PER_QUERY])):
        settled_ids, suspected_ids, lost_batches = [], [], []
        for batch, messages in zip(batches, pending.get_unsettled_messages(queue, batches), strict=True):
            if not messages:
                settled_ids.append(batch.pk)
            elif batch.is_suspected_lost:
                lost_batches.append((batch, messages))
            else:
                suspected_ids.append(batch.pk)
        PendingBatch.objects.filter(pk__in=settled_ids).delete()
        PendingBatch.objects.filter(pk__in=suspected_ids).update(
            is_suspected_lost=True, check_at=timezone.now() + GRACE_PERIOD
        )
        for batch, messages in lost_batches:
            _resend_batch(queue, batch, messages)
        if lost_count := sum(len(messages) for _, messages in lost_batches):
            logger.warning("Resent %d messages that left %s without being handled", lost_count, queue.name)


def _resend_batch(queue: topology.Queue[Any], batch: PendingBatch, messages: list[Message]) -> None:
    copies = [msgspec.structs.replace(m, headers={Header.RESENT.value: 1, **m.headers}) for m in messages]
    get_bus(queue.broker).send(queue.name, copies)
    PendingBatch.objects.filter(pk=batch.pk).update(
        messages=pending.encode_batch(messages),
        last_key=None,  # if the original is handled after all, that says nothing about the copy's position
        enqueued_at=timezone.now(),
        check_at=None,
        is_suspected_lost=False,
    )
