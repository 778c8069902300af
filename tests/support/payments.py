"""Pays and refunds orders, and reads the amounts that the Stripe stand-in recorded."""


def post_refund(shop, order_id, key="", **body):
    return shop.post(f"/orders/orders/{order_id}/refund", json=body, headers={"Idempotency-Key": key})


def run_order_action(admin_client, name, order_id):
    admin_client.post("/admin/orders/order/", {"action": name, "_selected_action": order_id, "confirmed": 1})


def place_stripe_order(shop, stand_in, quantities):
    response = shop.checkout_with_stripe(shop.create_cart(quantities), stand_in.create_payment_method())
    return response.raise_for_status().json()["order_id"]


def get_refunded_amounts(stand_in):
    return [refund["amount"] for refund in stand_in.get_ledger()["refunds"]]


def get_charged_amounts(stand_in):
    return [charge["amount"] for charge in stand_in.get_ledger()["charges"]]
