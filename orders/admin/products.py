from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.template.defaultfilters import pluralize
from django.urls import reverse
from unfold.decorators import action
from unfold.widgets import UnfoldAdminIntegerFieldWidget, UnfoldAdminTextInputWidget, UnfoldBooleanSwitchWidget

from argos_site.backoffice.confirmation import require_confirmation
from argos_site.backoffice.filters import ChoiceFilter
from argos_site.backoffice.html import render_link
from argos_site.backoffice.model_admin import ArgosAdmin, ReadOnlyAdmin, get_staff_name
from argos_site.backoffice.search import FilteredListActionsMixin, parse_order_ids
from argos_site.core.csv_export import make_download_response
from orders.admin.importing import render_import_page
from orders.catalogue import products
from orders.catalogue.export import export_products
from orders.catalogue.pricing import SALE_FIELDS
from orders.models import Order, OrderLine, Product, StockMovement
from orders.models.products import MAX_SKU_LENGTH
from orders.stock.balances import get_balances
from orders.stock.ledger import LOW_STOCK


class ProductForm(forms.ModelForm[Product]):
    """Edits stock by a delta, so that submitting a form opened before a sale does not revert the sale."""

    sku = forms.CharField(
        label="SKU",
        required=False,
        max_length=MAX_SKU_LENGTH,
        widget=UnfoldAdminTextInputWidget,
        help_text="Imports match the product by its SKU. If it is empty, one is generated.",
    )
    is_untracked = forms.BooleanField(
        label="Untracked",
        required=False,
        widget=UnfoldBooleanSwitchWidget,
        help_text="An untracked product never sells out. Selecting this writes off any stock.",
    )
    add_stock = forms.IntegerField(
        label="Add to stock",
        required=False,
        widget=UnfoldAdminIntegerFieldWidget,
        help_text="A negative number removes units.",
    )
    reason = forms.CharField(
        required=False,
        max_length=200,
        widget=UnfoldAdminTextInputWidget,
        help_text="For example, a delivery or a recount.",
    )

    class Meta:
        help_texts = {
            "price": "What buyers pay now. A new price becomes the regular price, and ends an active sale.",
            "sale_price": "It replaces the regular price between the two times. An empty time is no limit.",
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.setdefault("is_untracked", not self.instance.tracks_stock)

    def clean_sku(self) -> str:
        return self.cleaned_data["sku"] or self.instance.sku

    def clean(self) -> None:
        super().clean()
        if self.cleaned_data.get("add_stock") and not self.cleaned_data.get("reason"):
            self.add_error("reason", "Enter a reason for the stock change.")


class StockFilter(ChoiceFilter):
    title = "stock left"
    parameter_name = "left"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("low", "Running low"), ("none", "Sold out"), ("untracked", "Untracked")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Product]) -> QuerySet[Product]:
        match self.value():
            case "low":
                return queryset.filter(tracks_stock=True, stock__lte=LOW_STOCK)
            case "none":
                return queryset.filter(tracks_stock=True, stock=0)
            case "untracked":
                return queryset.filter(tracks_stock=False)
        return queryset


