"""Seeded, simulated traffic, evaluated by the product's own code. `python -m bench.simulation`.

This module runs the sentinel's default rules on a simulated clock. `drop_simulation` then sells scarce stock.
"""

import itertools
import os
import random
import sys
from dataclasses import dataclass, field

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "argos_site.settings")
django.setup()

from argos_site.core.addresses import parse_address  # noqa: E402
from bench.drop_simulation import print_stock_shares  # noqa: E402
from sentinel.replay.simulator import RuleSimulator  # noqa: E402
from sentinel.rules.definitions import DEFAULTS  # noqa: E402

START, SALE_START = 1_700_000_000, 1200
PRODUCT_ID, INITIAL_STOCK = 1, 20_000


@dataclass
class Visitor:
    kind: str
    is_bot: bool
    steps: list = field(default_factory=list)  # time, address, method, path, outcome-to-increments function
    served: int = 0
    refused: int = 0
    served_before_detection: int | None = None


class Traffic:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count(1)
        self.visitors = []

    def generate_address(self):
        number = next(self.numbers)
        return parse_address(f"198.{18 + (number >> 16)}.{number >> 8 & 255}.{number & 255}")

    def add_visitor(self, kind, is_bot=False):
        self.visitors.append(Visitor(kind, is_bot))
        return self.visitors[-1].steps

    def build_checkout(
        self, at, address, *, approved, cart=None, card=None, quantity=1, product=PRODUCT_ID, stock=INITIAL_STOCK
    ):
        cart, card = cart or str(next(self.numbers)), card or str(next(self.numbers))

        def count_outcome(context):
            share = context.count_stock_share(product, quantity, stock, cart)
            if approved:
                return context.count_approval(cart) + context.count_units_bought(product, quantity, cart, card) + share
            return context.count_decline(cart, card) + share

        return at, address, "POST", f"/shopping-carts/{cart}/checkout", count_outcome

    def add_buyer(self, kind, at, address=None, typos=0, retries=0):
        steps, address, cart = self.add_visitor(kind), address or self.generate_address(), str(next(self.numbers))
        steps += [(at, address, "GET", f"/static/{n}.png", None) for n in range(self.random.choice([0, 10, 60]))]
        for path in ["/orders/products"] * self.random.randint(1, 4) + ["/shopping-cart", "/shopping-carts/1/addItem"]:
            steps.append((at := at + self.random.uniform(0.1, 1.5), address, "GET", path, None))
        for _ in range(typos + (self.random.random() < 0.05 and not typos)):
            steps.append(self.build_checkout(at := at + self.random.uniform(2, 10), address, approved=False, cart=cart))
        paid = self.build_checkout(
            at + 1, address, approved=True, cart=cart, quantity=self.random.choice([1, 1, 1, 2, 4])
        )
        steps += [paid, *((at + 1 + n / 10, *paid[1:4], None) for n in range(1, retries + 1))]

    def add_legitimate_buyers(self):
        for _ in range(5000):
            self.add_buyer("flash crowd", SALE_START + self.random.uniform(0, 5))
        for office in [self.generate_address() for _ in range(20)]:
            for _ in range(40):
                self.add_buyer("office NAT of 40", SALE_START + self.random.uniform(0, 10), office)
        for _ in range(200):
            self.add_buyer("mistypes a card", SALE_START + self.random.uniform(0, 60), typos=self.random.randint(1, 3))
            self.add_buyer(
                "impatient retries", SALE_START + self.random.uniform(0, 60), retries=self.random.randint(5, 80)
            )

    def add_bot(self, kind, count, interval_range, step):
        for _ in range(20):
            address, at, interval = (
                self.generate_address(),
                self.random.uniform(0, 300),
                self.random.uniform(*interval_range),
            )
            self.add_visitor(kind, is_bot=True).extend(step(at + n * interval, address) for n in range(count))

    def add_bots(self):
        def generate_key():
            return str(next(self.numbers))

        self.add_bot(
            "purchase flood", 500, (0.005, 0.15), lambda at, ip: (at, ip, "POST", "/orders/products/2/sell", None)
        )
        self.add_bot("request flood", 2000, (0.001, 0.025), lambda at, ip: (at, ip, "GET", "/orders/products", None))
        self.add_bot(
            "key guesser",
            100,
            (0.2, 20),
            lambda at, ip: (at, ip, "GET", "/bus/status", lambda context: context.count_auth_failure()),
        )
        self.add_bot(
            "card tester", 100, (1, 5), lambda at, ip: self.build_checkout(at, ip, approved=self.random.random() < 0.05)
        )
        self.add_bot(
            "scalper, one card",
            30,
            (5, 30),
            lambda at, ip: self.build_checkout(at, ip, approved=True, card=ip.text, quantity=2),
        )
        self.add_bot(
            "scalper, many cards", 40, (5, 20), lambda at, ip: self.build_checkout(at, ip, approved=True, quantity=2)
        )
        self.add_bot(
            "stock hoarder",
            10,
            (5, 30),
            lambda at, ip: self.build_checkout(at, ip, approved=False, quantity=60, product=3, stock=500),
        )
        self.add_bot(
            "impossible quantities",
            100,
            (0.3, 2),
            lambda at, ip: (
                at,
                ip,
                "POST",
                "/shopping-carts/1/addItem",
                lambda context: context.count_invalid_quantity(generate_key()),
            ),
        )


