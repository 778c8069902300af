import random
import time
from collections import Counter
from functools import partial

import httpx
from rich.console import Console

from orders.demo.drop import DropScenario
from orders.payments.sandbox import APPROVED_CARD

SAMPLE_PRODUCTS = [
    ("Limited sneaker, Aegean blue", 189.00, 20_000),
    ("Canvas tote", 24.50, 50_000),
    ("Enamel mug", 14.90, 50_000),
    ("Wool beanie", 29.00, 50_000),
    ("Signed poster", 45.00, 8),
]
BOT_ADDRESS = "203.0.113.66"
BOT_REQUEST_COUNT = 400


class TrafficGenerator:
    """Simulates shoppers and a bot against the demo's server. X-Forwarded-For sets each simulated client address."""

    def __init__(self, client: httpx.Client, console: Console) -> None:
        self._client = client
        self._console = console
        self.product_ids = [
            client.post(
                "/orders/products", json={"productName": name, "productPrice": price, "productStock": stock}
            ).json()["productID"]
            for name, price, stock in SAMPLE_PRODUCTS
        ]

    def run_forever(self) -> None:
        self._simulate_shoppers(seconds=2)
        self._simulate_bot()
        self._simulate_shoppers(seconds=2)
        DropScenario(self._client, self._console).run()
        for alert in self._client.get("/notify/alerts").json()["items"]:
            self._console.print(f"[red]alert[/]     {alert['severity']} {alert['type']} from {alert['sourceIp']}")
        self._console.print("\nThe shoppers carry on. Press Ctrl-C to stop.\n")
        while True:
            self._simulate_shoppers(seconds=30)

    def _simulate_shoppers(self, *, seconds: int) -> None:
        checkout_counts, deadline = Counter[bool](), time.monotonic() + seconds
        while time.monotonic() < deadline:
            checkout_counts[self._run_checkout()] += 1
            time.sleep(random.uniform(0.05, 0.3))
        self._print_checkout_counts(checkout_counts)

    def _print_checkout_counts(self, checkout_counts: Counter[bool]) -> None:
        self._console.print(
            f"[green]shoppers[/]  {checkout_counts[True]} checked out, {checkout_counts[False]} refused"
        )

    def _run_checkout(self) -> bool:
        post = partial(self._client.post, headers={"X-Forwarded-For": f"198.51.100.{random.randrange(1, 255)}"})
        cart_id = post("/shopping-cart", json={"customer_id": random.randrange(1000)}).json()["shopping_cart_id"]
        for product_id in random.sample(self.product_ids[:-1], k=random.randint(1, 3)):
            post(f"/shopping-carts/{cart_id}/addItem", json={"product_id": product_id, "quantity": 1})
        card = f"4{random.randrange(10**11):011}{APPROVED_CARD[-4:]}"
        payment = {"credit_card_number": card, "country": random.choice(["DE", "FR", "GR", "US", "JP"])}
        return post(f"/shopping-carts/{cart_id}/checkout", json=payment).is_success

    def _simulate_bot(self) -> None:
        self._console.print(f"[yellow]bot[/]       {BOT_ADDRESS} starts buying as fast as it can")
        status_counts, checkout_counts = Counter[int](), Counter[bool]()
        for request_index in range(BOT_REQUEST_COUNT):
            status_counts[self._buy_as_bot().status_code] += 1
            if request_index % 20 == 0:
                checkout_counts[self._run_checkout()] += 1
        self._console.print(
            f"[red]bot[/]       banned after {status_counts[202]} purchases; {status_counts[403]} more got 403"
        )
        self._print_checkout_counts(checkout_counts)

    def _buy_as_bot(self) -> httpx.Response:
        path = f"/orders/products/{self.product_ids[0]}/sell"
        return self._client.post(path, json={"quantity": 1}, headers={"X-Forwarded-For": BOT_ADDRESS})
