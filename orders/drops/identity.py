"""How a drop recognises a buyer. Two identities that share any hash are the same buyer, transitively."""

from typing import NamedTuple

from django.utils.crypto import salted_hmac

from orders.checkout.buyers import Buyer
from orders.drops.normalization import normalize_address, normalize_mailbox
from orders.models import Drop


class Identity(NamedTuple):
    """Keyed hashes, which differ between drops and between fields. An unknown one is empty, and matches nothing."""

    card_hash: str = ""
    mailbox_hash: str = ""
    address_hash: str = ""
    customer_hash: str = ""

    @property
    def hashes(self) -> set[str]:
        return set(self) - {""}


def build_identity(drop: Drop, *, buyer: Buyer, card_fingerprint: str, customer_id: int) -> Identity:
    """`customer_id` counts only with `keyed_carts_only`, because an anonymous client can send any number."""
    address = buyer.shipping_address
    return Identity(
        hash_card(drop.pk, card_fingerprint),
        _hash_value(drop.pk, "mailbox", normalize_mailbox(buyer.email) if buyer.email else ""),
        _hash_value(drop.pk, "address", normalize_address(address) if address else ""),
        _hash_value(drop.pk, "customer", str(customer_id) if drop.keyed_carts_only else ""),
    )


def hash_card(drop_id: int, fingerprint: str) -> str:
    return _hash_value(drop_id, "card", fingerprint)


def _hash_value(drop_id: int, kind: str, value: str) -> str:
    if not value:
        return ""
    return salted_hmac(f"argos.drop.{drop_id}.{kind}", value, algorithm="sha256").hexdigest()[:32]
