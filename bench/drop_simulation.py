"""Seeded, simulated buyers and bots compete for scarce stock, through the HTTP API of a running Argos."""

import itertools
import random
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.argos_process import ArgosProcess
from tests.support.stripe_stand_in import run_stripe_stand_in
from tests.support.waiting import wait_until

SALE_MODES = ("no drop", "first_come", "draw")
CARRIER_KIND, HOME_KIND = "honest, behind one carrier address", "honest, own address"
HONEST_KINDS = (CARRIER_KIND, HOME_KIND)
CARRIER_ADDRESS = "203.0.113.200"
# What each kind of bot changes between attempts. All of them also change their IP address.
BOT_ROTATIONS = {
    "bot, new IP addresses": set(),
    "bot, new cards": {"card"},
    "bot, new cards and spellings": {"card", "spelling"},
    "bot, new mailboxes and addresses": {"contact"},
    "bot, everything distinct": {"card", "contact"},
}
STREET_SPELLINGS = ["{} North Mill Street", "{} N. Mill St.", "{} NORTH MILL ST", "{}, north  mill street"]
HONEST_ARRIVAL_RANGE, BOT_ARRIVAL_RANGE = (1, 10), (0, 2)  # only the resulting order is used


@dataclass(frozen=True)
class Population:
    stock: int = 200
    carrier_buyer_count: int = 300
    home_buyer_count: int = 100
    bots_per_kind: int = 4
    attempts_per_bot: int = 10  # the threshold of `card_scalping`, which a bot with one card must not exceed


@dataclass(frozen=True)
class Attempt:
    kind: str
    client_address: str
    card_number: str
    email: str
    street: str


def generate_attempts(population, seed):
    """Return every attempt to buy one unit, in order of arrival."""
    generator, numbers, arrivals = random.Random(seed), itertools.count(1), []

    def add_attempt(kind, *, card_id, contact_id, respell=False):
        number = next(numbers)
        client_address = CARRIER_ADDRESS if kind == CARRIER_KIND else f"198.18.{number >> 8}.{number & 255}"
        email, street = f"buyer{contact_id}@gmail.com", STREET_SPELLINGS[0]
        if respell:
            email = f"{generator.choice(['B.uyer', 'buy.er'])}{contact_id}+{number}@googlemail.com"
            street = generator.choice(STREET_SPELLINGS)
        attempt = Attempt(kind, client_address, f"42{card_id:010}4242", email, street.format(contact_id))
        arrival_range = HONEST_ARRIVAL_RANGE if kind in HONEST_KINDS else BOT_ARRIVAL_RANGE
        arrivals.append((generator.uniform(*arrival_range), attempt))

    for kind in [CARRIER_KIND] * population.carrier_buyer_count + [HOME_KIND] * population.home_buyer_count:
        add_attempt(kind, card_id=next(numbers), contact_id=next(numbers))
    for kind, rotated in BOT_ROTATIONS.items():
        for bot_id in list(itertools.islice(numbers, population.bots_per_kind)):
            for _ in range(population.attempts_per_bot):
                add_attempt(
                    kind,
                    card_id=next(numbers) if "card" in rotated else bot_id,
                    contact_id=next(numbers) if "contact" in rotated else bot_id,
                    respell="spelling" in rotated,
                )
    return [attempt for _, attempt in sorted(arrivals, key=lambda arrival: arrival[0])]


def submit_attempt(shop, stripe, attempt, product_id):
    """Return the cart's path, and the code of the first error or None."""

    def post(path, **body):
        return shop.send_anonymous("POST", path, attempt.client_address, json=body)

    if (response := post("/shopping-cart", customer_id=0)).is_error:
        return None, response.json()["code"]
    cart_path = f"/shopping-carts/{response.json()['shopping_cart_id']}"
    if (response := post(f"{cart_path}/addItem", product_id=product_id, quantity=1)).is_success:
        response = post(
            f"{cart_path}/checkout",
            payment_method=stripe.create_payment_method(attempt.card_number),
            email=attempt.email,
            shipping_address={"name": "Test Buyer", "line1": attempt.street, "city": "Leeds", "country": "GB"},
        )
    return cart_path, response.json()["code"] if response.is_error else None


