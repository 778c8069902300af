"""Creates draws and enters them through the HTTP API."""

from datetime import UTC, datetime, timedelta

from tests.support.shop import SHIPPING_ADDRESS

UNCHARGEABLE_CARD = "4000000000000341"  # it can be saved, and is declined when charged


def send_draw(shop, product_ids, **fields):
    now = datetime.now(UTC)
    times = {"opens_at": (now - timedelta(hours=1)).isoformat(), "closes_at": (now + timedelta(hours=1)).isoformat()}
    body = {"name": "Runner", "product_ids": product_ids, "limit_per_buyer": 1, "mode": "draw"}
    return shop.post("/orders/drops", json=body | times | fields)


def build_buyer(number):
    return {
        "email": f"buyer{number}@example.com",
        "shipping_address": SHIPPING_ADDRESS | {"line1": f"{number} Example Street"},
    }


def enter_draw(shop, stripe, product_id, number, *, card=None, **fields):
    """Enter as buyer `number`, and return the cart's URL path."""
    cart = shop.create_cart({product_id: 1})
    response = shop.checkout_with_stripe(cart, stripe.create_payment_method(card), **build_buyer(number) | fields)
    assert (response.status_code, response.json()) == (202, {"status": "entered"})
    return cart


def get_cart_status(shop, cart):
    return shop.get(cart).json()["order"]["status"]
