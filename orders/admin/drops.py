from datetime import datetime
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.widgets import AutocompleteSelectMultiple
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from unfold.decorators import action

from argos_site.backoffice.html import render_link
from argos_site.backoffice.model_admin import ArgosAdmin, get_staff_name
from orders.admin.drop_panels import render_drop_panels
from orders.drops.drops import save_drop
from orders.models import Drop, Product, StockMovement


class DropForm(forms.ModelForm[Drop]):
    product_ids = forms.ModelMultipleChoiceField(
        Product.objects.all(),
        label="Products",
        # Django's autocomplete view finds the model to search through a foreign key to it, and `Drop` has none.
        widget=AutocompleteSelectMultiple(StockMovement._meta.get_field("product"), admin.site),
        help_text="Search by name, SKU or ID. Once saved, they are sold only through this drop.",
    )

    class Meta:
        model = Drop
        fields = ["name", "product_ids", "mode", "opens_at", "closes_at", "limit_per_buyer", "keyed_carts_only"]
        labels = {"opens_at": "Opens at (UTC)", "closes_at": "Closes at (UTC)"}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["product_ids"] = list(self.instance.products.all())

    def submit_drop(self, *, performed_by: str) -> Drop:
        values = self.cleaned_data.copy()
        values["product_ids"] = [product.pk for product in values["product_ids"]]
        for field_name in {"opens_at", "closes_at"}.difference(self.changed_data) if self.instance.pk else ():
            values[field_name] = self.initial[field_name]  # the widget drops microseconds
        return save_drop(drop_id=self.instance.pk, performed_by=performed_by, **values)


@admin.register(Drop)
class DropAdmin(ArgosAdmin):
    form = DropForm
    list_display = ["name", "live_link", "state_label", "mode", "opens_at_utc", "closes_at_utc", "limit_per_buyer"]
    list_filter = ["mode"]
    search_fields = ["name"]
    ordering = ["-id"]
    actions_detail = ["show_live_page"]

    @admin.display(description="Report")
    def live_link(self, drop: Drop) -> str:
        return render_link(reverse("admin:orders_drop_show_live_page", args=[drop.pk]), "Live page")

    @admin.display(description="State")
    def state_label(self, drop: Drop) -> str:
        return str(drop.state.label)

    @admin.display(description="Opens at (UTC)", ordering="opens_at")
    def opens_at_utc(self, drop: Drop) -> datetime:
        return drop.opens_at

    @admin.display(description="Closes at (UTC)", ordering="closes_at")
    def closes_at_utc(self, drop: Drop) -> datetime | None:
        return drop.closes_at

    @admin.display(description="Products")
    def product_names(self, drop: Drop) -> str:
        return ", ".join(drop.products.values_list("name", flat=True))

    def get_fields(self, request: HttpRequest, obj: Drop | None = None) -> list[str]:
        if obj is None or self.has_change_permission(request, obj):
            return DropForm.Meta.fields
        return ["name", "product_names", "mode", "opens_at_utc", "closes_at_utc", "limit_per_buyer", "keyed_carts_only"]

    def get_readonly_fields(self, request: HttpRequest, obj: Drop | None = None) -> list[str]:
        return ["product_names", "opens_at_utc", "closes_at_utc"]

    def has_delete_permission(self, request: HttpRequest, obj: Drop | None = None) -> bool:
        return False  # purchases and entries refer to it

    def save_model(self, request: HttpRequest, obj: Drop, form: Any, change: bool) -> None:
        obj.pk = form.submit_drop(performed_by=get_staff_name(request)).pk

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.get_panels)
        return [path("<int:drop_id>/panels/", view, name="orders_drop_panels"), *super().get_urls()]

    @action(description="Live page", url_path="live", permissions=["view"], icon="monitoring")
    def show_live_page(self, request: HttpRequest, object_id: str) -> HttpResponse:
        if (drop := self.get_object(request, object_id)) is None:
            raise Http404
        context = {"title": drop.name, "opts": self.opts, "original": drop}
        return TemplateResponse(request, "orders/drop_live.html", self.admin_site.each_context(request) | context)

    def get_panels(self, request: HttpRequest, drop_id: int) -> JsonResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        drop = get_object_or_404(Drop, pk=drop_id)
        show_buyers = request.user.has_perm("orders.view_order")
        return JsonResponse({"panels": render_drop_panels(drop, show_buyers=show_buyers)})
