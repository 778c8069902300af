"""Builds a valid request for each API operation, and creates the objects that the request refers to."""

import itertools
import json
from dataclasses import dataclass, field
from typing import Any

from orders.payments.sandbox import DROPPED_CARD
from tests.support.draws import build_buyer, send_draw
from tests.support.shop import TRACKING, generate_address, generate_card
from tests.support.stripe_stand_in import CHALLENGED_CARD, sign_webhook
from tests.support.waiting import wait_until

CLIENT_NETWORK = "198.18.0.0/15"  # contains every result of `generate_address`
STOCK = 1_000_000
SALE_COUNT_FOR_BAN = 51


@dataclass
class ApiRequest:
    path_parameters: dict[str, Any] = field(default_factory=dict)
    body: dict[str, Any] | None = None
    headers: dict[str, str] = field(default_factory=dict)


def get_operations(document):
    """Return the operations of an OpenAPI `document` by label, such as `GET /healthz`."""
    return {
        f"{method.upper()} {path}": operation
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }


def seed_installation(shop):
    """Allowlist the clients, so that no generated ban applies to them, and cause a detection and an incident."""
    shop.post("/sentinel/allowlist", json={"target": CLIENT_NETWORK}).raise_for_status()
    product_id = shop.add_product(stock=STOCK)
    for _ in range(SALE_COUNT_FOR_BAN):
        shop.sell(product_id, address="203.0.113.7")
    wait_until(lambda: shop.list_items("/notify/incidents"))


