"""Searching and exporting the alert archive."""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import QuerySet

from argos_site.core.addresses import parse_address
from argos_site.core.csv_export import iter_csv_lines
from argos_site.core.json import encode_json
from argos_site.db.address_search import filter_within, find_network
from notify.models import Alert

MAX_TYPES = 100
_COLUMNS = {
    "timeStamp": "occurred_at",
    "severity": "severity",
    "type": "type",
    "sourceIp": "source_ip",
    "detail": "detail",
}


def find_alerts(
    *,
    type: str = "",
    severity: str = "",
    address: str = "",
    since: datetime | None = None,
    until: datetime | None = None,
) -> QuerySet[Alert]:
    alerts = Alert.objects.all()
    if "/" in address and (network := find_network(address)):
        alerts, address = filter_within(alerts, "source_ip", network), ""
    parsed_address = parse_address(address)
    filters = {
        "type": type,
        "severity": severity.upper(),
        "source_ip": parsed_address.text if parsed_address else address,
        "occurred_at__gte": since,
        "occurred_at__lt": until,
    }
    return alerts.filter(**{lookup: value for lookup, value in filters.items() if value})


def get_alert_types() -> list[str]:
    """Return up to MAX_TYPES distinct types, with one index lookup each. DISTINCT would read every row."""
    types: list[str] = []
    names = Alert.objects.order_by("type").values_list("type", flat=True)
    while len(types) < MAX_TYPES and (name := names.filter(type__gt=types[-1] if types else "").first()):
        types.append(name)
    return types


def export_csv(alerts: QuerySet[Alert]) -> Iterator[str]:
    return iter_csv_lines(list(_COLUMNS), _iter_rows(alerts))


def export_json_lines(alerts: QuerySet[Alert]) -> Iterator[str]:
    return (encode_json(dict(zip(_COLUMNS, row, strict=True))).decode() + "\n" for row in _iter_rows(alerts))


def _iter_rows(alerts: QuerySet[Alert]) -> Iterator[list[str]]:
    return (
        [occurred_at.isoformat(), *other_values]
        for occurred_at, *other_values in alerts.values_list(*_COLUMNS.values()).iterator()
    )


EXPORT_FORMATS = {"csv": export_csv, "jsonl": export_json_lines}
