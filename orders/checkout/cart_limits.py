"""Bounds the storage of open carts. It evicts the oldest, because refusing new ones would let a bot close the shop."""

from datetime import timedelta

from django.utils import timezone

from argos_site.db.bulk import delete_in_batches
from orders.models import Cart, CartLine

ABANDONED_AFTER = timedelta(days=7)
MAX_OPEN_CARTS = 500_000
MAX_OPEN_CART_LINES = 1_000_000


def prune_abandoned_carts() -> None:
    """Delete the open carts that are older than ABANDONED_AFTER, or than the newest one that exceeds a total limit."""
    carts = Cart.objects.filter(is_frozen=False)
    cart_times = carts.order_by("-updated_at").values_list("updated_at", flat=True)
    lines = CartLine.objects.filter(cart__is_frozen=False)
    line_times = lines.order_by("-cart__updated_at").values_list("cart__updated_at", flat=True)
    cutoffs = [
        timezone.now() - ABANDONED_AFTER,
        *cart_times[MAX_OPEN_CARTS : MAX_OPEN_CARTS + 1],
        *line_times[MAX_OPEN_CART_LINES : MAX_OPEN_CART_LINES + 1],
    ]
    delete_in_batches(carts.filter(updated_at__lte=max(cutoffs)))