def replay_traffic(traffic):
    simulator, flagged = RuleSimulator(DEFAULTS), 0
    steps = [(*step, visitor) for visitor in traffic.visitors for step in visitor.steps]
    for at, address, method, path, count_outcome, visitor in sorted(steps, key=lambda step: step[0]):
        if context := simulator.simulate_request(address, START + at, method, path):
            visitor.served += 1
            if count_outcome:
                simulator.add_increments(count_outcome(context))
        else:
            visitor.refused += 1
        # The shop-wide alert identifies no client, so it is a detection only in a run with one visitor.
        action_count = (
            len(simulator.bans)
            + len(simulator.non_ban_actions)
            - (len(traffic.visitors) > 1 and ("shop_declines", "the shop") in simulator.non_ban_actions)
        )
        if action_count > flagged and visitor.served_before_detection is None:
            visitor.served_before_detection = visitor.served
        flagged = action_count
    return traffic.visitors


def simulate(seed=1):
    """Return, per visitor kind: total, flagged and blocked counts, and the most requests served before detection."""
    mixed = Traffic(seed)
    mixed.add_legitimate_buyers()
    mixed.add_bots()
    visitors = replay_traffic(mixed)
    for number in range(20):
        isolated = Traffic(seed + number)
        steps = isolated.add_visitor("card tester, new address each time", is_bot=True)
        interval = isolated.random.uniform(0.5, 10)
        steps += [
            isolated.build_checkout(n * interval, isolated.generate_address(), approved=isolated.random.random() < 0.05)
            for n in range(200)
        ]
        visitors = visitors + replay_traffic(isolated)
    kinds = {}
    for visitor in visitors:
        row = kinds.setdefault(
            visitor.kind, {"is_bot": visitor.is_bot, "count": 0, "flagged": 0, "blocked": 0, "served": 0}
        )
        row["count"] += 1
        row["flagged"] += visitor.served_before_detection is not None
        row["blocked"] += visitor.refused > 0
        row["served"] = max(row["served"], visitor.served_before_detection or 0)
    return kinds


if __name__ == "__main__":
    print(f"{'Kind':36}{'Count':>6}{'Flagged':>9}{'Blocked':>9}{'Served first, at most':>23}")
    for kind, row in simulate().items():
        print(
            f"{kind:36}{row['count']:6}{row['flagged']:9}{row['blocked']:9}{row['served'] if row['is_bot'] else '':>23}"
        )
    print()
    if refused_count := print_stock_shares():
        sys.exit(f"{refused_count} honest buyers were refused; expected 0.")
