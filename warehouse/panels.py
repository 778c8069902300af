from django.http import HttpRequest
from django.utils.timesince import timesince

from argos_site.backoffice.dashboard import panel
from argos_site.backoffice.html import render_record_link, render_table
from warehouse.models import Shipment


@panel(
    "Orders waiting to ship",
    position=80,
    permission="warehouse.view_shipment",
    url_name="admin:warehouse_shipment_changelist",
)
def render_waiting_shipments(request: HttpRequest) -> str:
    return render_table(
        ["Oldest first", "Waiting for"],
        Shipment.objects.filter(status=Shipment.Status.WAITING).order_by("pk"),
        row=lambda shipment: [render_record_link(shipment), timesince(shipment.received_at)],
        empty="Nothing is waiting to be shipped.",
    )
