"""The page that lists every staff action."""

from typing import Any

from django.apps import apps
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.text import capfirst

from argos_site.backoffice.filters import ChoiceFilter, DaysFilter
from argos_site.backoffice.history import render_changes
from argos_site.backoffice.model_admin import ReadOnlyAdmin
from argos_site.backoffice.search import parse_order_ids
from argos_site.models import AuditEntry


def get_type_name(record_type: str) -> str:
    try:
        return capfirst(str(apps.get_model(record_type)._meta.verbose_name))
    except LookupError, ValueError:  # the model was removed after the entry was stored
        return record_type


class RecordTypeFilter(ChoiceFilter):
    title = "record type"
    parameter_name = "record_type"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        record_types = AuditEntry.objects.order_by("record_type").values_list("record_type", flat=True).distinct()
        return [(record_type, get_type_name(record_type)) for record_type in record_types]

    def queryset(self, request: HttpRequest, queryset: QuerySet[AuditEntry]) -> QuerySet[AuditEntry]:
        return queryset.filter(record_type=self.value()) if self.value() else queryset


class AuditEntryAdmin(ReadOnlyAdmin):
    menu_title = "History"
    list_display = ["performed_at", "performed_by", "interface", "action", "type_name", "record_label", "summary"]
    fields = [*list_display[:-1], "record_id", "changes"]
    list_filter = ["interface", RecordTypeFilter, "performed_by", ("performed_at", DaysFilter)]
    search_fields = ["performed_by", "action", "record_label", "record_id__exact", "old_values", "new_values"]
    search_help_text = "A user, an API key's name, an action, a record or a value"

    def get_search_results(self, request: HttpRequest, entries: QuerySet[Any], term: str) -> tuple[QuerySet[Any], bool]:
        if not term.strip().isdecimal() and (order_ids := parse_order_ids(term)):
            labels = [f"Order {order_id}" for order_id in order_ids]
            # "#3" is also how an API key's number is recorded.
            return entries.filter(Q(record_label__in=labels) | Q(performed_by__icontains=term.strip())), False
        return super().get_search_results(request, entries, term)

    @admin.display(description="Type")
    def type_name(self, entry: AuditEntry) -> str:
        return get_type_name(entry.record_type)

    @admin.display(description="Changes")
    def summary(self, entry: AuditEntry) -> str:
        return render_changes(entry, limit=4)

    @admin.display
    def changes(self, entry: AuditEntry) -> str:
        return render_changes(entry)
