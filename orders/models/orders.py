from django.db import models
from django.db.models.functions import Upper
from django.utils import timezone


class Order(models.Model):
    """A cart at checkout, and what became of it. Only `orders.lifecycle.transitions` changes its status."""

    class Status(models.TextChoices):
        AUTHORISING = "authorising"
        UNKNOWN = "unknown", "Payment unknown"
        DECLINED = "declined"
        NOT_CHARGED = "not_charged"
        PLACED = "placed"
        SHIPPED = "shipped"
        CANCELLED = "cancelled"

    UNSETTLED = (Status.AUTHORISING, Status.UNKNOWN)
    UNPAID = (Status.DECLINED, Status.NOT_CHARGED)

    cart_id = models.BigIntegerField(db_index=True)  # no foreign key: abandoned carts are pruned
    customer_id = models.BigIntegerField()
    status = models.CharField(max_length=12, choices=Status, default=Status.AUTHORISING)
    total = models.DecimalField(max_digits=14, decimal_places=2)
    currency = models.CharField(max_length=3)
    country = models.CharField(max_length=2, blank=True)
    client_address = models.CharField(max_length=45, blank=True)
    email = models.EmailField(blank=True, db_default="")
    shipping_address = models.JSONField(null=True)  # a `ShippingAddress`
    tracking = models.JSONField(null=True)  # a `Tracking`, once it is shipped
    holds_stock = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now)
    placed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["cart_id"],
                condition=~models.Q(status__in=["declined", "not_charged"]),
                name="a_cart_is_charged_once",
            )
        ]
        indexes = [
            models.Index(fields=["status"], name="order_status"),
            models.Index(fields=["created_at"], name="orders_by_age"),
            models.Index(fields=["customer_id"], name="orders_by_customer"),
            models.Index(Upper("email"), name="orders_by_email"),
        ]

    def __str__(self) -> str:
        return f"Order {self.pk}"


class OrderLine(models.Model):
    """A product with the name and price that it had at the latest payment attempt."""

    order = models.ForeignKey(Order, models.CASCADE, related_name="lines")
    product_id = models.BigIntegerField(db_index=True)
    name = models.CharField(max_length=255)
    sku = models.CharField("SKU", max_length=500, db_default="")
    price = models.DecimalField(max_digits=12, decimal_places=2)
    quantity = models.IntegerField()
    stock_before = models.IntegerField(null=True)  # null if the product was untracked, so that no stock was taken
    drop_id = models.BigIntegerField(null=True)  # the drop that it was sold in

    def __str__(self) -> str:
        return f"{self.quantity} of {self.name}"
