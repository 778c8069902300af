import random
from collections import Counter

import pytest

from orders.drops.draws.selection import EntryRow, group_by_buyer, rank_entries, select_winners

TRIAL_COUNT = 3000
CHI_SQUARED_LIMIT = 27.88  # 9 degrees of freedom, p = 0.001


def build_entry(entry_id, *, card=None, email=None, address=None, product_id=1):
    identities = [email or f"email {entry_id}", address or f"address {entry_id}"]
    return EntryRow(entry_id, card or f"card {entry_id}", identities, [(product_id, 1)])


def draw_winners(entries, *, seed, stock, limit=1):
    buyer_ids = group_by_buyer(entries)
    by_id = {entry.entry_id: entry._replace(buyer_id=buyer_ids[entry.entry_id]) for entry in entries}
    ranked = [by_id[entry_id] for entry_id in rank_entries(buyer_ids, seed=str(seed))]
    return [by_id[key] for key in select_winners(ranked, stock=stock, limit_per_buyer=limit, max_count=1000)]


@pytest.mark.parametrize("shared_field", ["card", "email", "address"])
def test_a_buyer_with_many_entries_has_the_same_chance_as_any_other(shared_field):
    entries = [build_entry(entry_id) for entry_id in range(1, 10)]
    entries += [build_entry(entry_id, **{shared_field: "shared"}) for entry_id in range(10, 20)]
    wins = Counter(draw_winners(entries, seed=seed, stock={1: 1})[0].buyer_id for seed in range(TRIAL_COUNT))
    expected = TRIAL_COUNT / 10
    assert sum((wins[buyer_id] - expected) ** 2 / expected for buyer_id in range(1, 11)) < CHI_SQUARED_LIMIT


def test_an_entry_for_each_size_does_not_raise_the_chance():
    entries = [build_entry(entry_id, product_id=1 + entry_id % 2) for entry_id in range(1, 5)]
    entries += [build_entry(4 + size, card="shared", product_id=size) for size in (1, 2)]
    winners = [entry for seed in range(TRIAL_COUNT) for entry in draw_winners(entries, seed=seed, stock={1: 1, 2: 1})]
    assert sum(entry.buyer_id == 5 for entry in winners) / TRIAL_COUNT == pytest.approx(1 / 3, abs=0.03)


def test_links_are_transitive():
    entries = [build_entry(1, email="a"), build_entry(2, address="b"), build_entry(3, email="a", address="b")]
    assert group_by_buyer([*entries, build_entry(4)]) == {1: 1, 2: 1, 3: 1, 4: 4}


def test_one_card_cannot_merge_the_owners_of_many_addresses():
    forged = [build_entry(entry_id, card="shared", email=f"email {entry_id + 50}") for entry_id in range(1, 51)]
    buyer_ids = group_by_buyer(forged + [build_entry(entry_id) for entry_id in range(51, 101)])
    assert len({buyer_ids[entry_id] for entry_id in range(51, 101)}) == 50


@pytest.mark.parametrize("seed", range(20))
def test_winners_are_reproducible_and_within_the_stock_and_the_limit(seed):
    generator = random.Random(seed)
    entries = [
        build_entry(
            entry_id,
            product_id=generator.randint(1, 3),
            **{name: f"{name} {generator.randrange(250)}" for name in ("card", "email", "address")},
        )
        for entry_id in range(1, 101)
    ]
    stock, limit = {1: 5, 2: 0, 3: 60}, generator.randint(1, 3)
    winners = draw_winners(entries, seed=seed, stock=stock, limit=limit)
    assert winners == draw_winners(generator.sample(entries, len(entries)), seed=seed, stock=stock, limit=limit)
    assert Counter(entry.quantities[0][0] for entry in winners) <= Counter(stock)
    keys = [key for entry in winners for key in (entry.buyer_id, entry.card_fingerprint, *entry.identities)]
    assert max(Counter(keys).values()) <= limit
