from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.urls import reverse
from unfold.decorators import action

from argos_site.backoffice.confirmation import require_confirmation
from argos_site.backoffice.filters import ChoiceFilter, DaysFilter
from argos_site.backoffice.html import render_address, render_link, render_table, render_tracking
from argos_site.backoffice.model_admin import Outcome, ReadOnlyAdmin, get_staff_name
from argos_site.backoffice.search import FilteredListActionsMixin
from argos_site.core.csv_export import make_download_response
from argos_site.core.errors import ConflictError, InvalidInputError
from orders.admin.refunds import render_refund_page
from orders.admin.search import search_orders
from orders.checkout.settlement import is_settled_by_stripe, resolve_payment_manually
from orders.lifecycle.erasure import erase_orders
from orders.lifecycle.export import export_csv
from orders.lifecycle.queries import get_buyer_order_ids
from orders.lifecycle.records import OrderRecord, load_records
from orders.lifecycle.refunds import (
    can_restock,
    dismiss_failed_refunds,
    get_manual_refunds,
    mark_refunds_made,
    restock_order,
)
from orders.lifecycle.review_filters import REVIEW_FILTERS
from orders.models import Order, OrderEvent, Refund


class ReviewListFilter(ChoiceFilter):
    title = "need for review"
    parameter_name = "attention"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, review_filter.title) for name, review_filter in REVIEW_FILTERS.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Order]) -> QuerySet[Order]:
        review_filter = REVIEW_FILTERS.get(self.value() or "")
        return queryset & review_filter.get_orders() if review_filter else queryset


