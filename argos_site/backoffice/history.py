"""The admin's part of the history: the operator of a request, and the page behind a record's History button."""

import re
from collections.abc import Callable
from typing import Any

from django.contrib.admin.utils import unquote
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html_join
from django.utils.http import urlencode

from argos_site.audit import bind_operator
from argos_site.backoffice.html import render_table
from argos_site.models import AuditEntry

MAX_RECORD_ENTRIES = 200
_JSON_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(?:\.\d+)?Z")

type View = Callable[[HttpRequest], HttpResponse]


def operator_middleware(get_response: View) -> View:
    def bind_user(request: HttpRequest) -> HttpResponse:
        if request.method != "POST" or not request.user.is_authenticated:
            return get_response(request)
        with bind_operator(request.user.get_username(), AuditEntry.Interface.ADMIN):
            return get_response(request)

    return bind_user


def render_changes(entry: AuditEntry, *, limit: int | None = None) -> str:
    lines = []
    for name in entry.old_values | entry.new_values:
        texts = [_format_value(values[name]) for values in (entry.old_values, entry.new_values) if name in values]
        lines.append(f"{name}: {'' if name in entry.new_values else 'was '}{' → '.join(texts)}")
    if limit and len(lines) > limit:
        lines[limit:] = [f"and {len(lines) - limit} more"]
    return format_html_join("", "<div>{}</div>", [(line,) for line in lines])


def _format_value(value: object) -> str:
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    if match := _JSON_TIMESTAMP.fullmatch(str(value)):
        return f"{match[1]} {match[2]} UTC"
    return "(none)" if value in (None, "") else str(value)


class RecordHistoryMixin:
    """Shows a record's entries to each user who may view the record."""

    opts: Any
    object_history_template: Any = "argos/record_history.html"

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        lookups = {"record_type": self.opts.label_lower, "record_id": unquote(object_id)}
        table = render_table(
            ["When", "Who", "Interface", "Action", "Changes"],
            AuditEntry.objects.filter(**lookups),
            row=lambda entry: (
                entry.performed_at,
                entry.performed_by,
                entry.get_interface_display(),
                entry.action,
                render_changes(entry),
            ),
            limit=MAX_RECORD_ENTRIES,
            empty="No staff action on this record is in the history.",
        )
        url = f"{reverse('admin:argos_site_auditentry_changelist')}?{urlencode(lookups)}"
        context = {"history_table": table, "history_url": url, **(extra_context or {})}
        return super().history_view(request, object_id, context)  # type: ignore[misc]
