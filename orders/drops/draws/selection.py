"""Selects a draw's winners. These functions are pure, so the same entries and seed always give the same result."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


class EntryRow(NamedTuple):
    """The fields of a `DrawEntry` that the selection reads."""

    entry_id: int
    card_fingerprint: str
    identities: Sequence[str]
    quantities: Sequence[tuple[int, int]]
    buyer_id: int = 0
    holds_stock: bool = False  # it has won, or is being charged


def group_by_buyer(entries: Iterable[EntryRow]) -> dict[int, int]:
    """Return each entry's buyer id, which is the lowest id among the entries that are linked to it.

    Only a card's first entry links by `identities`, which are unverified. Otherwise one card could enter with
    every known e-mail address, and merge their owners into one buyer.
    """
    parents: dict[int, int] = {}
    first_by_card: dict[str, int] = {}
    first_by_identity: dict[str, int] = {}

    def find_root(entry_id: int) -> int:
        while parents[entry_id] != entry_id:
            parents[entry_id] = parents[parents[entry_id]]
            entry_id = parents[entry_id]
        return entry_id

    for entry_id, card_fingerprint, identities, *_ in sorted(entries):
        parents[entry_id] = first_by_card.setdefault(card_fingerprint, entry_id)
        if parents[entry_id] == entry_id:
            for identity in identities:
                roots = find_root(entry_id), find_root(first_by_identity.setdefault(identity, entry_id))
                parents[max(roots)] = min(roots)
    return {entry_id: find_root(entry_id) for entry_id in parents}


def rank_entries(buyer_ids: Mapping[int, int], *, seed: str) -> list[int]:
    """Return the entry ids with the buyers in uniformly random order, and each buyer's entries adjacent."""

    def get_sort_key(entry_id: int) -> tuple[bytes, ...]:
        texts = f"{seed}:buyer:{buyer_ids[entry_id]}", f"{seed}:entry:{entry_id}"
        return tuple(hashlib.sha256(text.encode()).digest() for text in texts)

    return sorted(buyer_ids, key=get_sort_key)


def select_winners(
    ranked_entries: Sequence[EntryRow], *, stock: Mapping[int, int], limit_per_buyer: int, max_count: int
) -> list[int]:
    """Return the ids of the next entries to charge. The caller omits the entries whose charge has failed."""
    remaining_stock, used_units, winner_ids = Counter(stock), Counter[int | str](), list[int]()
    for entry in ranked_entries:
        if entry.holds_stock:
            used_units.update(dict.fromkeys(_get_limit_keys(entry), _count_units(entry)))
    for entry in ranked_entries:
        unit_count, keys = _count_units(entry), _get_limit_keys(entry)
        if entry.holds_stock or any(used_units[key] + unit_count > limit_per_buyer for key in keys):
            continue
        if any(remaining_stock[product_id] < quantity for product_id, quantity in entry.quantities):
            used_units[entry.buyer_id] += unit_count  # or one entry per size would raise the buyer's chance
            continue
        remaining_stock.subtract(dict(entry.quantities))
        used_units.update(dict.fromkeys(keys, unit_count))
        winner_ids.append(entry.entry_id)
        if len(winner_ids) == max_count:
            break
    return winner_ids


def _get_limit_keys(entry: EntryRow) -> list[int | str]:
    """The identities of a card's later entries link nobody, but each is still limited."""
    return [entry.buyer_id, *entry.identities]


def _count_units(entry: EntryRow) -> int:
    return sum(quantity for _, quantity in entry.quantities)
