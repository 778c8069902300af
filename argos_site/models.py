from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils import timezone

from argos_site.db import lookups  # noqa: F401 - registers them for every app


class ApiKey(models.Model):
    class Scope(models.TextChoices):
        SELL = "sell"
        READ = "read"
        WAREHOUSE = "warehouse"
        ADMIN = "admin"

    name = models.CharField(max_length=100)
    scope = models.CharField(max_length=10, choices=Scope)
    prefix = models.CharField(max_length=12, editable=False, help_text="How the key begins.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name


class AuditEntry(models.Model):
    """One staff action. It has no foreign keys, so that it outlives its user and its record."""

    class Interface(models.TextChoices):
        ADMIN = "admin"
        API = "api", "API"
        COMMAND = "command"

    performed_at = models.DateTimeField("when", default=timezone.now, db_index=True)
    performed_by = models.TextField("who")
    interface = models.CharField(max_length=10, choices=Interface)
    action = models.TextField()
    record_type = models.CharField(max_length=200)  # such as "orders.product"
    record_id = models.TextField(blank=True)  # empty for an action on many records
    record_label = models.TextField("record")
    old_values = models.JSONField(default=dict, encoder=DjangoJSONEncoder)
    new_values = models.JSONField(default=dict, encoder=DjangoJSONEncoder)
    may_contain_addresses = models.BooleanField(default=True)  # False once the retention job has processed it

    class Meta:
        verbose_name = "history entry"
        verbose_name_plural = "history entries"
        default_permissions = ["view"]
        ordering = ["-performed_at", "-id"]
        indexes = [
            models.Index(fields=["record_type", "record_id"], name="audit_entry_record"),
            models.Index(
                fields=["performed_at"], condition=models.Q(may_contain_addresses=True), name="audit_entry_unerased"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.action}: {self.record_label}"


class Revision(models.Model):
    """The change counter of a table that a `TableCache` copies."""

    name = models.CharField(max_length=50, primary_key=True)
    number = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.name} {self.number}"


class JobRun(models.Model):
    """When a periodic job last started, in any process."""

    name = models.CharField(max_length=200, primary_key=True)
    started_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class Process(models.Model):
    """A running `serve` or `run_consumers`, as of its last heartbeat."""

    name = models.CharField(max_length=300, primary_key=True)
    serves_http = models.BooleanField()
    queues = models.JSONField()
    started_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class CounterBucket(models.Model):
    """One counter's value for one label and period, summed over all processes."""

    name = models.TextField()
    label = models.TextField()
    period = models.BigIntegerField()  # the start in Unix seconds, or 0 for the all-time total
    value = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["period", "name", "label"], name="one_counter_bucket_per_period")
        ]

    def __str__(self) -> str:
        return f"{self.name} {self.label}"


class FormSubmission(models.Model):
    """A submitted admin form, with the response that its duplicates receive."""

    digest = models.CharField(max_length=64, primary_key=True)
    created_at = models.DateTimeField(default=timezone.now)
    redirect_url = models.TextField()  # empty while the submission is being processed
    messages = models.JSONField(default=list)

    def __str__(self) -> str:
        return self.digest


class SecretKeyDigest(models.Model):
    """One row, which identifies the SECRET_KEY that every process on this database must have."""

    digest = models.CharField(max_length=64)

    def __str__(self) -> str:
        return self.digest
