import pytest

from argos_site.bus.order_events import OrderUpdated
from orders.models import EuSale, Order
from orders.payments import sandbox
from tests.support.shop import SHIPPING_ADDRESS


@pytest.mark.parametrize("decline_count", [0, 1])
def test_buyer_is_stored_and_is_only_in_the_internal_event(shop, event_bus, product_id, caplog, decline_count):
    caplog.set_level("INFO")
    cart = shop.create_cart({product_id: 1})
    for _ in range(decline_count):
        shop.checkout(cart, sandbox.DECLINED_CARD)
    shop.checkout(cart, email=" buyer@example.com", shipping_address=SHIPPING_ADDRESS | {"country": "de"})

    order = Order.objects.get()
    assert order.email == "buyer@example.com"
    assert order.shipping_address == SHIPPING_ADDRESS | {"line2": "", "region": "", "postal_code": ""}
    assert EuSale.objects.get().country == "DE"
    [message] = [message for message in event_bus.published if b"example.com" in message.body]
    assert OrderUpdated.decode(message.body).order.shipping_address.city == "Köln"
    assert "example.com" not in caplog.text


@pytest.mark.parametrize(
    ("fields", "field_name"),
    [
        ({"email": "buyer"}, "email"),
        ({"email": "a@example.com\nBcc: b@example.com"}, "email"),
        ({"shipping_address": SHIPPING_ADDRESS | {"city": " "}}, "shipping_address.city"),
        ({"shipping_address": SHIPPING_ADDRESS | {"name": "a\nb"}}, "shipping_address.name"),
        ({"shipping_address": SHIPPING_ADDRESS | {"country": "Germany"}}, "shipping_address.country"),
        ({"shipping_address": SHIPPING_ADDRESS, "country": "FR"}, "country"),
    ],
)
def test_invalid_buyer_field_is_named_and_nothing_is_charged(shop, authorizer, product_id, fields, field_name):
    assert shop.checkout(shop.create_cart({product_id: 1}), **fields).json()["message"].startswith(f"{field_name}: ")
    assert authorizer.requests == []
