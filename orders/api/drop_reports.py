from django.http import HttpRequest
from ninja import Query, Router

from argos_site.api.auth import admin_key
from argos_site.api.fields import PathId
from argos_site.api.pagination import PageQuery
from orders.drops.report import DropReport, build_report

router = Router(tags=["drops"], auth=admin_key)


@router.get("/orders/drops/{drop_id}/report", response=DropReport)
def read_drop_report(request: HttpRequest, drop_id: PathId, page: Query[PageQuery]) -> DropReport:
    """Units sold over time, who got them, and the refusals by error code. `limit` and `offset` page `purchases`."""
    return build_report(drop_id=drop_id, limit=page.limit, offset=page.offset)
