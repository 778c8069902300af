from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from argos_site.core.durations import MAX_SECONDS
from sentinel.rules.definitions import Action, Mode

MAX_REASON_LENGTH = 500
TARGET_HELP = "An address, or a range such as 203.0.113.0/24. An IPv6 address stands for its /64."


class ExpiringQuerySet(models.QuerySet):
    def active(self) -> ExpiringQuerySet:
        unexpired = models.Q(expires_at__gt=timezone.now())
        # A needless IS NULL would make SQLite read each row, instead of only the index.
        is_nullable = self.model._meta.get_field("expires_at").null
        return self.filter(unexpired | models.Q(expires_at=None) if is_nullable else unexpired)


class OriginModel(models.Model):
    """The client's `sentinel.geo.Origin` at the time when the row was created."""

    country = models.CharField(max_length=2, blank=True, default="")
    network = models.TextField(blank=True, default="")

    class Meta:
        abstract = True


class Ban(OriginModel):
    target = models.CharField(max_length=50, db_index=True, help_text=TARGET_HELP)
    rule = models.CharField(max_length=50)
    reference = models.CharField(max_length=12, db_index=True, help_text="The refused client is shown this.")
    reason = models.TextField(blank=True)
    evidence = models.JSONField(default=dict)
    created_at = models.DateTimeField(auto_now_add=True)
    created_by = models.TextField()
    expires_at = models.DateTimeField(db_index=True)  # lifting a ban sets this to the current time
    lifted_by = models.TextField(blank=True)
    revision = models.BigIntegerField(db_index=True)

    objects = ExpiringQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.target} ({self.reference})"

    @property
    def is_active(self) -> bool:
        return self.expires_at > timezone.now()


class AllowedAddress(models.Model):
    """An address or range that is exempt from rate limits and bans."""

    target = models.CharField(max_length=50, db_index=True, help_text=TARGET_HELP)
    reason = models.CharField(max_length=MAX_REASON_LENGTH, blank=True)
    expires_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)
    created_by = models.TextField()

    objects = ExpiringQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "allowed addresses"

    def __str__(self) -> str:
        return self.target


class Detection(OriginModel):
    """A rule violation. In shadow mode this row is its only effect."""

    rule = models.CharField(max_length=50)
    subject = models.TextField()
    address = models.CharField(max_length=45)
    action = models.CharField(max_length=10, choices=Action)
    rule_revision = models.BigIntegerField(db_default=0, editable=False)
    was_enforced = models.BooleanField("enforced")
    detail = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["subject", "rule"])]

    def __str__(self) -> str:
        return f"{self.rule}: {self.subject}"


def _build_range_validators(minimum: int, maximum: int) -> list[MinValueValidator | MaxValueValidator]:
    return [MinValueValidator(minimum), MaxValueValidator(maximum)]


class RuleSetting(models.Model):
    """Overrides a rule if `is_edited`. Otherwise it is a copy of the default, for the admin to list."""

    FIELDS = ("mode", "action", "threshold", "window", "ban_seconds")

    name = models.CharField(max_length=50, primary_key=True)
    mode = models.CharField(max_length=10, choices=Mode)
    action = models.CharField(max_length=10, choices=Action)
    threshold = models.IntegerField(
        validators=_build_range_validators(1, 10_000), help_text="This many pass, and the next does not."
    )
    window = models.IntegerField(validators=_build_range_validators(1, 86_400), help_text="In seconds.")
    ban_seconds = models.IntegerField(
        validators=_build_range_validators(1, MAX_SECONDS), help_text="For a first offence."
    )
    is_edited = models.BooleanField("edited", db_default=False, editable=False)
    revision = models.BigIntegerField(db_default=0, editable=False)

    class Meta:
        verbose_name = "rule"

    def __str__(self) -> str:
        return self.name
