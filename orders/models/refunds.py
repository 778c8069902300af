from django.db import models
from django.utils import timezone

from orders.models.orders import Order
from orders.models.payments import Payment


class Refund(models.Model):
    """Money that is owed, or was returned, on one payment."""

    class Status(models.TextChoices):
        DUE = "due"
        PENDING = "pending", "Pending at Stripe"
        MADE = "made"
        FAILED = "failed"
        CANCELLED = "cancelled"

    IN_PROGRESS = (Status.DUE, Status.PENDING)
    COMMITTED = (*IN_PROGRESS, Status.MADE)  # these reduce the refundable amount

    order = models.ForeignKey(Order, models.CASCADE, related_name="refunds")
    payment = models.ForeignKey(Payment, models.CASCADE, related_name="refunds")
    status = models.CharField(max_length=10, choices=Status, default=Status.DUE)
    amount = models.DecimalField(max_digits=14, decimal_places=2)
    reason = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    request_key = models.CharField(max_length=255, blank=True, db_default="")  # the caller's Idempotency-Key
    restock = models.BooleanField(db_default=False)
    cancels_order = models.BooleanField(db_default=False)  # it completed the refund of an unshipped order
    is_manual = models.BooleanField(db_default=False)  # an operator returned the money and marked it as made
    key = models.CharField(max_length=32, blank=True, db_default="")  # sent to Stripe as Idempotency-Key and metadata
    reference = models.CharField(max_length=255, blank=True, db_default="")  # the id of Stripe's Refund
    error = models.TextField(blank=True, db_default="")  # of the latest attempt
    next_attempt_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["order", "request_key"], condition=~models.Q(request_key=""), name="one_refund_per_request"
            )
        ]
        indexes = [
            models.Index(fields=["status"], name="refund_status"),
            models.Index(fields=["reference"], name="refunds_by_reference"),
        ]

    def __str__(self) -> str:
        return f"Refund of {self.amount} on order {self.order_id}"