class RequestFactory:
    """Successive requests for one operation refer to objects in different states."""

    def __init__(self, shop, stripe):
        self._shop, self._stripe = shop, stripe
        self._sequence = itertools.count(1)
        self._product_id = shop.add_product(stock=STOCK)
        self._drop_product_ids = [shop.add_product(stock=STOCK) for _ in range(2)]
        self._drop_ids = [
            send_draw(shop, [product_id], mode=mode, limit_per_buyer=5).raise_for_status().json()["id"]
            for product_id, mode in zip(self._drop_product_ids, ["draw", "first_come"], strict=True)
        ]
        self._variants = {}

    def build_request(self, label):
        """Raise LookupError if the operation `label` needs input that is not defined here."""
        variant = next(self._variants.setdefault(label, itertools.count()))
        quantity = {"quantity": 1}
        match label.split():
            case ["POST", "/orders/products"]:
                return ApiRequest(body=self._build_product())
            case ["PUT", "/orders/products/{product_id}"]:
                return ApiRequest({"product_id": self._shop.add_product(stock=1)}, self._build_product())
            case [_, "/orders/products/{product_id}"]:
                return ApiRequest({"product_id": self._shop.add_product()})
            case [_, "/orders/products/{product_id}/sell"]:
                return ApiRequest({"product_id": self._product_id}, quantity)
            case [_, "/orders/drops"]:
                return ApiRequest(body=self._build_drop())
            case [_, "/orders/drops/{drop_id}" | "/orders/drops/{drop_id}/report"]:
                return ApiRequest({"drop_id": self._drop_ids[variant % 2]})
            case [_, "/shopping-cart"]:
                return ApiRequest(body={"customer_id": 1})
            case [_, "/shopping-carts/{cart_id}"]:
                return ApiRequest({"cart_id": self._check_out(variant)[0]})
            case [_, "/shopping-carts/{cart_id}/addItem"]:
                return ApiRequest({"cart_id": self._create_cart()}, quantity | {"product_id": self._product_id})
            case [method, "/shopping-carts/{cart_id}/items/{product_id}"]:
                path_parameters = {"cart_id": self._create_cart(), "product_id": self._product_id}
                return ApiRequest(path_parameters, quantity if method == "PUT" else None)
            case [_, "/shopping-carts/{cart_id}/checkout"]:
                return self._build_checkout(variant)
            case [_, "/orders/orders/{order_id}"]:
                return ApiRequest({"order_id": self._create_refund(variant)["order_id"]})
            case [_, "/orders/orders/{order_id}/refunds/{refund_id}/mark-made"]:
                return ApiRequest(self._create_refund(variant))
            case [_, "/orders/orders/{order_id}/refund"]:
                return ApiRequest({"order_id": self._place_order(variant)}, {"amount": 1, "restock": False})
            case [_, "/orders/orders/{order_id}/settle"]:
                self._shop.checkout(self._shop.create_cart({self._product_id: 1}), generate_card(DROPPED_CARD))
                order_id = self._shop.list_items("/orders/orders", status="unknown", limit=1)[0]["order_id"]
                return ApiRequest({"order_id": order_id}, {"was_charged": bool(variant % 2)})
            case [_, "/orders/buyers/erase"]:
                return ApiRequest(body={"email": self._check_out(variant)[1]["email"]})
            case [_, "/orders/stripe/webhook"]:
                body = {"type": "payment_intent.succeeded", "data": {"object": {"payment_intent": "pi_1"}}}
                return ApiRequest(body=body, headers={"Stripe-Signature": sign_webhook(json.dumps(body).encode())})
            case ["POST", "/orders/blocked-cards"]:
                card = {"order_id": self._place_order(0)} if variant % 2 else self._block_card()
                return ApiRequest(body=card | {"seconds": 60, "reason": "Test"})
            case [_, "/orders/blocked-cards/{fingerprint}"]:
                return ApiRequest(self._block_card())
            case [_, "/sentinel/check"]:
                return ApiRequest(headers={"X-Forwarded-Method": "GET", "X-Forwarded-Uri": "/"})
            case ["POST", "/sentinel/bans" | "/sentinel/allowlist" | "/notify/silences" as path]:
                return ApiRequest(body=self._build_target() | ({"type": "TEST"} if "silences" in path else {}))
            case [_, "/sentinel/bans/{target}" | "/sentinel/allowlist/{target}" as path]:
                response = self._shop.post(path.removesuffix("/{target}"), json=self._build_target())
                return ApiRequest({"target": response.raise_for_status().json()["target"]})
            case [_, "/notify/silences/{silence_id}"]:
                response = self._shop.post("/notify/silences", json=self._build_target())
                return ApiRequest({"silence_id": response.raise_for_status().json()["id"]})
            case [_, "/notify/incidents/{incident_id}/acknowledge" | "/notify/incidents/{incident_id}/resolve"]:
                return ApiRequest({"incident_id": self._shop.list_items("/notify/incidents")[-1]["id"]})
            case [_, "/warehouse/shipments/{shipment_id}/ship"]:
                return ApiRequest({"shipment_id": self._create_shipment(variant)}, dict(TRACKING))
            case [_, "/warehouse/shipments/{shipment_id}/cancel"]:
                return ApiRequest({"shipment_id": self._create_shipment(variant)})
            case ["GET", path] if "{" not in path:
                return ApiRequest()
        raise LookupError(f"RequestFactory.build_request has no case for the operation {label!r}")

    def _build_product(self):
        fields = {"productName": "Mug", "productPrice": 9.99, "productStock": 5, "maxPerOrder": 2}
        return fields | {"isDraft": False, "tracksStock": True}

    def _build_drop(self):
        fields = {"name": "Runner", "product_ids": [self._shop.add_product()], "limit_per_buyer": 1, "mode": "draw"}
        return fields | {"opens_at": "2100-01-01T00:00:00Z", "closes_at": "2100-01-02T00:00:00Z"}

    def _build_target(self):
        return {"target": f"2001:db8:{next(self._sequence):x}::/48", "seconds": 60, "reason": "Test"}

    def _block_card(self):
        response = self._shop.post("/orders/blocked-cards", json={"order_id": self._place_order(0)})
        return {"fingerprint": response.raise_for_status().json()["fingerprint"]}

    def _create_cart(self, product_id=None):
        return int(self._shop.create_cart({product_id or self._product_id: 1}).rpartition("/")[2])

    def _build_checkout(self, variant):
        """The variants are the authorizer, Stripe, a draw, a first-come drop and a 3-D Secure challenge."""
        variant %= 5
        body = build_buyer(next(self._sequence)) | {"country": "DE", "expected_total": 100}
        body["shipping_address"] |= {"line2": "Flat 1", "region": "NRW", "postal_code": "50667"}
        if variant == 0:
            body["credit_card_number"] = generate_card()
        else:
            body["payment_method"] = self._stripe.create_payment_method(CHALLENGED_CARD if variant == 4 else None)
        product_id = self._drop_product_ids[variant - 2] if variant in (2, 3) else None
        return ApiRequest({"cart_id": self._create_cart(product_id)}, body)

    def _check_out(self, variant):
        """Return the cart's id, the request body and the response."""
        request = self._build_checkout(variant)
        cart_id, headers = request.path_parameters["cart_id"], {"X-Forwarded-For": generate_address()}
        response = self._shop.post(f"/shopping-carts/{cart_id}/checkout", json=request.body, headers=headers)
        return cart_id, request.body, response

    def _place_order(self, variant):
        return self._check_out(variant % 2)[2].raise_for_status().json()["order_id"]

    def _create_refund(self, variant):
        order_id = self._place_order(variant)
        order = self._shop.post(f"/orders/orders/{order_id}/refund", json={"amount": 1}).raise_for_status().json()
        return {"order_id": order_id, "refund_id": order["refunds"][0]["id"]}

    def _create_shipment(self, variant):
        order_id = self._place_order(variant)

        def get_addressed_shipments():
            shipments = self._shop.list_items("/warehouse/shipments", order_id=order_id)
            return [shipment for shipment in shipments if shipment["shipping_address"]]

        return wait_until(get_addressed_shipments)[0]["id"]
