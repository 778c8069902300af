"""The panels of a drop's live page."""

from datetime import datetime

from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html

from argos_site.backoffice.html import render_link, render_table
from orders.drops.report import PERIODS, DrawSummary, DropReport, build_report
from orders.models import DrawEntry, Drop

PURCHASE_ROW_COUNT = 20
MIN_CHART_PERIODS = 30  # so that a single bar does not fill the chart
REFUSAL_DESCRIPTIONS = {
    "not_on_sale": "The drop was not open",
    "over_buyer_limit": "The buyer had reached the limit",
    "keyed_cart_required": "The cart was created without an API key",
    "out_of_stock": "The product was sold out",
    "invalid": "The checkout had no e-mail or delivery address",
}


def render_drop_panels(drop: Drop, *, show_buyers: bool) -> list[str]:
    report = build_report(drop_id=drop.pk, limit=PURCHASE_ROW_COUNT)
    panels = [
        _render_panel("Sold over time", _render_sales(report), is_wide=True),
        _render_panel("Drop", _render_summary(drop, report)),
        _render_panel("Refused", _render_refusals(report)),
    ]
    if report.draw:
        panels.append(_render_panel("Entries", _render_draw(report.draw), is_wide=True))
    if show_buyers:
        title = "Winners" if drop.mode == Drop.Mode.DRAW else "Who got the stock"
        panels.append(_render_panel(title, _render_purchases(report), is_wide=True))
    return panels


def _render_panel(title: str, body: str, *, is_wide: bool = False) -> str:
    css_class = "argos-panel argos-wide" if is_wide else "argos-panel"
    return format_html('<section class="{}"><h2>{}</h2>{}</section>', css_class, title, body)


def _format_time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S %Z}"


def _render_summary(drop: Drop, report: DropReport) -> str:
    rows = [
        ["State", report.state.label],
        ["Mode", report.mode.label.capitalize()],
        ["Opens", _format_time(drop.opens_at)],
        ["Closes", _format_time(drop.closes_at) if drop.closes_at else "Never"],
        ["Limit per buyer", drop.limit_per_buyer],
    ]
    return render_table([], rows)


def _render_draw(draw: DrawSummary) -> str:
    rows = [[DrawEntry.Status(status).label.capitalize(), f"{count:,}"] for status, count in draw.entries.items()]
    return format_html(
        '{}<p class="argos-body">Seed: {}</p>',
        render_table(["Status", "Entries"], rows, empty="Nobody has entered yet."),
        draw.seed or "generated after the draw closes",
    )


def _render_sales(report: DropReport) -> str:
    context: dict[str, object] = {"report": report}
    if sales := report.sales:
        start, length = sales[0].starts_at, PERIODS[report.period]
        bars = [((sale.starts_at - start) // length, sale.units, _format_time(sale.starts_at)) for sale in sales]
        width = max(MIN_CHART_PERIODS, bars[-1][0] + 1)
        context |= {"bars": bars, "width": width, "peak": max(sale.units for sale in sales)}
        context |= {"start": _format_time(start), "end": _format_time(start + length * width)}
    return render_to_string("orders/drop_sales.html", context)


def _render_refusals(report: DropReport) -> str:
    rows = [[REFUSAL_DESCRIPTIONS.get(code, ""), code, f"{count:,}"] for code, count in report.refusals.items()]
    return render_table(["Reason", "Code", "Requests"], rows, empty="No request has been refused.")


def _render_purchases(report: DropReport) -> str:
    rows = [
        [
            purchase.email or "Erased",
            render_link(reverse("admin:orders_order_change", args=[purchase.order_id]), purchase.order_id),
            purchase.quantity,
            _format_time(purchase.created_at),
        ]
        for purchase in report.purchases.items
    ]
    context = {"headers": ["Buyer", "Order", "Units", "Time"], "rows": rows, "empty": "Nobody has paid yet."}
    return render_to_string("argos/table.html", context | {"omitted_count": report.purchases.count - len(rows)})
