from decimal import Decimal
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse

from argos_site.backoffice.filters import DaysFilter
from argos_site.backoffice.model_admin import ReadOnlyAdmin
from argos_site.backoffice.search import OrderNumberSearchMixin
from argos_site.core.csv_export import make_download_response
from orders.lifecycle.eu_ledger import (
    annotate_refunded_amount,
    export_sales_by_country,
    get_orders_without_country,
    get_sales_by_country,
)
from orders.models import EuSale, Order, OrderEvent


@admin.register(OrderEvent)
class OrderEventAdmin(OrderNumberSearchMixin, ReadOnlyAdmin):
    list_display = ["occurred_at", "order_id", "step", "is_local", "performed_by"]
    list_filter = ["is_local"]


@admin.register(EuSale)
class EuSaleAdmin(OrderNumberSearchMixin, ReadOnlyAdmin):
    list_display = ["sold_at", "order_id", "country", "total", "get_refunded_amount", "currency", "state", "is_local"]
    list_filter = [("sold_at", DaysFilter), "country", "is_cancelled"]
    list_before_template = "orders/sales_by_country.html"
    actions = ["export"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[EuSale]:
        return annotate_refunded_amount(super().get_queryset(request))

    @admin.display(description="Refunded")
    def get_refunded_amount(self, sale: Any) -> Decimal | None:
        return sale.refunded_amount and round(sale.refunded_amount, 2)

    @admin.display
    def state(self, sale: EuSale) -> str:
        return "Cancelled" if sale.is_cancelled else "Sold"

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().changelist_view(request, *args, **kwargs)
        if "cl" in (context := getattr(response, "context_data", {})):
            context["by_country"] = {
                "headers": ["Country", "Currency", "Orders", "Total after refunds", "Deducted refunds"],
                "rows": get_sales_by_country(context["cl"].queryset, self._get_orders_without_country(request)),
            }
        return response

    @admin.action(description="Export totals by country as CSV", permissions=["view"])
    def export(self, request: HttpRequest, sales: QuerySet[EuSale]) -> StreamingHttpResponse:
        orders = self._get_orders_without_country(request) if request.POST.get("select_across") == "1" else None
        return make_download_response("eu-sales.csv", export_sales_by_country(sales, orders))

    def _get_orders_without_country(self, request: HttpRequest) -> QuerySet[Order] | None:
        """Apply the page's date filter. Return None if its search or other filters exclude these orders."""
        if any(request.GET.get(name) for name in ("q", "country")) or request.GET.get("is_cancelled__exact") == "1":
            return None
        [days_filter] = [
            spec for spec in self.get_changelist_instance(request).filter_specs if isinstance(spec, DaysFilter)
        ]
        return days_filter.queryset(request, get_orders_without_country())
