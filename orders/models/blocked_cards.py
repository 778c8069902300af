from django.db import models
from django.utils import timezone


class BlockedCardQuerySet(models.QuerySet):
    def active(self) -> BlockedCardQuerySet:
        return self.filter(models.Q(expires_at__gt=timezone.now()) | models.Q(expires_at=None))


class BlockedCard(models.Model):
    """A card that checkout refuses before any charge. The row remains as a record after the block ends."""

    fingerprint = models.CharField(max_length=32, db_index=True)
    last_four = models.CharField(max_length=4, blank=True)
    reason = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    created_by = models.TextField()
    expires_at = models.DateTimeField(null=True)  # null if permanent; unblocking sets it to the current time
    unblocked_by = models.TextField(blank=True)

    objects = BlockedCardQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Card {self.fingerprint}"
