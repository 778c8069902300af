from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from argos_site.audit import get_values, record_action, record_expiry
from argos_site.core.addresses import build_network_set, parse_address, parse_target
from argos_site.core.errors import InvalidInputError, NotFoundError
from notify.models import Alert, Incident, Silence


def get_active_silences() -> QuerySet[Silence]:
    return Silence.objects.filter(expires_at__gt=timezone.now())


class SilenceMatcher:
    """Matches alerts against the silences that were active when it was constructed."""

    def __init__(self) -> None:
        self._silences = [
            (silence.type.casefold(), build_network_set([silence.target]) if silence.target else None)
            for silence in get_active_silences()
        ]

    def matches_alert(self, alert: Alert) -> bool:
        return self._matches_source(alert.type, alert.source_ip)

    def matches_incident(self, incident: Incident) -> bool:
        """Return whether every alert of `incident` is covered by a silence."""
        if not any(type in ("", incident.type.casefold()) for type, _ in self._silences):
            return False
        sources = incident.alerts.order_by().values_list("source_ip", flat=True).distinct()
        return all(self._matches_source(incident.type, source_ip) for source_ip in sources)

    def _matches_source(self, alert_type: str, source_ip: str) -> bool:
        address = parse_address(source_ip)
        return any(
            type in ("", alert_type.casefold()) and (network is None or (address is not None and address in network))
            for type, network in self._silences
        )


@transaction.atomic
def add_silence(*, seconds: int, performed_by: str, type: str = "", target: str = "", reason: str = "") -> Silence:
    if not (type.strip() or target):
        raise InvalidInputError("A silence needs a type, an address, or both.")
    silence = Silence.objects.create(
        type=type.strip()[:200],
        target=target and parse_target(target),
        reason=reason,
        expires_at=timezone.now() + timedelta(seconds=seconds),
        created_by=performed_by,
    )
    record_action("Silenced", silence, new=get_values(silence, ["expires_at"]))
    return silence


@transaction.atomic
def end_silence(*, silence_id: int) -> None:
    record_expiry("Ended", get_active_silences().filter(pk=silence_id))
    if not get_active_silences().filter(pk=silence_id).update(expires_at=timezone.now()):
        raise NotFoundError(f"There is no active silence {silence_id}.")
