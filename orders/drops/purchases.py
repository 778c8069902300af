"""A drop's purchases, grouped into buyers by their identities."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from django.db.models import Q
from django.utils import timezone

from argos_site.db.bulk import insert_rows
from orders.drops.errors import BuyerLimitError
from orders.drops.identity import Identity
from orders.lifecycle.records import OrderRecord
from orders.models import Drop, DropPurchase

_FIELDS = ["drop_id", "quantity", "order_id", "payment_id", *Identity._fields]


@dataclass(slots=True, eq=False)
class Purchase:
    """A `DropPurchase` without the cost of a model instance."""

    identity: Identity
    drop_id: int
    quantity: int
    order_id: int = 0  # this and `payment_id` are 0 until the reservation is inserted
    payment_id: int = 0


class BuyerIndex:
    """The counted purchases of the buyers that `identities` match. It is exact only while their drops are locked."""

    def __init__(self, identities: Iterable[Identity]) -> None:
        self._purchases: dict[str, list[Purchase]] = defaultdict(list)  # by hash
        identities, searched_hashes, loaded_keys = list(identities), set[str](), set[tuple[int, int]]()
        # One query per step of the longest chain of matches. A batch of new buyers needs one.
        while condition := _build_match_condition(identities, searched_hashes):
            searched_hashes.update(*identities)
            identities = []
            for purchase in load_counted_purchases(condition):
                if (key := (purchase.payment_id, purchase.drop_id)) not in loaded_keys:
                    loaded_keys.add(key)
                    identities.append(purchase.identity)
                    self.add_purchase(purchase)

    def add_purchase(self, purchase: Purchase) -> None:
        for value in purchase.identity.hashes:
            self._purchases[value].append(purchase)

    def remove_payment(self, purchase: Purchase) -> None:
        """Remove what was loaded for the same payment and drop as `purchase`."""
        for value in purchase.identity.hashes:
            self._purchases[value] = [item for item in self._purchases[value] if item.payment_id != purchase.payment_id]

    def check_limit(self, drop: Drop, purchase: Purchase) -> None:
        """Raise if `purchase`, which must not be in the index, would take its buyer over the limit."""
        linked_purchases, hashes = {purchase}, purchase.identity.hashes
        while hashes:
            for match in self._purchases.get(hashes.pop(), ()):
                if match not in linked_purchases:
                    linked_purchases.add(match)
                    hashes |= match.identity.hashes
        if sum(item.quantity for item in linked_purchases) > drop.limit_per_buyer:
            raise BuyerLimitError(drop)


def load_counted_purchases(condition: Q) -> list[Purchase]:
    rows = DropPurchase.objects.filter_counted().filter(condition).values_list(*_FIELDS)
    return [Purchase(Identity(*row[4:]), *row[:4]) for row in rows]


def store_purchases(purchases: Iterable[Purchase]) -> None:
    """Insert new purchases, and add the card to stored ones."""
    insert_rows(
        DropPurchase,
        _FIELDS,
        [(item.drop_id, item.quantity, item.order_id, item.payment_id, *item.identity) for item in purchases],
        shared={"created_at": timezone.now()},
        on_conflict="(payment_id, drop_id) DO UPDATE SET card_hash = excluded.card_hash",
    )


def erase_identities(records: Iterable[OrderRecord]) -> None:
    """A keyed hash is still personal data, because whoever has the key can test a guess against it."""
    if order_ids := [record.order.pk for record in records if any(line.drop_id for line in record.lines)]:
        DropPurchase.objects.filter(order_id__in_integers=order_ids).update(**Identity()._asdict())


def _build_match_condition(identities: list[Identity], searched_hashes: Collection[str]) -> Q:
    condition = Q()
    for index, field in enumerate(Identity._fields):
        if hashes := {value for identity in identities if (value := identity[index]) and value not in searched_hashes}:
            condition |= Q((f"{field}__in", hashes))
    return condition
