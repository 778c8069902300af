"""A queue in a database table, with leases and exponential backoff, for anything that is sent over the network.

Subclass `QueuedSend`, and call `claim_next` or `claim_batch` from a `Loop`. Give each destination its own loop and
queryset, so that a slow destination delays no other.
"""

from datetime import timedelta

from django.db import close_old_connections, models, transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

LEASE_DURATION = timedelta(seconds=30)  # after this, any process may retry an unfinished attempt
MAX_BACKOFF_SECONDS = 600
MAX_RETRY_AGE = timedelta(days=1)

PENDING, SENT, FAILED = "pending", "sent", "failed"


class DeliveryError(Exception):
    """The message may not have arrived. The error's text is stored and shown, so it must contain no secret."""

    def __init__(self, reason: str, *, retry_after_seconds: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_seconds = retry_after_seconds


class QueuedSend(models.Model):
    status = models.CharField(max_length=10, default=PENDING)
    ordering_key = models.CharField(max_length=100, blank=True)  # rows that share one are sent in creation order
    attempt_count = models.IntegerField("attempts", default=0)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField("next attempt", default=timezone.now)
    sent_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    def record_success(self) -> None:
        self.status, self.sent_at, self.error = SENT, timezone.now(), ""
        self.save(update_fields=["status", "sent_at", "error"])

    def record_failure(self, error: DeliveryError) -> None:
        """Schedule the next attempt, or mark the row as failed after MAX_RETRY_AGE."""
        now = timezone.now()
        delay_seconds = max(min(2**self.attempt_count, MAX_BACKOFF_SECONDS), error.retry_after_seconds)
        row = type(self)._default_manager.filter(pk=self.pk)
        row.update(error=str(error), due_at=now + timedelta(seconds=min(delay_seconds, MAX_RETRY_AGE.total_seconds())))
        if now - self.created_at > MAX_RETRY_AGE:
            row.filter(status=PENDING).update(status=FAILED)


def claim_next[T: QueuedSend](queue: QuerySet[T]) -> T | None:
    return next(iter(claim_batch(queue, limit=1)), None)


def claim_batch[T: QueuedSend](queue: QuerySet[T], *, limit: int) -> list[T]:
    """Lease the oldest `limit` due rows of `queue` that have no pending predecessor with their `ordering_key`."""
    now, pending = timezone.now(), queue.filter(status=PENDING)
    predecessors = pending.filter(ordering_key=OuterRef("ordering_key"), pk__lt=OuterRef("pk")).exclude(ordering_key="")
    due = pending.filter(due_at__lte=now).order_by("pk")
    # The candidates are read outside the transaction, so that polling an empty queue takes no write lock.
    while candidate_ids := list(due.exclude(Exists(predecessors)).values_list("pk", flat=True)[:limit]):
        with transaction.atomic():
            rows = list(due.filter(pk__in=candidate_ids).select_for_update())
            claimed = queue.filter(pk__in=[row.pk for row in rows])
            claimed.update(due_at=now + LEASE_DURATION, attempt_count=F("attempt_count") + 1)
        if rows:
            for row in rows:
                row.attempt_count += 1
            close_old_connections()  # release the connection to the pool during the network call
            return rows
    return []


def release_leases[T: QueuedSend](rows: QuerySet[T]) -> None:
    """Make claimed rows due again without an attempt."""
    rows.update(due_at=timezone.now(), attempt_count=F("attempt_count") - 1)
