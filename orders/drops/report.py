"""A drop's report. The database aggregates it, so its size does not grow with the purchases or entries."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Max, Min, Q, Sum
from django.db.models.functions import Trunc

from orders.drops.errors import DropNotFoundError
from orders.drops.refusals import get_refusal_counts
from orders.models import Draw, Drop, DropPurchase, Payment
from orders.models.drops import DropPurchaseQuerySet

MAX_PERIODS = 200
PERIODS = {
    "second": timedelta(seconds=1),
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
}


@dataclass(frozen=True)
class PeriodSales:
    starts_at: datetime
    units: int


@dataclass(frozen=True)
class Purchase:
    order_id: int
    email: str
    country: str
    status: str
    quantity: int
    created_at: datetime


@dataclass(frozen=True)
class PurchasePage:
    items: list[Purchase]
    count: int


@dataclass(frozen=True)
class DrawSummary:
    seed: str | None  # null until the entries are final
    entries: dict[str, int]  # by status


@dataclass(frozen=True)
class DropReport:
    id: int
    name: str
    mode: Drop.Mode
    state: Drop.State
    units_sold: int
    units_held: int  # by payments that are not settled
    units_left: int | None  # null if a product is untracked
    period: str  # a key of PERIODS
    sales: list[PeriodSales]  # only the periods with a sale
    purchases: PurchasePage  # paid, newest first
    refusals: dict[str, int]  # by error code, most frequent first
    draw: DrawSummary | None


def build_report(*, drop_id: int, limit: int, offset: int = 0) -> DropReport:
    """`limit` and `offset` select the page of `purchases`."""
    if (drop := Drop.objects.filter(pk=drop_id).first()) is None:
        raise DropNotFoundError(drop_id)
    counted = DropPurchase.objects.filter(drop=drop).filter_counted()
    is_paid = Q(payment__status=Payment.Status.APPROVED)
    totals = counted.aggregate(
        purchase_count=Count("pk", filter=is_paid),
        units_sold=Sum("quantity", filter=is_paid, default=0),
        units_held=Sum("quantity", filter=~is_paid, default=0),
        duration=Max("created_at", filter=is_paid) - Min("created_at", filter=is_paid),
    )
    period = _choose_period(totals["duration"] or timedelta())
    return DropReport(
        id=drop.pk,
        name=drop.name,
        mode=Drop.Mode(drop.mode),
        state=drop.state,
        units_sold=totals["units_sold"],
        units_held=totals["units_held"],
        units_left=count_units_left(drop),
        period=period,
        sales=_sum_sales(counted.filter(is_paid), period),
        purchases=PurchasePage(_list_purchases(counted.filter(is_paid), limit, offset), totals["purchase_count"]),
        refusals=dict(sorted(get_refusal_counts(drop.pk).items(), key=lambda item: -item[1])),
        draw=_summarize_draw(drop) if drop.mode == Drop.Mode.DRAW else None,
    )


def count_units_left(drop: Drop) -> int | None:
    """Return None if the units are unlimited."""
    if drop.products.filter(tracks_stock=False).exists():
        return None
    return int(drop.products.aggregate(units=Sum("stock", default=0))["units"])


def _summarize_draw(drop: Drop) -> DrawSummary:
    seed = Draw.objects.filter(drop=drop).values_list("seed", flat=True).first()
    return DrawSummary(seed or None, dict(drop.entries.values_list("status").annotate(Count("pk")).order_by("status")))


def _choose_period(duration: timedelta) -> str:
    return next((name for name, length in PERIODS.items() if duration < length * MAX_PERIODS), "day")


def _sum_sales(purchases: DropPurchaseQuerySet, period: str) -> list[PeriodSales]:
    rows = purchases.values(starts_at=Trunc("created_at", period)).annotate(units=Sum("quantity"))
    return [PeriodSales(**row) for row in rows.order_by("starts_at")]


def _list_purchases(purchases: DropPurchaseQuerySet, limit: int, offset: int) -> list[Purchase]:
    fields = "order_id", "order__email", "order__country", "order__status", "quantity", "created_at"
    return [Purchase(*row) for row in purchases.order_by("-pk").values_list(*fields)[offset : offset + limit]]
