"""A client of the HTTP API, for use in process or over a socket."""

import itertools

import httpx

from orders.payments.sandbox import APPROVED_CARD

SHIPPING_ADDRESS = {"name": "Test Buyer", "line1": "1 Example Street", "city": "Köln", "country": "DE"}
BUYER_EMAIL = "buyer@example.com"
TRACKING = {"carrier": "DHL", "tracking_number": "JD0001", "tracking_url": "https://carrier.example/JD0001"}
BOT_ADDRESS = "203.0.113.7"

_sequence = itertools.count(1)


def generate_address():
    number = next(_sequence)
    return f"198.{18 + (number >> 16 & 1)}.{number >> 8 & 255}.{number & 255}"


def generate_card(template=APPROVED_CARD):
    """Return a unique card number that gets the same sandbox result as `template`."""
    return f"4{next(_sequence):011}{template[-4:]}"


class ShopClient(httpx.Client):
    """Sends the admin API key. Purchases use a new client address each, unless `address` is given."""

    def __init__(self, key, base_url="http://127.0.0.1", **options):
        super().__init__(
            base_url=base_url,
            headers={"Authorization": f"Bearer {key}"},
            trust_env=False,
            timeout=60,
            **options,
        )

    def add_product(self, stock=10, price=9.99, name="Mug", **fields):
        body = {"productName": name, "productPrice": price, "productStock": stock, **fields}
        return self.post("/orders/products", json=body).raise_for_status().json()["productID"]

    def get_stock(self, product_id):
        return self.get(f"/orders/products/{product_id}").json()["productStock"]

    def sell(self, product_id, quantity=1, address=None, headers=None):
        headers = {"X-Forwarded-For": address or generate_address(), **(headers or {})}
        return self.post(f"/orders/products/{product_id}/sell", json={"quantity": quantity}, headers=headers)

    def send_anonymous(self, method, path, address=None, headers=None, **options):
        headers = {"X-Forwarded-For": address or generate_address(), **(headers or {})}
        request = self.build_request(method, path, headers=headers, **options)
        del request.headers["Authorization"]
        return self.send(request)

    def is_served(self, address):
        return self.send_anonymous("GET", "/orders/products", address).status_code == 200

    def create_cart(self, quantities):
        """Create a cart from `quantities` (by product id), and return its URL path."""
        cart_id = self.send_anonymous("POST", "/shopping-cart", json={"customer_id": 1}).json()["shopping_cart_id"]
        for product_id, quantity in quantities.items():
            self.add_item(f"/shopping-carts/{cart_id}", product_id, quantity).raise_for_status()
        return f"/shopping-carts/{cart_id}"

    def add_item(self, cart, product_id, quantity=1, address=None):
        return self.send_anonymous(
            "POST", f"{cart}/addItem", address, json={"product_id": product_id, "quantity": quantity}
        )

    def checkout(self, cart, card=None, address=None, **fields):
        body = {"credit_card_number": card or generate_card(), **fields}
        return self.send_anonymous("POST", f"{cart}/checkout", address, json=body)

    def place_order(self, product_id, quantity=1, **fields):
        """Check out with an e-mail and a shipping address, unless `fields` replaces them. Return the order id."""
        fields = {"email": BUYER_EMAIL, "shipping_address": SHIPPING_ADDRESS, **fields}
        return self.checkout(self.create_cart({product_id: quantity}), **fields).raise_for_status().json()["order_id"]

    def close_shipment(self, order_id, action="ship", **body):
        [shipment] = self.list_items("/warehouse/shipments", order_id=order_id)
        return self.post(f"/warehouse/shipments/{shipment['id']}/{action}", json=body or None)

    def checkout_with_stripe(self, cart, payment_method, **fields):
        body = {"payment_method": payment_method, "email": BUYER_EMAIL, "shipping_address": SHIPPING_ADDRESS}
        return self.send_anonymous("POST", f"{cart}/checkout", json=body | fields)

    def list_items(self, path, **params):
        return self.get(path, params={"limit": 1000, **params}).raise_for_status().json()["items"]

    def get_backlog(self):
        return self.get("/bus/status").json().get("backlog")
