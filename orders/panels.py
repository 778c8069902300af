from django.db.models import Q, Sum
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from argos_site.backoffice.charts import render_bar_chart
from argos_site.backoffice.dashboard import panel
from argos_site.backoffice.html import render_link, render_record_link, render_table, render_warning
from argos_site.runtime import counters
from orders.drops.report import count_units_left
from orders.lifecycle.review_filters import REVIEW_FILTERS
from orders.models import Drop, Product
from orders.payments.health import FAILURE_LABELS, get_outage_detail
from orders.stock.ledger import LOW_STOCK


@panel("Sales", position=10, permission="orders.view_order", url_name="admin:orders_stockmovement_changelist")
def render_sales(request: HttpRequest) -> str:
    return render_bar_chart(counters.SALES, tone="accent", empty="Sales and paid orders will show here as they happen.")


@panel("Drops", position=57, permission="orders.view_drop", url_name="admin:orders_drop_changelist")
def render_drops(request: HttpRequest) -> str:
    is_unfinished = Q(closes_at=None) | Q(closes_at__gt=timezone.now()) | Q(mode=Drop.Mode.DRAW, draw_finished_at=None)
    return render_table(
        ["Drop", "State", "Left"],
        Drop.objects.filter(is_unfinished).order_by("-pk"),
        row=lambda drop: [
            render_link(reverse("admin:orders_drop_show_live_page", args=[drop.pk]), drop.name),
            drop.state.label,
            _render_units_left(count_units_left(drop)),
        ],
        empty="No drop is scheduled or open.",
    )


@panel("Payments", position=55, permission="orders.view_order", url_name="admin:orders_order_changelist")
def render_payments(request: HttpRequest) -> str:
    buckets = counters.get_recent_buckets(counters.PAYMENT_ATTEMPTS, seconds=300)
    rows: list[list[object]] = [
        [label.replace("_", " ").capitalize(), render_warning(count) if label in FAILURE_LABELS else count]
        for label, count in buckets.values_list("label").annotate(count=Sum("value")).order_by("label")
    ]
    if detail := get_outage_detail():
        rows.insert(0, [render_warning(detail), ""])
    return render_table(["Result", "Last 5 minutes"], rows, empty="No payment was attempted in the last 5 minutes.")


@panel(
    "Products running low", position=60, permission="orders.view_product", url_name="admin:orders_product_changelist"
)
def render_low_stock(request: HttpRequest) -> str:
    products = Product.objects.filter(tracks_stock=True, stock__lte=LOW_STOCK)
    return render_table(
        ["Product", "Left"],
        products.order_by("-stock", "pk"),  # sold-out products come last, or they would fill the panel
        row=lambda product: [render_record_link(product), _render_units_left(product.stock)],
        empty=f"No product is down to {LOW_STOCK} units.",
    )


@panel("Orders to review", position=70, permission="orders.view_order", url_name="admin:orders_order_changelist")
def render_orders_to_review(request: HttpRequest) -> str:
    url = reverse("admin:orders_order_changelist")
    rows = [
        [render_link(f"{url}?attention={key}", review_filter.title), count]
        for key, review_filter in REVIEW_FILTERS.items()
        if (count := review_filter.get_orders().count())
    ]
    return render_table([], rows, empty="No payment is unknown, and no refund is due.")


def _render_units_left(unit_count: int | None) -> int | str:
    return "unlimited" if unit_count is None else unit_count or render_warning("sold out")