def simulate_sale(shop, stripe, *, mode, population, seed, finish_draw):
    """Return, per kind, the count of each outcome: an order status or an error code.

    `finish_draw(drop_id, seed)` must close the draw and return once its winners are charged.
    """
    product_id = shop.add_product(stock=population.stock, maxPerOrder=1)
    if mode != "no drop":
        now = datetime.now(UTC)
        body = {"name": mode, "mode": mode, "product_ids": [product_id], "limit_per_buyer": 1}
        body |= {"opens_at": now.isoformat(), "closes_at": (now + timedelta(hours=1)).isoformat()}
        drop_id = shop.post("/orders/drops", json=body).raise_for_status().json()["id"]
    attempts = generate_attempts(population, seed)
    results = [submit_attempt(shop, stripe, attempt, product_id) for attempt in attempts]
    if mode == "draw":
        finish_draw(drop_id, seed)
    outcomes = defaultdict(Counter)
    for attempt, (cart_path, error_code) in zip(attempts, results, strict=True):
        outcomes[attempt.kind][error_code or shop.send_anonymous("GET", cart_path).json()["order"]["status"]] += 1
    return outcomes


def count_honest_refusals(outcomes):
    """Count the honest buyers with any outcome other than an order, sold-out stock or a lost draw."""
    return sum(
        count
        for kind in HONEST_KINDS
        for outcome, count in outcomes[kind].items()
        if outcome not in ("placed", "out_of_stock", "not_drawn")
    )


def count_rate_limited_bots(outcomes):
    return sum(outcomes[kind][code] for kind in BOT_ROTATIONS for code in ("banned", "too_many"))


def finish_draw_on_server(argos, drop_id, seed):
    """Argos would generate a random seed. Storing one first makes the run repeatable."""
    argos.evaluate(f"Draw.objects.update_or_create(drop_id={drop_id}, defaults={{'seed': '{seed}'}})[1]")
    argos.evaluate(f"Drop.objects.filter(pk={drop_id}).update(closes_at=timezone.now())")
    wait_until(lambda: argos.shop.get(f"/orders/drops/{drop_id}").json()["state"] == "closed", timeout=300)


def simulate_on_new_server(mode, population, seed):
    with run_stripe_stand_in() as stripe, TemporaryDirectory() as directory, ArgosProcess(Path(directory)) as argos:
        rate_limits = {"ARGOS_STRIPE_RATE_LIMIT": "1000", "ARGOS_STRIPE_ENDPOINT_RATE_LIMIT": "1000"}
        shop = argos.start_server(**stripe.settings, **rate_limits)
        finish_draw = partial(finish_draw_on_server, argos)
        return simulate_sale(shop, stripe, mode=mode, population=population, seed=seed, finish_draw=finish_draw)


def print_stock_shares(seed=1):
    """Print each kind's share of the stock in each mode. Return the number of honest buyers who were refused."""
    population = Population()
    with ThreadPoolExecutor() as executor:
        results = list(executor.map(partial(simulate_on_new_server, population=population, seed=seed), SALE_MODES))

    def print_row(label, cells):
        print(f"{label:36}" + "".join(f"{cell:>12}" for cell in cells))

    print_row(f"Share of {population.stock} units", SALE_MODES)
    for kind in [*HONEST_KINDS, *BOT_ROTATIONS]:
        print_row(kind, [f"{outcomes[kind]['placed'] / population.stock:.1%}" for outcomes in results])
    print_row("Bot attempts refused by a rate rule", map(count_rate_limited_bots, results))
    print_row("Honest buyers refused", map(count_honest_refusals, results))
    return sum(map(count_honest_refusals, results))
