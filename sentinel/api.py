from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from ninja import Router, Schema
from ninja.pagination import paginate
from pydantic import BaseModel, Field

from argos_site.api.auth import admin_key, get_caller_name
from argos_site.api.errors import ErrorResponse
from argos_site.api.fields import Seconds, Text
from sentinel.bans import allowlist, overlaps, service
from sentinel.guard import forwarded
from sentinel.guard.request_check import check_client_request
from sentinel.models import AllowedAddress, Ban, Detection

router = Router(tags=["sentinel"], auth=admin_key)


class AllowlistEntryIn(BaseModel):
    target: Text
    seconds: Seconds | None = None
    reason: Text = ""


class BanIn(AllowlistEntryIn):
    seconds: Seconds = 600


class AllowlistEntryOut(Schema):
    target: str
    reason: str
    created_at: datetime
    created_by: str
    expires_at: datetime | None


class OriginOut(Schema):
    country: str = Field(description="ISO 3166-1 alpha-2 code. Empty if unknown, or without ARGOS_GEOIP_FILES.")
    network: str = Field(description="AS number and organisation. Empty if unknown, or without ARGOS_GEOIP_FILES.")


class BanOut(OriginOut, AllowlistEntryOut):
    rule: str
    reference: str
    lifted_by: str
    evidence: dict[str, Any]
    is_allowlisted: bool = Field(description="True if the allowlist covers the whole target, and so overrides the ban.")

    @staticmethod
    def resolve_is_allowlisted(ban: Ban, context: dict[str, Any]) -> bool:
        if "allowlist" not in context:  # all the bans of a response share `context`
            context["allowlist"] = overlaps.load_allowlist()
        return overlaps.is_allowlisted(ban.target, context["allowlist"])


class DetectionOut(OriginOut):
    rule: str
    subject: str
    address: str
    action: str
    was_enforced: bool
    detail: str
    created_at: datetime


@router.get(forwarded.CHECK_PATH, auth=None, response={204: None})
async def check_forwarded_request(request: HttpRequest) -> HttpResponse:
    """Apply the guard to the request in `X-Forwarded-Method` and `X-Forwarded-Uri`. Only for trusted proxies.

    Every refusal is a 403, because nginx's `auth_request` treats 429 as a failure. `X-Argos-Refusal` has its code.
    """
    if error := forwarded.find_call_error(request.META):
        raise error
    if (refusal := await check_client_request(forwarded.build_forwarded_environ(request.META))) is None:
        return HttpResponse(status=204)
    refusal.status = 403
    response = ErrorResponse(request, refusal)
    response["X-Argos-Refusal"] = refusal.code
    return response


@router.get("/sentinel/bans", response=list[BanOut])
@paginate
def list_bans(request: HttpRequest, reference: Text = "") -> QuerySet[Ban]:
    """List the active bans, newest first. With `reference`, return that ban even if it has expired."""
    return Ban.objects.filter(reference=reference.strip().upper()) if reference else Ban.objects.active()


@router.post("/sentinel/bans", response={201: BanOut})
def add_ban(request: HttpRequest, body: BanIn) -> Ban:
    return service.add_ban(**body.model_dump(), performed_by=get_caller_name(request))


@router.delete("/sentinel/bans/{path:target}", response={204: None})
def lift_ban(request: HttpRequest, target: str) -> None:
    service.lift_ban(target=target, performed_by=get_caller_name(request))


@router.get("/sentinel/allowlist", response=list[AllowlistEntryOut])
@paginate
def list_allowlist(request: HttpRequest) -> QuerySet[AllowedAddress]:
    return AllowedAddress.objects.active()


@router.post("/sentinel/allowlist", response={201: AllowlistEntryOut})
def add_to_allowlist(request: HttpRequest, body: AllowlistEntryIn) -> AllowedAddress:
    """Without `seconds`, the entry never expires."""
    return allowlist.add_to_allowlist(**body.model_dump(), performed_by=get_caller_name(request))


@router.delete("/sentinel/allowlist/{path:target}", response={204: None})
def remove_from_allowlist(request: HttpRequest, target: str) -> None:
    allowlist.remove_from_allowlist(target=target)


@router.get("/sentinel/detections", response=list[DetectionOut])
@paginate
def list_detections(request: HttpRequest) -> QuerySet[Detection]:
    """List rule violations, including those in shadow mode, newest first."""
    return Detection.objects.all()
