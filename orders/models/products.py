import re
import secrets
from decimal import Decimal
from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from argos_site.core.limits import MAX_INTEGER, PRICE_INTEGER_DIGITS

MAX_NAME_LENGTH = 255
MAX_SKU_LENGTH = 500
GENERATED_SKU_PATTERN = re.compile("P-[0-9A-F]{12}")


def generate_sku() -> str:
    return f"P-{secrets.token_hex(6).upper()}"


def _make_price_field(**options: Any) -> models.DecimalField[Any, Any]:
    validators = [MinValueValidator(Decimal("0.01"))]
    return models.DecimalField(max_digits=PRICE_INTEGER_DIGITS + 2, decimal_places=2, validators=validators, **options)


class Product(models.Model):
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    sku = models.CharField("SKU", max_length=MAX_SKU_LENGTH, unique=True, default=generate_sku)
    # The product's stable identity in the shop that it was imported from.
    source_id = models.TextField("source ID", blank=True, default="", db_default="", editable=False)
    price = _make_price_field()  # the current price, which `orders.catalogue.pricing` derives from the next four fields
    regular_price = _make_price_field(null=True, editable=False)  # if null, it is `price`
    sale_price = _make_price_field(null=True, blank=True)
    sale_starts_at = models.DateTimeField(null=True, blank=True)
    sale_ends_at = models.DateTimeField(null=True, blank=True)  # exclusive
    price_changes_at = models.DateTimeField(null=True, editable=False)  # the sale's next start or end
    tracks_stock = models.BooleanField(
        "track stock", default=True, db_default=True, help_text="An untracked product never sells out."
    )
    stock = models.IntegerField(default=0, validators=[MinValueValidator(0), MaxValueValidator(MAX_INTEGER)])
    max_per_order = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_INTEGER)],
        help_text="Leave it empty for no limit.",
    )
    is_draft = models.BooleanField(
        "draft", default=False, db_default=False, help_text="A draft is hidden from the public, and cannot be sold."
    )
    # An import publishes only the drafts that an import made, so that it cannot reveal a product that staff hid.
    is_drafted_by_import = models.BooleanField(default=False, db_default=False, editable=False)
    drop = models.ForeignKey("Drop", models.PROTECT, null=True, editable=False, related_name="products")
    version = models.IntegerField(default=1, editable=False)  # incremented by each edit, but not by a sale

    class Meta:
        constraints = [
            models.CheckConstraint(condition=models.Q(stock__gte=0), name="stock_is_never_negative"),
            models.CheckConstraint(condition=models.Q(price__gt=0), name="price_is_above_zero"),
            models.CheckConstraint(
                condition=models.Q(tracks_stock=True) | models.Q(stock=0), name="untracked_stock_is_zero"
            ),
            models.UniqueConstraint(fields=["source_id"], condition=~models.Q(source_id=""), name="unique_source_id"),
        ]
        indexes = [
            models.Index(
                fields=["price_changes_at"],
                condition=models.Q(price_changes_at__isnull=False),
                name="product_price_changes_at",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def etag(self) -> str:
        return f'"{self.version}-{self.stock}"'


class StockMovement(models.Model):
    """One change of a product's stock. A product's movements add up to its stock."""

    class Kind(models.TextChoices):
        SALE = "sale"
        ORDER = "order", "Reserved for an order"
        RELEASE = "release", "Released by an unpaid order"
        RESTOCK = "restock", "Returned by a cancelled order"
        ADJUSTMENT = "adjustment"

    # No foreign key constraint: movements are kept after their product is deleted.
    product = models.ForeignKey(Product, models.DO_NOTHING, db_constraint=False, related_name="movements")
    change = models.IntegerField()
    untracked_quantity = models.IntegerField(null=True)  # the units sold of an untracked product, whose `change` is 0
    kind = models.CharField(max_length=10, choices=Kind)
    reference = models.TextField(help_text="The sale's event id, the order's number, or the reason for the adjustment.")
    made_by = models.TextField()
    idempotency_key = models.BinaryField(null=True)  # hashed together with the client's identity
    created_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["idempotency_key"],
                condition=models.Q(idempotency_key__isnull=False),
                name="one_sale_per_key",
            )
        ]

    def __str__(self) -> str:
        return f"{self.change:+} of product {self.product_id}"


class CatalogueUpload(models.Model):
    """An uploaded file between its preview and its import, stored in the database so that any process can read it."""

    filename = models.TextField()
    content = models.BinaryField()
    options = models.JSONField(default=dict, db_default={})  # of the import form
    plan_digest = models.TextField(default="", db_default="")  # identifies the changes that the preview showed
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.filename
