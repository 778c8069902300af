from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from argos_site.bus.events import Severity
from argos_site.bus.order_events import EntryUpdated, OrderUpdated
from argos_site.core.addresses import NO_ADDRESS
from notify import retries

SEVERITY_CHOICES = [(severity.level, severity.value) for severity in Severity]


class Incident(models.Model):
    """The alerts of one type and subject, until they stop, somebody resolves them, or their condition ends."""

    class Status(models.TextChoices):
        OPEN = "open"
        ACKNOWLEDGED = "acknowledged"
        RESOLVED = "resolved"

    type = models.CharField(max_length=200)
    subject = models.TextField(blank=True, default="")
    is_condition = models.BooleanField(default=False)
    level = models.IntegerField("severity", choices=SEVERITY_CHOICES, default=Severity.LOW.level)
    status = models.CharField(max_length=12, choices=Status, default=Status.OPEN)
    opened_at = models.DateTimeField(default=timezone.now)
    last_alert_at = models.DateTimeField(default=timezone.now)
    alert_count = models.IntegerField("alerts", default=0)
    notified_alert_count = models.IntegerField(default=0)  # alert_count at the time of the last notification
    notified_at = models.DateTimeField("last message", null=True)
    update_count = models.IntegerField(default=0)
    acknowledged_by = models.TextField(blank=True)
    resolved_by = models.TextField(blank=True)
    resolved_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["type", "subject"], condition=models.Q(resolved_at=None), name="one_incident_per_subject"
            )
        ]

    def __str__(self) -> str:
        return f"{self.type}: {self.subject}" if self.subject else self.type

    @property
    def unreported_alert_count(self) -> int:
        return self.alert_count - self.notified_alert_count


class Alert(models.Model):
    type = models.CharField(max_length=200)
    subject = models.TextField(blank=True, default="")
    severity = models.CharField(max_length=200)
    source_ip = models.CharField("address", max_length=200, blank=True)
    occurred_at = models.DateTimeField()
    detail = models.TextField(blank=True)
    link = models.TextField(blank=True)
    incident = models.ForeignKey(Incident, models.DO_NOTHING, null=True, db_constraint=False, related_name="alerts")
    was_silenced = models.BooleanField("silenced", default=False)
    archived_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        ordering = ["-occurred_at", "-id"]
        indexes = [
            models.Index(fields=[*prefix, "occurred_at", "id"])
            for prefix in ([], ["type"], ["severity"], ["source_ip"])
        ]

    def __str__(self) -> str:
        return f"{self.type} from {self.address}" if self.address else self.type

    @property
    def address(self) -> str:
        """`source_ip`, or an empty string for the placeholder that an alert without an address carries."""
        return "" if self.source_ip == NO_ADDRESS.text else self.source_ip

    @property
    def level(self) -> int:
        """An unknown severity counts as MEDIUM: it appears in the digest, but does not page."""
        return Severity(self.severity).level if self.severity in Severity else Severity.MEDIUM.level


class Silence(models.Model):
    """Matching alerts are archived, but cause no notification."""

    type = models.CharField(max_length=200, blank=True, help_text="Such as DDoS Attack. Empty means any type.")
    target = models.CharField("address", max_length=50, blank=True, help_text="Or a range. Empty means any address.")
    reason = models.CharField(max_length=500, blank=True)
    expires_at = models.DateTimeField(db_index=True)
    created_by = models.TextField()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.type or 'Any type'} from {self.target or 'any address'}"


class Channel(models.Model):
    """A channel's settings and health. Its URL is a secret, so it is stored only in the environment."""

    name = models.CharField(max_length=50, primary_key=True)
    fingerprint = models.CharField(max_length=32, blank=True, editable=False)  # a one-way hash of the URL
    is_removed = models.BooleanField(default=False, editable=False)
    min_level = models.IntegerField("minimum severity", choices=SEVERITY_CHOICES[1:], default=Severity.MEDIUM.level)
    hourly_cap = models.IntegerField(
        default=30,
        validators=[MinValueValidator(0), MaxValueValidator(10_000)],
        help_text="An incident's first CRITICAL message is exempt from the cap.",
    )
    failure_count = models.IntegerField("consecutive failures", default=0)
    last_error = models.TextField(blank=True)
    last_sent_at = models.DateTimeField("last sent", null=True, editable=False)  # to its current URL

    def __str__(self) -> str:
        return self.name


class Delivery(retries.QueuedSend):
    """One notification to one channel."""

    class Status(models.TextChoices):
        PENDING = retries.PENDING
        SENT = retries.SENT
        CAPPED = "capped", "Deferred by the hourly cap"
        SUMMARISED = "summarised", "Sent in a summary"
        CANCELLED = "cancelled"
        FAILED = retries.FAILED

    UNSENT = [Status.PENDING, Status.CAPPED]

    channel = models.ForeignKey(Channel, models.CASCADE, db_index=False)
    incident = models.ForeignKey(Incident, models.SET_NULL, null=True)
    title = models.TextField()
    notification = models.JSONField()
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    is_follow_up = models.BooleanField(default=False)

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "deliveries"
        indexes = [models.Index(fields=["channel", "status", "created_at"])]

    def __str__(self) -> str:
        return f"{self.title} to {self.channel_id}"


class OrderNotificationQuerySet(models.QuerySet["OrderNotification"]):
    def filter_unsent(self) -> OrderNotificationQuerySet:
        return self.filter(status__in=OrderNotification.UNSENT)

    def discard_unsent(self) -> int:
        """Also delete their personal data. Return their count."""
        return self.filter_unsent().update(status=OrderNotification.Status.DISCARDED, event_body=b"")


class OrderNotification(retries.QueuedSend):
    """One step of an order, to its buyer's mailbox or to one webhook endpoint."""

    class Status(models.TextChoices):
        PENDING = retries.PENDING
        SENT = retries.SENT
        FAILED = retries.FAILED
        REFUSED = "refused", "Recipient refused"
        DISCARDED = "discarded"

    UNSENT = [Status.PENDING, Status.FAILED]

    destination = models.CharField(max_length=20)  # "mail", or a name derived from a hash of the endpoint's URL
    event_id = models.CharField(max_length=64)
    order_id = models.BigIntegerField("order", null=True, db_index=True)  # null for the result of a draw's entry
    step = models.CharField(max_length=30)
    event_body = models.BinaryField()  # an encoded OrderUpdated with personal data, emptied once it is not needed
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)

    objects = OrderNotificationQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["event_id", "destination"], name="one_notification_per_event")]
        indexes = [
            models.Index(fields=["status", "destination", "id"]),
            models.Index(fields=["ordering_key", "destination", "status", "id"]),
        ]

    def __str__(self) -> str:
        subject = self.ordering_key.capitalize() if self.order_id is None else f"Order {self.order_id}"
        return f"{subject} {self.step}, to {self.destination}"

    def decode_mail_event(self) -> OrderUpdated | EntryUpdated:
        return EntryUpdated.decode(bytes(self.event_body)) if self.order_id is None else self.decode_event()

    def decode_event(self) -> OrderUpdated:
        return OrderUpdated.decode(bytes(self.event_body))


class ErasedOrder(models.Model):
    """A tombstone, so that an update that is delivered after the erasure does not store personal data again."""

    order_id = models.BigIntegerField(primary_key=True)
    erased_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"Erased order {self.order_id}"