@admin.register(Order)
class OrderAdmin(FilteredListActionsMixin, ReadOnlyAdmin):
    list_display = ["__str__", "status", "total", "currency", "country", "card", "refund", "created_at"]
    list_filter = [ReviewListFilter, "status", ("created_at", DaysFilter)]
    search_fields = ["id"]  # only enables the search box: see `get_search_results`
    search_help_text = "Order or customer number, e-mail, card's last four or fingerprint, payment reference, or IP"
    fieldsets = [
        (
            None,
            {"fields": ["status", "contents", "timeline", "customer_id", "country", "client_address", "holds_stock"]},
        ),
        ("Buyer", {"fields": ["email", "address", "tracking_details"]}),
        ("Payment", {"fields": ["total", "currency", "payment_attempts", "refund_list", "dispute"]}),
    ]
    actions = [
        "settle_as_paid",
        "settle_as_not_charged",
        "mark_refunded",
        "dismiss_refund",
        "restock",
        "export",
        "erase_buyer",
    ]
    actions_detail = ["open_refund_page"]
    actions_list = filtered_actions = ["export_list"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Order]:
        return super().get_queryset(request).prefetch_related("payments", "refunds")

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Order], search_term: str
    ) -> tuple[QuerySet[Order], bool]:
        try:
            return search_orders(queryset, search_term) if search_term.strip() else queryset, False
        except InvalidInputError as error:  # the range has too many addresses
            messages.error(request, str(error))
            return queryset.none(), False

    def get_fieldsets(self, request: HttpRequest, obj: Order | None = None) -> list[Any]:
        if obj and obj.placed_at and request.user.has_perm("warehouse.view_shipment"):
            return [*self.fieldsets, ("Warehouse", {"fields": ["shipment_link"]})]
        return self.fieldsets

    @admin.display(description="Shipment")
    def shipment_link(self, order: Order) -> str:
        return render_link(reverse("admin:warehouse_shipment_by_order", args=[order.pk]), f"Shipment of {order}")

    @action(description="Export", url_path="export", permissions=["view"], icon="download")
    def export_list(self, request: HttpRequest) -> StreamingHttpResponse:
        return self.export(request, self.get_filtered_queryset(request))

    def get_record_actions(self, order: Order) -> list[str]:
        record = load_records([order])[order.pk]
        if order.status == Order.Status.UNKNOWN:
            return [] if is_settled_by_stripe(record) else ["settle_as_paid", "settle_as_not_charged"]
        availability = {
            "mark_refunded": bool(get_manual_refunds(record)),
            "dismiss_refund": any(refund.status == Refund.Status.FAILED for refund in record.refunds),
            "restock": bool(record.refunds) and can_restock(order),
        }
        return [name for name, is_available in availability.items() if is_available]

    @admin.display
    def card(self, order: Order) -> str:
        return list(order.payments.all())[-1].card_last_four

    @admin.display
    def refund(self, order: Order) -> str:
        return OrderRecord(order, refunds=list(order.refunds.all())).refund_status

    @admin.display
    def contents(self, order: Order) -> str:
        rows = order.lines.order_by("pk").values_list("name", "sku", "price", "quantity")
        return render_table(["Product", "SKU", "Price", "Quantity"], rows)

    @admin.display(description="Shipping address")
    def address(self, order: Order) -> str:
        return render_address(order.shipping_address)

    @admin.display(description="Tracking")
    def tracking_details(self, order: Order) -> str:
        return render_tracking(order.tracking)

    @admin.display
    def payment_attempts(self, order: Order) -> str:
        rows = [
            (item.created_at, item.amount, item.card_last_four, item.get_status_display(), item.key, item.settled_by)
            for item in order.payments.all()
        ]
        return render_table(["When", "Amount", "Card", "Status", "Payment key", "Settled by"], rows)

    @admin.display(description="Refunds")
    def refund_list(self, order: Order) -> str:
        rows = [
            (item.created_at, item.amount, item.get_status_display(), item.reason, item.reference, item.error)
            for item in order.refunds.all()
        ]
        return render_table(["When", "Amount", "Status", "Reason", "Reference", "Error"], rows, empty="None.")

    @admin.display
    def dispute(self, order: Order) -> str:
        return ", ".join(item.dispute_status for item in order.payments.all() if item.dispute_status) or "None."

    @admin.display
    def timeline(self, order: Order) -> str:
        steps = OrderEvent.objects.filter(order_id=order.pk, is_local=True).order_by("pk")
        rows = [(order.created_at, "checkout began", "")]
        rows += [(step.occurred_at, step.step.replace("_", " "), step.performed_by) for step in steps]
        return render_table(["When", "What", "By"], sorted(rows, key=lambda row: row[0]))

    @admin.action(description="Settle: the card was charged", permissions=["run_action"])
    def settle_as_paid(self, request: HttpRequest, orders: QuerySet[Order]) -> None:
        require_confirmation(
            request,
            title="Settle these orders as charged",
            text="Each order is placed and sent to the warehouse. If its reservation has expired and its stock is "
            "sold, it is cancelled instead, and a refund is due. This cannot be undone.",
            submit_label="Settle as charged",
            records=orders,
        )
        self._settle_orders(request, orders, was_charged=True)

    @admin.action(description="Settle: the card was not charged", permissions=["run_action"])
    def settle_as_not_charged(self, request: HttpRequest, orders: QuerySet[Order]) -> None:
        require_confirmation(
            request,
            title="Settle these orders as not charged",
            text="Their units return to stock, and the buyers can pay again. If a card was in fact charged, its buyer "
            "has paid for nothing. This cannot be undone.",
            submit_label="Settle as not charged",
            records=orders,
        )
        self._settle_orders(request, orders, was_charged=False)

    @admin.action(description="Mark the refund as made", permissions=["run_action"])
    def mark_refunded(self, request: HttpRequest, orders: QuerySet[Order]) -> None:
        require_confirmation(
            request,
            title="Mark these orders' refunds as made",
            text="Argos sends no money: it records that you have returned it. This cannot be undone.",
            submit_label="Mark as made",
            records=orders,
        )
        name = get_staff_name(request)
        self.apply_to_each(request, orders, lambda order: mark_refunds_made(order_id=order.pk, performed_by=name))

    @admin.action(description="Dismiss the failed refund", permissions=["run_action"])
    def dismiss_refund(self, request: HttpRequest, orders: QuerySet[Order]) -> None:
        require_confirmation(
            request,
            title="Dismiss these orders' failed refunds",
            text="The buyers do not receive this money, and the refunds are no longer listed for review.",
            submit_label="Dismiss",
            records=orders,
        )
        name = get_staff_name(request)
        self.apply_to_each(request, orders, lambda order: dismiss_failed_refunds(order_id=order.pk, performed_by=name))

    @admin.action(description="Return the units to stock", permissions=["run_action"])
    def restock(self, request: HttpRequest, orders: QuerySet[Order]) -> None:
        require_confirmation(
            request,
            title="Return these orders' units to stock",
            text="All the units of each order go on sale again at once.",
            submit_label="Return to stock",
            records=orders,
        )
        name = get_staff_name(request)
        self.apply_to_each(request, orders, lambda order: restock_order(order_id=order.pk, performed_by=name))

    @action(description="Refund", url_path="refund", permissions=["run_action"], icon="undo")
    def open_refund_page(self, request: HttpRequest, object_id: str) -> HttpResponse:
        if (order := self.get_object(request, object_id)) is None:
            raise Http404
        return render_refund_page(self, request, order)

    @admin.action(description="Export as CSV", permissions=["view"])
    def export(self, request: HttpRequest, orders: QuerySet[Order]) -> StreamingHttpResponse:
        return make_download_response("orders.csv", export_csv(orders.prefetch_related(None)))

    @admin.action(description="Erase the buyer's personal data", permissions=["run_action"])
    def erase_buyer(self, request: HttpRequest, orders: QuerySet[Order]) -> HttpResponse | None:
        if "confirmed" in request.POST:  # the page has selected exactly the orders that it listed
            order_ids = list(orders.values_list("pk", flat=True))
            emails = set(orders.values_list("email", flat=True)) - {""}
            result = erase_orders(order_ids=order_ids, performed_by=get_staff_name(request), entry_emails=emails)
            self.message_user(
                request,
                result.describe(),
                messages.WARNING if result.open_order_ids or result.open_entry_ids else messages.SUCCESS,
            )
            return None
        if len(selected := list(orders[:2])) != 1:
            raise ConflictError("Select one order. Every order with the same e-mail address is erased with it.")
        order_ids = get_buyer_order_ids(selected[0])
        return self.render_confirmation(
            request,
            Order.objects.filter(pk__in_integers=order_ids),
            title=f"Erase the personal data of {selected[0].email or selected[0]}",
            text=f"This permanently erases the addresses and tracking of orders {order_ids}, unless they are open. "
            "It also erases the buyer's closed entries in draws.",
            submit_label="Erase",
        )

    def _settle_orders(self, request: HttpRequest, orders: QuerySet[Order], *, was_charged: bool) -> None:
        name = get_staff_name(request)

        def settle_order(order: Order) -> Outcome | None:
            record = resolve_payment_manually(order_id=order.pk, was_charged=was_charged, performed_by=name)
            if record.order.status == Order.Status.CANCELLED:
                return Outcome(f"{order} was cancelled, because its stock had been sold. A refund is due to the buyer.")
            return None

        self.apply_to_each(request, orders, settle_order)
