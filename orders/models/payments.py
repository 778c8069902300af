from django.db import models
from django.utils import timezone

from orders.models.orders import Order


class Payment(models.Model):
    """One attempt to charge a card for an order."""

    class Status(models.TextChoices):
        PENDING = "pending"
        UNKNOWN = "unknown"
        APPROVED = "approved"
        DECLINED = "declined"
        NOT_CHARGED = "not_charged"
        APPROVED_LATE = "approved_late", "Approved after being settled as not charged"

    class Provider(models.TextChoices):
        AUTHORIZER = "authorizer", "Authoriser"
        STRIPE = "stripe"

    UNSETTLED = (Status.PENDING, Status.UNKNOWN)
    CHARGED = (Status.APPROVED, Status.APPROVED_LATE)

    order = models.ForeignKey(Order, models.CASCADE, related_name="payments")
    key = models.CharField(max_length=32, help_text="Sent to the authoriser as Idempotency-Key.")
    provider = models.CharField(max_length=10, choices=Provider, db_default="authorizer")
    reference = models.CharField(max_length=255, blank=True, db_default="")  # the id of Stripe's PaymentIntent
    status = models.CharField(max_length=13, choices=Status, default=Status.PENDING)
    amount = models.DecimalField(max_digits=14, decimal_places=2)
    currency = models.CharField(max_length=3)
    card_fingerprint = models.CharField(max_length=32)
    card_last_four = models.CharField(max_length=4)
    created_at = models.DateTimeField(default=timezone.now)
    settled_by = models.TextField(blank=True, db_default="")

    # Stripe only. With these, any process can resume the payment.
    payment_method = models.CharField(max_length=255, blank=True, db_default="")
    stripe_customer = models.CharField(max_length=255, blank=True, db_default="")  # set to charge off session
    client_secret = models.CharField(max_length=255, blank=True, db_default="")  # set if 3-D Secure was required
    sent_at = models.DateTimeField(null=True)  # committed before the charge is first sent
    resume_at = models.DateTimeField(null=True)  # null once it is settled
    dispute_status = models.CharField(max_length=40, blank=True, db_default="")  # of Stripe's Dispute

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["order"],
                condition=~models.Q(status__in=["declined", "not_charged", "approved_late"]),
                name="an_order_is_charged_once",
            )
        ]
        indexes = [
            models.Index(fields=["card_fingerprint", "created_at"], name="payments_by_card"),
            models.Index(fields=["reference"], name="payments_by_reference"),
            models.Index(fields=["created_at"], condition=models.Q(status="declined"), name="declines_by_age"),
            models.Index(fields=["resume_at"], condition=models.Q(resume_at__isnull=False), name="payments_to_resume"),
            models.Index(fields=["dispute_status"], condition=~models.Q(dispute_status=""), name="disputed_payments"),
        ]

    def __str__(self) -> str:
        return f"Payment {self.key}"
