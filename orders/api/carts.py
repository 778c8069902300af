import unicodedata
from typing import Annotated

from django.http import HttpRequest
from ninja import Router, Schema, Status
from pydantic import AfterValidator, BaseModel, Field, SecretStr, StringConstraints

from argos_site.api.auth import AsyncKeyAuth
from argos_site.api.fields import Amount, BodyId, Money, PathId, Quantity
from argos_site.api.requests import IS_HEAD, get_client_address
from argos_site.bus.order_events import ShippingAddress
from argos_site.core.errors import InvalidFieldsError
from argos_site.models import ApiKey
from orders.checkout import carts
from orders.checkout.buyers import parse_buyer
from orders.checkout.checkout import check_out
from orders.checkout.stripe_checkout import PendingPayment, get_pending_payment
from orders.lifecycle.records import OrderRecord
from orders.models import DrawEntry
from orders.payments.cards import Card, PaymentMethod

router = Router(tags=["carts"])
sell_key = AsyncKeyAuth(ApiKey.Scope.SELL)


class NewCart(BaseModel):
    customer_id: BodyId


class CartCreated(BaseModel):
    shopping_cart_id: int


class QuantityIn(BaseModel):
    quantity: Quantity


class ItemIn(QuantityIn):
    product_id: BodyId


def _check_single_line(text: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise ValueError("it cannot contain a line break or another control character")
    return text


AddressText = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=200), AfterValidator(_check_single_line)
]
RequiredAddressText = Annotated[AddressText, Field(min_length=1)]


class AddressIn(BaseModel):
    name: RequiredAddressText
    line1: RequiredAddressText
    line2: AddressText | None = None
    city: RequiredAddressText
    region: AddressText | None = None
    postal_code: AddressText | None = None
    country: RequiredAddressText = Field(examples=["DE"])


class CheckoutIn(BaseModel):
    credit_card_number: SecretStr | None = Field(None, max_length=100, examples=["4000-0000-0000-4242"])
    payment_method: str | None = Field(
        None, pattern=r"^pm_[A-Za-z0-9_]{1,250}$", description="From Stripe.js, in place of `credit_card_number`."
    )
    email: str | None = Field(None, max_length=254, examples=["buyer@example.com"])
    shipping_address: AddressIn | None = None
    country: str | None = Field(None, max_length=10, examples=["DE"])
    expected_total: Amount | None = Field(None, description="The most to charge. Default: the total last shown.")

    def get_card(self) -> Card | PaymentMethod:
        if self.payment_method and self.credit_card_number is None:
            return PaymentMethod(self.payment_method)
        if self.credit_card_number is not None and not self.payment_method:
            return Card(self.credit_card_number.get_secret_value())
        raise InvalidFieldsError({"credit_card_number": "expected exactly one of it and payment_method"})


ClientSecret = Annotated[
    str, Field(exclude_if=lambda secret: not secret, description="With `requires_action`, for `handleNextAction`.")
]


class PaymentPending(BaseModel):
    status: str = Field(examples=["requires_action", "processing", "entered"])
    client_secret: ClientSecret = ""


class OrderCreated(BaseModel):
    order_id: int
    total: Money = Field(description="What was charged.")
    currency: str


class LineOut(Schema):
    product_id: int
    name: str | None
    price: Money | None
    quantity: int
    total: Money


class OrderStatusOut(Schema):
    order_id: int = Field(validation_alias="order.pk")
    status: str
    refund: str = Field(validation_alias="refund_status")
    client_secret: ClientSecret = ""

    @staticmethod
    def resolve_status(record: OrderRecord) -> str:
        return (get_pending_payment(record) or record.order).status

    @staticmethod
    def resolve_client_secret(record: OrderRecord) -> str:
        return pending.client_secret if (pending := get_pending_payment(record)) else ""


class EntryStatusOut(BaseModel):
    status: str = Field(examples=["entered", "not_drawn"])
    payment_failed: bool = Field(description="The entry was drawn, but its card could not be charged.")
    client_secret: ClientSecret = ""


class CartOut(Schema):
    shopping_cart_id: int = Field(validation_alias="cart.secret")
    customer_id: int = Field(validation_alias="cart.customer_id")
    items: list[LineOut]
    total: Money
    currency: str
    order: EntryStatusOut | OrderStatusOut | None = Field(union_mode="left_to_right")

    @staticmethod
    def resolve_order(view: carts.CartView) -> EntryStatusOut | OrderRecord | None:
        if (entry := view.entry) is None:
            return view.order
        payment_failed = entry.status == DrawEntry.Status.PAYMENT_FAILED
        return EntryStatusOut(
            status=entry.public_status, payment_failed=payment_failed, client_secret=entry.client_secret
        )


@router.post("/shopping-cart", response={201: CartCreated})
async def create_cart(request: HttpRequest, body: NewCart) -> CartCreated:
    """Knowing the id is the right to use the cart, so keep it as you would a password.

    With a `sell` or `admin` key, the cart can take part in a drop that has `keyed_carts_only`.
    """
    cart_id = await carts.create_cart(customer_id=body.customer_id, is_keyed=await sell_key.is_authorized(request))
    return CartCreated(shopping_cart_id=cart_id)


@router.get("/shopping-carts/{cart_id}", response=CartOut)
async def view_cart(request: HttpRequest, cart_id: PathId) -> carts.CartView:
    """After checkout it shows the prices charged and the order's status. A deleted product has no name or price."""
    return await carts.view_cart(cart_id=cart_id, is_shown=IS_HEAD not in request.META)


@router.post("/shopping-carts/{cart_id}/addItem", response={204: None})
async def add_item(request: HttpRequest, cart_id: PathId, body: ItemIn) -> None:
    await carts.add_item(cart_id=cart_id, product_id=body.product_id, quantity=body.quantity)


@router.put("/shopping-carts/{cart_id}/items/{product_id}", response={204: None})
async def set_quantity(request: HttpRequest, cart_id: PathId, product_id: PathId, body: QuantityIn) -> None:
    await carts.set_quantity(cart_id=cart_id, product_id=product_id, quantity=body.quantity)


@router.delete("/shopping-carts/{cart_id}/items/{product_id}", response={204: None})
async def remove_item(request: HttpRequest, cart_id: PathId, product_id: PathId) -> None:
    await carts.remove_item(cart_id=cart_id, product_id=product_id)


@router.post("/shopping-carts/{cart_id}/checkout", response={200: OrderCreated, 202: PaymentPending})
async def checkout(request: HttpRequest, cart_id: PathId, body: CheckoutIn) -> OrderCreated | Status[PaymentPending]:
    """Safe to repeat: a cart is charged at most once, and a repeat gives the same `order_id`."""
    shipping_address = (
        ShippingAddress(**body.shipping_address.model_dump(exclude_none=True)) if body.shipping_address else None
    )
    order = await check_out(
        cart_id=cart_id,
        card=body.get_card(),
        buyer=parse_buyer(email=body.email or "", shipping_address=shipping_address, country=body.country or ""),
        address=get_client_address(request.META),
        expected_total=body.expected_total,
    )
    if isinstance(order, DrawEntry):
        return Status(202, PaymentPending(status=order.public_status, client_secret=order.client_secret))
    if isinstance(order, PendingPayment):
        return Status(202, PaymentPending(status=order.status, client_secret=order.client_secret))
    return OrderCreated(order_id=order.pk, total=order.total, currency=order.currency)
