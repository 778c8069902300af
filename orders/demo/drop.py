"""The demo's drop: a scalper with a new card, IP address and spelling for each attempt, among ordinary buyers."""

from collections import Counter
from datetime import UTC, datetime
from functools import partial
from itertools import count

import httpx
from rich.console import Console

from orders.payments.sandbox import APPROVED_CARD

PRODUCT_NAMES = ["Numbered sneaker, size 41", "Numbered sneaker, size 42"]
STOCK_PER_PRODUCT = 20
SCALPER_SPELLINGS = [
    ("sam.reseller@gmail.com", "12 North Harbour Street"),
    ("samreseller@gmail.com", "12 North Harbour St"),
    ("Sam.Reseller+2@gmail.com", "12 N. Harbour St."),
    ("s.a.m.reseller@googlemail.com", "12 NORTH HARBOUR STREET"),
    ("SAMRESELLER+shoes@gmail.com", "12, North  Harbour Street"),
    ("sam.re.seller@gmail.com", "12 n harbour st"),
]
SHOPPERS_PER_ATTEMPT = 2


class DropScenario:
    def __init__(self, client: httpx.Client, console: Console) -> None:
        self._client = client
        self._console = console
        self._attempt_numbers = count(1)

    def run(self) -> None:
        product_ids = [self._create_product(name) for name in PRODUCT_NAMES]
        drop = {"name": "Numbered sneaker", "product_ids": product_ids, "mode": "first_come", "limit_per_buyer": 1}
        response = self._client.post("/orders/drops", json=drop | {"opens_at": datetime.now(UTC).isoformat()})
        drop_id = response.raise_for_status().json()["id"]
        scalper_outcomes, shopper_outcomes, shopper_numbers = Counter[str](), Counter[str](), count(1)
        for index, (email, street) in enumerate(SCALPER_SPELLINGS):
            product_id = product_ids[index % len(product_ids)]
            scalper_outcomes[self._buy_unit(product_id, email, street)] += 1
            for _ in range(SHOPPERS_PER_ATTEMPT):
                number = next(shopper_numbers)
                shopper_outcomes[self._buy_unit(product_id, f"buyer{number}@example.com", f"{number} Mill Road")] += 1
        self._console.print(
            f"[green]drop[/]      {shopper_outcomes['sold']} of {shopper_outcomes.total()} shoppers got a unit\n"
            f"[red]scalper[/]   tried {scalper_outcomes.total()} cards and spellings of one mailbox and address: "
            f"{scalper_outcomes['sold']} sold, {scalper_outcomes['over_buyer_limit']} got 409 over_buyer_limit\n"
            f"          {self._client.base_url.join(f'/admin/orders/drop/{drop_id}/live/')}"
        )

    def _create_product(self, name: str) -> int:
        body = {"productName": name, "productPrice": 240, "productStock": STOCK_PER_PRODUCT}
        return int(self._client.post("/orders/products", json=body).raise_for_status().json()["productID"])

    def _buy_unit(self, product_id: int, email: str, street: str) -> str:
        """Return "sold", or the error code of the checkout."""
        number = next(self._attempt_numbers)
        post = partial(self._client.post, headers={"X-Forwarded-For": f"192.0.2.{number}"})
        cart_id = post("/shopping-cart", json={"customer_id": number}).json()["shopping_cart_id"]
        post(f"/shopping-carts/{cart_id}/addItem", json={"product_id": product_id, "quantity": 1})
        body = {
            "credit_card_number": f"5{number:011}{APPROVED_CARD[-4:]}",
            "email": email,
            "shipping_address": {"name": "Demo Buyer", "line1": street, "city": "Leeds", "country": "GB"},
        }
        response = post(f"/shopping-carts/{cart_id}/checkout", json=body)
        return "sold" if response.is_success else str(response.json()["code"])
