from collections.abc import Callable, Iterable
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from unfold.decorators import action
from unfold.widgets import UnfoldAdminTextInputWidget

from argos_site.backoffice.confirmation import require_confirmation
from argos_site.backoffice.html import render_address, render_link, render_table, render_tracking
from argos_site.backoffice.model_admin import Outcome, ReadOnlyAdmin, get_staff_name
from argos_site.backoffice.search import FilteredListActionsMixin, parse_order_ids, split_tokens
from argos_site.core.errors import ConflictError, InvalidFieldsError
from warehouse import fulfilment, printing
from warehouse.models import CatalogueItem, OrderDetails, ProductTotal, Shipment
from warehouse.order_details import get_shipments
from warehouse.tracking import parse_tracking


class TrackingForm(forms.Form):
    carrier = forms.CharField(required=False, widget=UnfoldAdminTextInputWidget)
    tracking_number = forms.CharField(required=False, widget=UnfoldAdminTextInputWidget)
    tracking_url = forms.CharField(label="Tracking URL", required=False, widget=UnfoldAdminTextInputWidget)

    def clean(self) -> dict[str, Any]:
        try:
            return {"tracking": parse_tracking(**self.cleaned_data)}
        except InvalidFieldsError as error:
            raise forms.ValidationError(str(error)) from None


@admin.register(Shipment)
class ShipmentAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "status", "units", "region", "received_at", "closed_by"]
    list_filter = ["status", "is_local_order"]
    search_fields = ["order_id__exact"]
    search_help_text = "Order number, tracking number or recipient's name"
    fields = ["status", "address", "contents", "tracking_details", "region", "received_at", "closed_at", "closed_by"]
    actions = ["ship", "ship_with_tracking", "cancel", "print_packing_slips"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Shipment]:
        return get_shipments()

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Shipment], search_term: str
    ) -> tuple[QuerySet[Shipment], bool]:
        if not (search_term := search_term.strip()):
            return queryset, False
        condition = Q(order_id__in=parse_order_ids(search_term))
        for token in {search_term, *split_tokens(search_term)}:
            condition |= Q(tracking__tracking_number__iexact=token)
        if not search_term.isdecimal():
            recipients = OrderDetails.objects.filter(shipping_address__name__icontains=search_term)
            condition |= Q(is_local_order=True, order_id__in=recipients.values("pk"))
        return queryset.filter(condition), False

    def get_fields(self, request: HttpRequest, obj: Shipment | None = None) -> list[str]:
        has_link = obj and obj.is_local_order and request.user.has_perm("orders.view_order")
        return ["order_link", *self.fields] if has_link else self.fields

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.redirect_to_shipment)
        return [path("by-order/<int:order_id>/", view, name="warehouse_shipment_by_order"), *super().get_urls()]

    def redirect_to_shipment(self, request: HttpRequest, order_id: int) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        if shipment := Shipment.objects.filter(is_local_order=True, order_id=order_id).first():
            return redirect("admin:warehouse_shipment_change", shipment.pk)
        self.message_user(request, f"The warehouse has not received order {order_id} yet.", "warning")
        return redirect("admin:warehouse_shipment_changelist")

    @admin.display(description="Order")
    def order_link(self, shipment: Shipment) -> str:
        return render_link(reverse("admin:orders_order_change", args=[shipment.order_id]), shipment)

    @admin.action(description="Print packing slips", permissions=["view"])
    def print_packing_slips(self, request: HttpRequest, shipments: QuerySet[Shipment]) -> HttpResponse:
        return printing.render_packing_slips(request, shipments)

    def get_record_actions(self, shipment: Shipment) -> list[str]:
        return self.actions if shipment.status == Shipment.Status.WAITING else ["print_packing_slips"]

    @admin.display
    def units(self, shipment: Shipment) -> int:
        return sum(item.quantity for item in fulfilment.get_items(shipment))

    @admin.display(description="Ship to")
    def address(self, shipment: Shipment) -> str:
        if shipment.is_address_pending:
            return "The address has not arrived yet, so the order cannot be shipped."
        return render_address(shipment.shipping_address)

    @admin.display(description="Tracking")
    def tracking_details(self, shipment: Shipment) -> str:
        return render_tracking(shipment.tracking)

    @admin.display
    def contents(self, shipment: Shipment) -> str:
        return render_table(["Product", "SKU", "Name", "Quantity"], printing.get_item_rows(shipment))

    @admin.action(description="Ship", permissions=["run_action"])
    def ship(self, request: HttpRequest, shipments: QuerySet[Shipment]) -> None:
        self._close_each(
            request,
            shipments,
            lambda shipment: fulfilment.ship_order(shipment_id=shipment.pk, performed_by=get_staff_name(request)),
        )

    @admin.action(description="Ship with tracking", permissions=["run_action"])
    def ship_with_tracking(self, request: HttpRequest, shipments: QuerySet[Shipment]) -> HttpResponse | None:
        if len(selected := list(shipments[:2])) != 1:
            raise ConflictError("Select one shipment, because a tracking number belongs to one parcel.")
        form = TrackingForm(request.POST if "confirmed" in request.POST else None)
        if not form.is_valid():
            return self.render_confirmation(
                request, selected, title=f"Ship {selected[0]}", submit_label="Ship", form=form
            )
        name, tracking = get_staff_name(request), form.cleaned_data["tracking"]
        self._close_each(
            request,
            selected,
            lambda shipment: fulfilment.ship_order(shipment_id=shipment.pk, tracking=tracking, performed_by=name),
        )
        return None

    @admin.action(description="Cancel the order", permissions=["run_action"])
    def cancel(self, request: HttpRequest, shipments: QuerySet[Shipment]) -> None:
        require_confirmation(
            request,
            title="Cancel these orders",
            text="This cancels each paid order, not only its shipment: it is never shipped, its units return to stock, "
            "and its buyer is owed a refund. This cannot be undone.",
            submit_label="Cancel the orders",
            records=shipments,
        )
        self._close_each(
            request,
            shipments,
            lambda shipment: fulfilment.cancel_order(shipment_id=shipment.pk, performed_by=get_staff_name(request)),
        )

    def _close_each(
        self, request: HttpRequest, shipments: Iterable[Shipment], use_case: Callable[[Shipment], object]
    ) -> None:
        """Report a shipment that was already closed, which the idempotent `use_case` would return without an error."""

        @transaction.atomic
        def close_shipment(shipment: Shipment) -> object:
            shipment.refresh_from_db(from_queryset=Shipment.objects.select_for_update())
            if shipment.status != Shipment.Status.WAITING:
                return Outcome(
                    f"{shipment} was already {shipment.status} by {shipment.closed_by}. Nothing was changed."
                )
            return use_case(shipment)

        self.apply_to_each(request, shipments, close_shipment)


