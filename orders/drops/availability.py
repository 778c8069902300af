"""Whether a drop's product can be put in a cart or sold at all, whoever the buyer is."""

from datetime import datetime

from orders.drops.errors import DirectSaleError, KeyedCartRequiredError, NotOnSaleError
from orders.drops.refusals import count_refusals
from orders.models import Drop
from orders.stock.ledger import ProductRow


def check_on_sale(product_id: int, drop: Drop, *, is_keyed_cart: bool, now: datetime) -> None:
    state = drop.get_state(now)
    with count_refusals(drop.pk):
        if state == Drop.State.SCHEDULED:
            raise NotOnSaleError(product_id, drop, reason=f"opens at {drop.opens_at.isoformat()}")
        if state != Drop.State.OPEN:
            raise NotOnSaleError(product_id, drop, reason="has closed")
        if drop.keyed_carts_only and not is_keyed_cart:
            raise KeyedCartRequiredError(drop)


def check_direct_sale(product: ProductRow | None) -> None:
    """`/sell` names no buyer, so no limit could apply to it."""
    if product and product.drop_id and not product.is_draft:
        with count_refusals(product.drop_id):
            raise DirectSaleError(product.pk, product.drop_id)
