from django.db import models


class OrderEvent(models.Model):
    """One step in the timeline of a local order, or of another shop's."""

    order_id = models.BigIntegerField(db_index=True)
    cart_id = models.BigIntegerField()
    is_local = models.BooleanField("local order")
    step = models.TextField()
    occurred_at = models.DateTimeField()
    performed_by = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Order {self.order_id} {self.step}"


class EuSale(models.Model):
    order_id = models.BigIntegerField()
    cart_id = models.BigIntegerField()
    is_local = models.BooleanField("local order")
    # Empty for another shop's order, whose events have no country or total.
    country = models.CharField(max_length=2, blank=True)
    total = models.DecimalField(max_digits=14, decimal_places=2, null=True)
    currency = models.CharField(max_length=3, blank=True)
    sold_at = models.DateTimeField(null=True)  # empty while only its cancellation has arrived
    is_cancelled = models.BooleanField("cancelled", default=False)

    class Meta:
        verbose_name = "EU sale"
        constraints = [models.UniqueConstraint(fields=["order_id", "cart_id", "is_local"], name="one_entry_per_order")]

    def __str__(self) -> str:
        return f"Order {self.order_id}"
