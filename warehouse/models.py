from django.db import models


class CatalogueItem(models.Model):
    """The warehouse's replica of a product, as of its latest event."""

    product_id = models.BigIntegerField(primary_key=True)
    name = models.TextField()
    price = models.DecimalField(max_digits=13, decimal_places=2)
    stock = models.IntegerField("stock when last edited", null=True)  # null if it is untracked
    version = models.BigIntegerField(default=0)
    is_deleted = models.BooleanField(default=False)  # a tombstone: a delayed update must not restore the product

    def __str__(self) -> str:
        return self.name


class Shipment(models.Model):
    """The warehouse's record of an order. `order_id` is not unique, because other shops use the same IDs."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        SHIPPED = "shipped"
        CANCELLED = "cancelled"

    order_id = models.BigIntegerField(db_index=True)
    cart_id = models.BigIntegerField()
    is_local_order = models.BooleanField("local order")
    region = models.TextField()
    items = models.JSONField()  # in the event's format: [{"productId": 1, "quantity": 2}]
    has_address = models.BooleanField(db_default=False)  # if so, it cannot ship until its `OrderDetails` arrive
    tracking = models.JSONField(null=True)  # a `Tracking`
    status = models.CharField(max_length=10, choices=Status)
    received_at = models.DateTimeField()
    closed_at = models.DateTimeField(null=True)
    closed_by = models.TextField(db_default="")

    # Annotated by `order_details.get_shipments`.
    shipping_address: dict[str, str] | None
    skus: dict[str, str] | None

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["order_id"], condition=models.Q(is_local_order=True), name="unique_local_order_id"
            )
        ]
        indexes = [models.Index(fields=["status", "id"])]

    def __str__(self) -> str:
        return f"Order {self.order_id}" if self.is_local_order else f"Order {self.order_id} of another shop"

    @property
    def is_address_pending(self) -> bool:
        return self.status == self.Status.WAITING and self.has_address and self.shipping_address is None

    def get_sku(self, product_id: int) -> str | None:
        return (self.skus or {}).get(str(product_id)) or None


class OrderDetails(models.Model):
    """What the documented message of a local order lacks. It may arrive before or after the order's `Shipment`."""

    order_id = models.BigIntegerField(primary_key=True)
    shipping_address = models.JSONField(null=True)  # a `ShippingAddress`
    skus = models.JSONField()  # by product id

    def __str__(self) -> str:
        return f"Details of order {self.order_id}"


class ProductTotal(models.Model):
    product_id = models.BigIntegerField(primary_key=True)
    ordered = models.BigIntegerField()  # excludes cancelled orders
    to_pick = models.BigIntegerField()

    class Meta:
        verbose_name = "product to pick"
        verbose_name_plural = "products to pick"

    def __str__(self) -> str:
        return f"Product {self.product_id}"