@admin.register(Product)
class ProductAdmin(FilteredListActionsMixin, ArgosAdmin):
    form = ProductForm
    list_display = ["name", "id", "sku", "price", "stock_level", "movements_link"]
    search_fields = ["name", "sku", "id__exact"]
    list_filter = [StockFilter, "is_draft"]
    actions_list = ["import_file", "export"]
    actions = ["delete_selected"]
    filtered_actions = ["export"]
    ordering = ["-id"]

    @admin.display(description="Stock", ordering="stock")
    def stock_level(self, product: Product) -> int | str:
        return product.stock if product.tracks_stock else "Untracked"

    @admin.display(description="Stock history")
    def movements_link(self, product: Product) -> str:
        return render_link(f"{reverse('admin:orders_stockmovement_changelist')}?product_id={product.pk}", "Movements")

    def get_fields(self, request: HttpRequest, obj: Product | None = None) -> list[str]:
        fields = ["name", "sku", "price", *SALE_FIELDS, "max_per_order", "is_draft"]
        if obj is None:
            return [*fields, "is_untracked", "stock"]
        fields.insert(fields.index("sale_price"), "regular_price")
        stock_inputs = ["is_untracked", "add_stock", "reason"] if self.has_change_permission(request) else []
        return [*fields, "stock_level", *stock_inputs]

    def get_readonly_fields(self, request: HttpRequest, obj: Product | None = None) -> list[str]:
        return ["regular_price", "stock_level"] if obj else []

    def save_model(self, request: HttpRequest, obj: Product, form: Any, change: bool) -> None:
        fields = {name: getattr(obj, name) for name in ("name", "sku", "price", "max_per_order", "is_draft")}
        fields["tracks_stock"] = not form.cleaned_data["is_untracked"]
        fields["sale"] = {name: getattr(obj, name) for name in SALE_FIELDS if name in form.changed_data}
        if change:
            add_stock, reason = (
                form.cleaned_data["add_stock"] or 0,
                form.cleaned_data["reason"] or "Tracking was disabled",
            )
            products.update_product(
                product_id=obj.pk, add_stock=add_stock, reason=reason, performed_by=get_staff_name(request), **fields
            )
        else:
            obj.pk = products.create_product(stock=obj.stock, performed_by=get_staff_name(request), **fields).pk

    @action(description="Import", url_path="import", permissions=["add", "change"], icon="upload")
    def import_file(self, request: HttpRequest) -> HttpResponse:
        return render_import_page(self, request)

    @action(description="Export", url_path="export", permissions=["view"], icon="download")
    def export(self, request: HttpRequest) -> StreamingHttpResponse:
        return make_download_response("products.csv", export_products(self.get_filtered_queryset(request)))

    def get_deletion_warning(self, request: HttpRequest, records: Any) -> str:
        product_ids: Any = records.values("pk") if isinstance(records, QuerySet) else [row.pk for row in records]
        lines = OrderLine.objects.filter(
            product_id__in=product_ids,
            order__status__in=[*Order.UNSETTLED, Order.Status.PLACED],
        )
        if order_count := lines.values("order_id").distinct().count():
            return (
                f"Orders that still wait for what you are deleting: {order_count}. They are not cancelled or refunded, "
                "and must still be shipped. To stop sales only, make the product a draft instead."
            )
        return ""

    def delete_model(self, request: HttpRequest, obj: Product) -> None:
        products.delete_product(product_id=obj.pk, performed_by=get_staff_name(request))

    @admin.action(description="Delete selected products", permissions=["delete"])
    def delete_selected(self, request: HttpRequest, selected: QuerySet[Product]) -> None:
        """Replaces Django's action, whose confirmation page loads and lists every selected product."""
        require_confirmation(
            request,
            title=f"Delete {selected.count():,} selected products",
            text=f"Their stock is written off. This cannot be undone. {self.get_deletion_warning(request, selected)}",
            submit_label="Delete",
            records=selected,
        )
        product_ids = list(selected.values_list("pk", flat=True))
        deleted_count = products.delete_products(product_ids=product_ids, performed_by=get_staff_name(request))
        self.message_user(request, f"Deleted {deleted_count:,} product{pluralize(deleted_count)}.", messages.SUCCESS)


@admin.register(StockMovement)
class StockMovementAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "product_link", "stock_change", "balance", "kind", "cause", "made_by"]
    fields = list_display
    list_filter = ["kind"]
    search_fields = ["reference__exact"]
    search_help_text = "Order ID, or a sale's event ID"

    def get_queryset(self, request: HttpRequest) -> QuerySet[StockMovement]:
        name = Product.objects.filter(pk=OuterRef("product_id")).values("name")  # a join would omit deleted products
        return super().get_queryset(request).annotate(product_name=Subquery(name))

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[StockMovement], search_term: str
    ) -> tuple[QuerySet[StockMovement], bool]:
        references = [search_term.strip(), *map(str, parse_order_ids(search_term))]
        return queryset.filter(reference__in=references) if search_term.strip() else queryset, False

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        balances = get_balances(changelist.result_list)
        for movement in changelist.result_list:
            movement.stock_after = balances[movement.pk]
        return changelist

    @admin.display(description="Change", ordering="change")
    def stock_change(self, movement: StockMovement) -> int | str:
        return f"0 ({movement.untracked_quantity} untracked)" if movement.untracked_quantity else movement.change

    @admin.display
    def balance(self, movement: Any) -> int:
        return movement.stock_after if hasattr(movement, "stock_after") else get_balances([movement])[movement.pk]

    @admin.display(description="Product")
    def product_link(self, movement: Any) -> str:
        if movement.product_name is None:
            return f"Deleted product {movement.product_id}"
        return render_link(reverse("admin:orders_product_change", args=[movement.product_id]), movement.product_name)

    @admin.display
    def cause(self, movement: StockMovement) -> str:
        if movement.kind in (StockMovement.Kind.SALE, StockMovement.Kind.ADJUSTMENT):
            return movement.reference
        return render_link(
            reverse("admin:orders_order_change", args=[movement.reference]), f"Order {movement.reference}"
        )
