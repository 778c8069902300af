from django.db import models
from django.utils import timezone


class OutboxMessage(models.Model):
    """An event that was committed with the change that caused it, and is not yet published."""

    message_id = models.TextField()
    exchange = models.TextField()
    routing_key = models.TextField()
    body = models.BinaryField()
    headers = models.TextField()  # JSON
    created_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.routing_key


class PendingBatch(models.Model):
    """Messages that were published together to one queue, and are not yet known to be settled."""

    queue_name = models.CharField(max_length=255)
    messages = models.BinaryField()  # see `pending.encode_batch`
    last_key = models.BinaryField(null=True)  # the inbox key of the last message; null for a retry, replay or resend
    created_at = models.DateTimeField(default=timezone.now)
    enqueued_at = models.DateTimeField()
    check_at = models.DateTimeField(null=True)  # null until the batch has left the queue
    is_suspected_lost = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["queue_name", "check_at"], name="pending_batch_queue_check")]

    def __str__(self) -> str:
        return f"{self.queue_name} {self.pk}"


class StoredMessage(models.Model):
    """A message that is unroutable, awaits signing, is queued on the in-memory bus, or is a stored dead letter."""

    queue_name = models.CharField(max_length=255)
    due_at = models.DateTimeField()
    message = models.BinaryField()  # a Message, in MessagePack

    class Meta:
        indexes = [models.Index(fields=["queue_name", "due_at"], name="stored_message_queue_due")]

    def __str__(self) -> str:
        return f"{self.queue_name} {self.pk}"


class HandledMessage(models.Model):
    """Records that a message was handled, in the handler's transaction, or that one attempt at it failed."""

    key = models.BinaryField(primary_key=True)
    handled_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.key.hex()


class DeliveryAttempt(models.Model):
    """A redelivered message that is being handled. The row remains if the process crashes or times out."""

    key = models.BinaryField(primary_key=True)
    crash_count = models.IntegerField()
    first_attempted_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.key.hex()


class MonitorSample(models.Model):
    """The monitor's most recent value of one metric, shared by all processes."""

    name = models.CharField(max_length=300, primary_key=True)
    value = models.BigIntegerField()

    def __str__(self) -> str:
        return self.name


class Condition(models.Model):
    """A fault that still holds. The row is deleted when the fault ends."""

    type = models.CharField(max_length=200)
    subject = models.TextField(blank=True)
    detail = models.TextField()
    level = models.IntegerField(default=0)
    item_count = models.BigIntegerField(default=0)
    expires_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["type", "subject"], name="one_condition_per_subject")]

    def __str__(self) -> str:
        return f"{self.type}: {self.subject}" if self.subject else self.type


class DeadLetter(models.Model):
    """An unmanaged model that provides the admin entry and the permissions for dead letters."""

    class Meta:
        managed = False
        default_permissions = ["view", "change"]

    def __str__(self) -> str:
        return "dead letter"
