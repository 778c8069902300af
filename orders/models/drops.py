from datetime import datetime

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from orders.models.orders import Order
from orders.models.payments import Payment

MAX_DROP_NAME_LENGTH = 255
MAX_LIMIT_PER_BUYER = 100


class Drop(models.Model):
    """Products that are on sale between two times, with one limit per buyer across all of them."""

    class Mode(models.TextChoices):
        FIRST_COME = "first_come"
        DRAW = "draw"

    class State(models.TextChoices):
        SCHEDULED = "scheduled"
        OPEN = "open"
        DRAWING = "drawing"
        CLOSED = "closed"

    name = models.CharField(max_length=MAX_DROP_NAME_LENGTH)
    mode = models.CharField(max_length=10, choices=Mode, default=Mode.FIRST_COME)
    opens_at = models.DateTimeField()
    closes_at = models.DateTimeField(null=True, blank=True, help_text="Required for a draw.")
    limit_per_buyer = models.PositiveIntegerField(
        default=1,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_LIMIT_PER_BUYER)],
        help_text="Units, across all of the drop's products.",
    )
    keyed_carts_only = models.BooleanField(
        default=False, help_text="Accept only carts that were created with an API key."
    )
    draw_finished_at = models.DateTimeField(null=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    created_by = models.TextField(editable=False)

    def __str__(self) -> str:
        return self.name

    @property
    def state(self) -> State:
        return self.get_state(timezone.now())

    def get_state(self, now: datetime) -> State:
        """Computed from the times, so that a drop opens in every process at once, without a job."""
        if now < self.opens_at:
            return self.State.SCHEDULED
        if self.closes_at is None or now < self.closes_at:
            return self.State.OPEN
        is_drawing = self.mode == self.Mode.DRAW and self.draw_finished_at is None
        return self.State.DRAWING if is_drawing else self.State.CLOSED


class DropPurchaseQuerySet(models.QuerySet["DropPurchase"]):
    def filter_counted(self) -> DropPurchaseQuerySet:
        """Keep the purchases that count against the limit: paid or possibly paid, and not cancelled."""
        purchases = self.filter(payment__status__in=[*Payment.UNSETTLED, Payment.Status.APPROVED])
        return purchases.exclude(order__status=Order.Status.CANCELLED)


class DropPurchase(models.Model):
    """The units of one drop in one payment attempt, with the buyer's `Identity`. An unknown hash is empty."""

    drop = models.ForeignKey(Drop, models.PROTECT, related_name="purchases")
    order = models.ForeignKey(Order, models.CASCADE, related_name="drop_purchases")
    payment = models.ForeignKey(Payment, models.CASCADE, related_name="drop_purchases", db_index=False)
    quantity = models.IntegerField()
    card_hash = models.CharField(max_length=32, blank=True)
    mailbox_hash = models.CharField(max_length=32, blank=True)
    address_hash = models.CharField(max_length=32, blank=True)
    customer_hash = models.CharField(max_length=32, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = DropPurchaseQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["payment", "drop"], name="one_purchase_per_payment_and_drop")]
        indexes = [
            models.Index(fields=[name], name=f"purchases_by_{name}")
            for name in ("card_hash", "mailbox_hash", "address_hash", "customer_hash")
        ]

    def __str__(self) -> str:
        return f"{self.quantity} of drop {self.drop_id} in order {self.order_id}"
