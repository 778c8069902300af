from django.db import models


class Cart(models.Model):
    """Its primary key is the number that events carry. `secret` is the id in its URL, and the right to use it."""

    secret = models.BigIntegerField(unique=True)
    customer_id = models.BigIntegerField()
    updated_at = models.DateTimeField(auto_now=True)
    is_frozen = models.BooleanField(default=False)  # it has an order that is, or may be, paid
    is_keyed = models.BooleanField(db_default=False)  # it was created with an API key

    class Meta:
        indexes = [models.Index(fields=["updated_at"], condition=models.Q(is_frozen=False), name="open_carts_by_age")]

    def __str__(self) -> str:
        return f"Cart {self.pk}"


class CartLine(models.Model):
    cart = models.ForeignKey(Cart, models.CASCADE, related_name="lines", db_index=False)
    product_id = models.BigIntegerField()  # no foreign key: the cart must still show a deleted product
    quantity = models.IntegerField()
    shown_price = models.DecimalField(max_digits=12, decimal_places=2)  # when it was added, or the cart was last read

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cart", "product_id"], name="one_line_per_product")]

    def __str__(self) -> str:
        return f"{self.quantity} of product {self.product_id}"
