"""The pick list and the packing slips, as pages without the admin's layout or pagination."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from argos_site.backoffice.html import render_address
from argos_site.core.errors import InvalidInputError
from warehouse.fulfilment import get_items
from warehouse.models import CatalogueItem, Shipment
from warehouse.order_details import get_shipments

MAX_PACKING_SLIPS = 1000
UNKNOWN_PRODUCT_LABEL = "Not in the catalogue"


def annotate_skus(totals: Iterable[Any]) -> None:
    """Set `sku` on each `ProductTotal`, from the waiting orders. A product whose SKU was edited can have several."""
    skus_by_product = defaultdict[str, set[str]](set)
    waiting_shipments: QuerySet[Any] = get_shipments().filter(status=Shipment.Status.WAITING)
    for skus in waiting_shipments.values_list("skus", flat=True).distinct().iterator():
        for product_id, sku in (skus or {}).items():
            skus_by_product[product_id].add(sku)
    for total in totals:
        total.sku = ", ".join(sorted(skus_by_product[str(total.pk)] - {""})) or "-"


def get_item_rows(shipment: Shipment) -> list[tuple[int, str, object, int]]:
    """Return the product id, SKU, name and quantity of each item."""
    items = get_items(shipment)
    catalogue_items = CatalogueItem.objects.in_bulk([item.product_id for item in items])
    return [
        (
            item.product_id,
            shipment.get_sku(item.product_id) or "-",
            catalogue_items.get(item.product_id, UNKNOWN_PRODUCT_LABEL),
            item.quantity,
        )
        for item in items
    ]


def render_pick_list(request: HttpRequest, totals: QuerySet[Any]) -> HttpResponse:
    annotate_skus(totals)
    rows = [(total.pk, total.sku, total.name or UNKNOWN_PRODUCT_LABEL, total.to_pick) for total in totals]
    return _render_sheets(request, "Pick list", [{"title": "Pick list", "rows": rows}])


def render_packing_slips(request: HttpRequest, shipments: QuerySet[Shipment]) -> HttpResponse:
    if (shipment_count := shipments.count()) > MAX_PACKING_SLIPS:
        raise InvalidInputError(f"Select at most {MAX_PACKING_SLIPS} shipments to print, not {shipment_count}.")
    sheets = [
        {
            "title": f"Packing slip: {shipment}",
            "warning": _get_warning(shipment),
            "address": shipment.shipping_address and render_address(shipment.shipping_address),
            "rows": get_item_rows(shipment),
        }
        for shipment in shipments.order_by("pk")
    ]
    return _render_sheets(request, "Packing slips", sheets)


def _get_warning(shipment: Shipment) -> str:
    if shipment.status != Shipment.Status.WAITING:
        return f"This order is already {shipment.status}."
    return "The address has not arrived yet." if shipment.is_address_pending else ""


def _render_sheets(request: HttpRequest, title: str, sheets: list[dict[str, Any]]) -> HttpResponse:
    return TemplateResponse(request, "warehouse/print.html", {"title": title, "sheets": sheets})
