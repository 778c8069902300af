"""Releases scarce stock that 3-D Secure challenges hold. If one passes later, it reserves again or is refunded."""

from datetime import timedelta
from itertools import batched

from django.conf import settings
from django.db.models import Min, Q, QuerySet, Sum
from django.utils import timezone

from argos_site.db.batching import MAX_BATCH_SIZE
from orders.checkout.settlement import expire_reservations
from orders.models import OrderLine, Payment
from orders.stock.ledger import get_products

SCARCE_HOLD_PERIOD = timedelta(minutes=3)
HOARDING_PERIOD = timedelta(hours=1)


def release_challenge_holds() -> None:
    """A product is scarce if challenges hold more units than remain on sale. If it is hoarded too, they hold none."""
    if not settings.STRIPE_SECRET_KEY:
        return
    challenges = Payment.objects.filter(resume_at__isnull=False).exclude(client_secret="")
    holds = challenges.filter(order__holds_stock=True)
    held_units = _count_units(holds)
    stocks = {pk: product.stock for pk, product in get_products(held_units).items() if product.tracks_stock}
    unsold_units = {pk: stock + held_units[pk] for pk, stock in stocks.items() if held_units[pk] > stock}
    if not unsold_units:
        return
    is_overdue = Q(sent_at__lt=timezone.now() - SCARCE_HOLD_PERIOD)
    hoarded_ids = _get_hoarded_product_ids(unsold_units, challenges.filter(is_overdue))
    expired = holds.filter(
        is_overdue & Q(order__lines__product_id__in_integers=unsold_units)
        | Q(order__lines__product_id__in_integers=hoarded_ids)
    )
    for rows in batched(expired.values_list("order_id", "key"), MAX_BATCH_SIZE, strict=False):
        expire_reservations(dict(rows))


def _get_hoarded_product_ids(unsold_units: dict[int, int], overdue_challenges: QuerySet[Payment]) -> list[int]:
    """Return the products for which failed payments have held all the unsold units, and more than were sold since."""
    declines = Payment.objects.filter(status=Payment.Status.DECLINED, created_at__gt=timezone.now() - HOARDING_PERIOD)
    failures = declines | overdue_challenges
    failed_units = _count_units(failures)
    if not (product_ids := [pk for pk, units in unsold_units.items() if failed_units.get(pk, 0) >= units]):
        return []
    first_failure_id = failures.aggregate(first_id=Min("pk", default=0))["first_id"]
    sold_units = _count_units(Payment.objects.filter(pk__gt=first_failure_id, status=Payment.Status.APPROVED))
    return [pk for pk in product_ids if failed_units[pk] > sold_units.get(pk, 0)]


def _count_units(payments: QuerySet[Payment]) -> dict[int, int]:
    """Return the units in the orders of `payments`, by product id."""
    lines = OrderLine.objects.filter(order_id__in=payments.values("order_id"))
    return dict(lines.values_list("product_id").annotate(Sum("quantity")))