@admin.register(ProductTotal)
class PickListAdmin(FilteredListActionsMixin, ReadOnlyAdmin):
    menu_title = "Pick list"
    list_display = ["sku", "to_pick", "name", "product_id"]
    actions_list = filtered_actions = ["print_list"]
    search_fields = ["product_id__exact", "name"]
    empty_value_display = printing.UNKNOWN_PRODUCT_LABEL

    def get_queryset(self, request: HttpRequest) -> QuerySet[ProductTotal]:
        return fulfilment.get_pick_list()

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        printing.annotate_skus(changelist.result_list)
        return changelist

    @action(description="Print", url_path="print", permissions=["view"], icon="print")
    def print_list(self, request: HttpRequest) -> HttpResponse:
        return printing.render_pick_list(request, self.get_filtered_queryset(request))

    @admin.display(description="SKU")
    def sku(self, total: Any) -> str:
        return total.sku

    @admin.display
    def name(self, total: Any) -> str | None:
        return total.name


@admin.register(CatalogueItem)
class CatalogueItemAdmin(ReadOnlyAdmin):
    list_display = ["name", "product_id", "price", "stock", "is_on_sale"]
    empty_value_display = "Untracked"  # only `stock` can be null
    list_filter = ["is_deleted"]
    search_fields = ["name", "product_id__exact"]

    @admin.display(boolean=True, description="On sale")
    def is_on_sale(self, item: CatalogueItem) -> bool:
        return not item.is_deleted
