from django.db import models
from django.db.models.functions import Upper
from django.utils import timezone

from orders.models.drops import Drop
from orders.models.payments import Payment


class Draw(models.Model):
    """The progress of a drop in `draw` mode. Its row lock serialises entries, and the steps of all processes."""

    drop = models.OneToOneField(Drop, models.CASCADE, primary_key=True, related_name="draw")
    seed = models.CharField(max_length=64, blank=True)  # generated when the set of entries becomes final
    ranked_at = models.DateTimeField(null=True)
    version = models.IntegerField(default=0)  # incremented by each step, so that a stale step is discarded

    def __str__(self) -> str:
        return f"Draw of drop {self.pk}"


class DrawEntry(models.Model):
    """One attempt to enter a cart in a draw. It holds no stock."""

    class Status(models.TextChoices):
        SAVING_CARD = "saving_card"
        CARD_NOT_SAVED = "card_not_saved"
        ENTERED = "entered"
        CHARGING = "charging"
        WON = "won"
        PAYMENT_FAILED = "payment_failed"
        NOT_DRAWN = "not_drawn"

    OPEN = (Status.SAVING_CARD, Status.ENTERED, Status.CHARGING)

    drop = models.ForeignKey(Drop, models.PROTECT, related_name="entries", db_index=False)
    cart_id = models.BigIntegerField(db_index=True)  # no foreign key: abandoned carts are pruned
    status = models.CharField(max_length=14, choices=Status, default=Status.SAVING_CARD)
    quantities = models.JSONField()  # [product id, quantity] pairs
    total = models.DecimalField(max_digits=14, decimal_places=2)
    currency = models.CharField(max_length=3)
    created_at = models.DateTimeField(default=timezone.now)

    email = models.EmailField(blank=True)
    shipping_address = models.JSONField(null=True)  # a `ShippingAddress`
    identities = models.JSONField(default=list)  # all but the card

    key = models.CharField(max_length=32)  # the prefix of its idempotency keys
    payment_method = models.CharField(max_length=255)
    card_fingerprint = models.CharField(max_length=32, blank=True)
    stripe_customer = models.CharField(max_length=255, blank=True)
    setup_intent = models.CharField(max_length=255, blank=True)
    client_secret = models.CharField(max_length=255, blank=True)  # only while 3-D Secure is required
    resume_at = models.DateTimeField(null=True)  # null unless the card is being saved

    buyer_id = models.BigIntegerField(default=0)  # the lowest entry id of the same buyer, once ranked
    rank = models.IntegerField(default=0)  # from 1, once ranked
    payment = models.ForeignKey(Payment, models.SET_NULL, null=True, related_name="+", db_index=False)

    class Meta:
        verbose_name_plural = "draw entries"
        constraints = [
            models.UniqueConstraint(
                fields=["cart_id"], condition=~models.Q(status="card_not_saved"), name="a_cart_is_entered_once"
            )
        ]
        indexes = [
            models.Index(fields=["drop", "status"], name="entries_by_status"),
            models.Index(fields=["email"], name="entries_by_email"),
            models.Index(Upper("email"), name="entries_by_upper_email"),
            models.Index(fields=["card_fingerprint"], name="entries_by_card"),
            models.Index(fields=["resume_at"], condition=models.Q(resume_at__isnull=False), name="entries_to_resume"),
        ]

    def __str__(self) -> str:
        return f"Entry {self.pk}"

    @property
    def public_status(self) -> str:
        """What the cart shows until it has a paid order."""
        match self.status:
            case self.Status.SAVING_CARD:
                return "requires_action" if self.client_secret else "processing"
            case self.Status.CARD_NOT_SAVED:
                return "declined"
            case self.Status.PAYMENT_FAILED | self.Status.NOT_DRAWN:
                return "not_drawn"
        return "entered"
