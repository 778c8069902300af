from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Router, Schema
from ninja.pagination import paginate
from pydantic import BaseModel

from argos_site.api.auth import admin_key, get_caller_name
from argos_site.api.fields import PathId, Seconds, Text, UtcDatetime
from notify.alerts import incidents, silences
from notify.alerts.archive import find_alerts
from notify.models import Alert, Incident, Silence

router = Router(tags=["notify"], auth=admin_key, by_alias=True)


class AlertOut(Schema):
    id: int
    type: str
    source_ip: str = Field(serialization_alias="sourceIp")
    severity: str
    occurred_at: datetime = Field(serialization_alias="timeStamp")
    detail: str
    incident_id: int | None
    was_silenced: bool


class IncidentOut(Schema):
    id: int
    type: str
    subject: str
    severity: str = Field(validation_alias="get_level_display")
    status: str
    alert_count: int
    opened_at: datetime
    last_alert_at: datetime
    acknowledged_by: str
    resolved_by: str


class SilenceIn(BaseModel):
    type: Text = ""
    target: Text = Field("", description="An address or a range.")
    seconds: Seconds
    reason: Text = ""


class SilenceOut(Schema):
    id: int
    type: str
    target: str
    reason: str
    expires_at: datetime
    created_by: str


@router.get("/notify/alerts", response=list[AlertOut])
@paginate
def list_alerts(
    request: HttpRequest,
    type: Text = "",
    severity: Text = "",
    address: Text = "",
    since: UtcDatetime | None = None,
    until: UtcDatetime | None = None,
) -> QuerySet[Alert]:
    """Newest first."""
    return find_alerts(type=type, severity=severity, address=address, since=since, until=until)


@router.get("/notify/incidents", response=list[IncidentOut])
@paginate
def list_incidents(request: HttpRequest, status: Incident.Status | None = None) -> QuerySet[Incident]:
    return Incident.objects.filter(status=status) if status else Incident.objects.all()


@router.post("/notify/incidents/{incident_id}/acknowledge", response=IncidentOut)
def acknowledge(request: HttpRequest, incident_id: PathId) -> Incident:
    return incidents.acknowledge_incident(incident_id=incident_id, performed_by=get_caller_name(request))


@router.post("/notify/incidents/{incident_id}/resolve", response=IncidentOut)
def resolve(request: HttpRequest, incident_id: PathId) -> Incident:
    return incidents.resolve_incident(incident_id=incident_id, performed_by=get_caller_name(request))


@router.get("/notify/silences", response=list[SilenceOut])
@paginate
def list_silences(request: HttpRequest) -> QuerySet[Silence]:
    return silences.get_active_silences()


@router.post("/notify/silences", response={201: SilenceOut})
def add_silence(request: HttpRequest, body: SilenceIn) -> Silence:
    return silences.add_silence(**body.model_dump(), performed_by=get_caller_name(request))


@router.delete("/notify/silences/{silence_id}", response={204: None})
def end_silence(request: HttpRequest, silence_id: PathId) -> None:
    silences.end_silence(silence_id=silence_id)
