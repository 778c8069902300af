from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from django.urls import URLPattern, re_path

from argos_site.backoffice.address_search import AddressSearchMixin
from argos_site.backoffice.filters import ChoiceFilter, DaysFilter
from argos_site.backoffice.html import render_link
from argos_site.backoffice.model_admin import ReadOnlyAdmin
from argos_site.bus.events import Severity
from argos_site.core.csv_export import make_download_response
from argos_site.core.fingerprints import find_fingerprint_prefix
from notify.alerts import archive
from notify.models import Alert


class TypeFilter(ChoiceFilter):
    title = parameter_name = "type"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, name) for name in archive.get_alert_types()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Alert]) -> QuerySet[Alert]:
        return queryset.filter(**{str(self.parameter_name): self.value()}) if self.value() else queryset


class SeverityFilter(TypeFilter):
    title = parameter_name = "severity"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(severity.value, severity.value) for severity in reversed(Severity)]


@admin.register(Alert)
class AlertAdmin(AddressSearchMixin, ReadOnlyAdmin):
    list_display = ["occurred_at", "severity", "type", "describe_address", "detail"]
    list_filter = [SeverityFilter, TypeFilter, ("occurred_at", DaysFilter)]
    sortable_by = ["occurred_at"]
    list_before_template = "notify/alert_exports.html"
    address_field = "source_ip"
    search_fields = ["type"]
    search_help_text = "An address, range, card fingerprint, or part of a type"
    fields = [*list_display, "related_page", "incident", "was_silenced"]
    actions = ["export_csv", "export_json_lines"]

    def get_urls(self) -> list[URLPattern]:
        pattern = rf"^export\.(?P<format_name>{'|'.join(archive.EXPORT_FORMATS)})$"
        view = self.admin_site.admin_view(self.export_search_results)
        return [re_path(pattern, view, name="notify_alert_export"), *super().get_urls()]

    def export_search_results(self, request: HttpRequest, format_name: str) -> StreamingHttpResponse:
        """Export every alert that matches the change list parameters in the query string."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            alerts = self.get_changelist_instance(request).queryset
        except IncorrectLookupParameters as error:
            raise BadRequest from error
        return make_download_response(f"alerts.{format_name}", archive.EXPORT_FORMATS[format_name](alerts))

    def search_text(self, request: HttpRequest, alerts: QuerySet[Alert], term: str) -> tuple[QuerySet[Alert], bool]:
        """Search types through their index, so that the usual search stays fast on a large archive."""
        if prefix := find_fingerprint_prefix(term):
            return alerts.filter(detail__contains=f"card {prefix}"), False
        if term := term.strip().casefold():
            types = [name for name in archive.get_alert_types() if term in name.casefold()]
            return alerts.filter(type__in=types), False
        return alerts, False

    @admin.display(description="Address")
    def describe_address(self, alert: Alert) -> str:
        return alert.address or "-"

    @admin.display
    def related_page(self, alert: Alert) -> str:
        return render_link(alert.link, alert.link) if alert.link else "-"

    @admin.action(description="Export as CSV", permissions=["view"])
    def export_csv(self, request: HttpRequest, alerts: QuerySet[Alert]) -> StreamingHttpResponse:
        return make_download_response("alerts.csv", archive.export_csv(alerts))

    @admin.action(description="Export as JSON Lines", permissions=["view"])
    def export_json_lines(self, request: HttpRequest, alerts: QuerySet[Alert]) -> StreamingHttpResponse:
        return make_download_response("alerts.jsonl", archive.export_json_lines(alerts))
