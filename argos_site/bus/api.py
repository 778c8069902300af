from django.http import HttpRequest
from ninja import Router, Schema

from argos_site.api.auth import admin_key
from argos_site.bus.operations.status import BusStatus, get_bus_status

router = Router(tags=["bus"], auth=admin_key)


class QueueOut(Schema):
    ready: int
    dead: int


class StatusOut(Schema):
    backlog: int
    unroutable: int
    queues: dict[str, QueueOut]


@router.get("/bus/status", response=StatusOut)
def get_status(request: HttpRequest) -> BusStatus:
    """`backlog` counts unsent outbox rows plus ready messages."""
    return get_bus_status().require_main_broker()
