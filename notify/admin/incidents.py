from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern, path, reverse
from django.utils import timezone

from argos_site.backoffice.address_search import AddressSearchMixin
from argos_site.backoffice.durations import DurationField
from argos_site.backoffice.html import render_link, render_table
from argos_site.backoffice.model_admin import AddOnlyAdmin, Outcome, ReadOnlyAdmin, get_staff_name
from argos_site.core.addresses import Network
from notify.alerts import archive, incidents, silences
from notify.models import Alert, Incident, Silence
from notify.runbook import get_runbook_path, render_runbook

MAX_TABLE_ROWS = 10


def show_runbook(request: HttpRequest) -> HttpResponse:
    return render(request, "notify/runbook.html", {"runbook_html": render_runbook()})


@admin.register(Incident)
class IncidentAdmin(AddressSearchMixin, ReadOnlyAdmin):
    list_display = ["type", "subject", "level", "status", "alert_count", "opened_at", "last_alert_at"]
    list_filter = ["status", "level"]
    address_field = "source_ip"  # of its alerts
    search_fields = ["type", "subject"]
    search_help_text = "A type, a subject, or an alert's address or range"
    fields = ["level", "status", "runbook", "latest_alerts", "messages", "opened_at", "acknowledged_by", "resolved_by"]
    actions = ["acknowledge", "resolve", "silence"]

    def search_network(self, rows: QuerySet[Incident], network: Network) -> QuerySet[Incident]:
        alerts = super().search_network(Alert.objects.all(), network)
        return rows.filter(Q(pk__in=alerts.values("incident_id")) | Q(subject__contains=str(network)))

    def get_record_actions(self, incident: Incident) -> list[str]:
        if incident.resolved_at:
            return []
        return self.actions if incident.status == Incident.Status.OPEN else ["resolve", "silence"]

    def get_urls(self) -> list[URLPattern]:
        return [path("runbook/", self.admin_site.admin_view(show_runbook), name="notify_runbook"), *super().get_urls()]

    @admin.display
    def runbook(self, incident: Incident) -> str:
        return render_link(get_runbook_path(incident.type), "What to do")

    @admin.display
    def latest_alerts(self, incident: Incident) -> str:
        rows: list[Any] = [
            (alert.occurred_at, alert.address, render_link(alert.link, alert.detail) if alert.link else alert.detail)
            for alert in incident.alerts.order_by("-pk")[:MAX_TABLE_ROWS]
        ]
        if incident.alert_count > MAX_TABLE_ROWS:
            all_alerts_url = f"{reverse('admin:notify_alert_changelist')}?incident__id__exact={incident.pk}"
            rows.append(("", "", render_link(all_alerts_url, f"All {incident.alert_count} alerts")))
        return render_table(["Time", "Address", "Detail"], rows)

    @admin.display
    def messages(self, incident: Incident) -> str:
        deliveries = incident.delivery_set.all()[:MAX_TABLE_ROWS]
        return render_table(
            ["Time", "Channel", "Status"],
            [(delivery.created_at, delivery.channel_id, delivery.get_status_display()) for delivery in deliveries],
        )

    @admin.action(description="Acknowledge", permissions=["run_action"])
    def acknowledge(self, request: HttpRequest, queryset: QuerySet[Incident]) -> None:
        name = get_staff_name(request)

        def acknowledge_incident(incident: Incident) -> Outcome | None:
            acknowledged_by = incidents.acknowledge_incident(incident_id=incident.pk, performed_by=name).acknowledged_by
            if incident.status == Incident.Status.ACKNOWLEDGED or acknowledged_by != name:
                return Outcome(f"Incident {incident.pk} was already acknowledged by {acknowledged_by}.")
            return None

        self.apply_to_each(request, queryset, acknowledge_incident)

    @admin.action(description="Resolve", permissions=["run_action"])
    def resolve(self, request: HttpRequest, queryset: QuerySet[Incident]) -> None:
        def resolve_incident(incident: Incident) -> object:
            if incident.resolved_at:
                return Outcome(f"Incident {incident.pk} was already resolved.")
            return incidents.resolve_incident(incident_id=incident.pk, performed_by=get_staff_name(request))

        self.apply_to_each(request, queryset, resolve_incident)

    @admin.action(description="Silence this type for an hour", permissions=["run_action"])
    def silence(self, request: HttpRequest, queryset: QuerySet[Incident]) -> None:
        performed_by = get_staff_name(request)
        self.apply_to_each(
            request,
            queryset,
            lambda incident: silences.add_silence(type=incident.type, seconds=3600, performed_by=performed_by),
        )


class SilenceForm(forms.ModelForm[Silence]):
    seconds = DurationField(initial="1h")


@admin.register(Silence)
class SilenceAdmin(AddressSearchMixin, AddOnlyAdmin):
    form = SilenceForm
    add_fields = ["type", "target", "seconds", "reason"]
    fields = ["type", "target", "describe_state", "reason", "expires_at", "created_by"]
    list_display = ["__str__", "describe_state", "reason", "expires_at", "created_by"]
    address_field = "target"
    search_fields = ["type", "target", "reason"]
    actions = ["end"]

    def get_record_actions(self, silence: Silence) -> list[str]:
        return self.actions if silence.expires_at > timezone.now() else []

    @admin.display(description="State")
    def describe_state(self, silence: Silence) -> str:
        return "In force" if silence.expires_at > timezone.now() else "Expired"

    def save_model(self, request: HttpRequest, obj: Silence, form: Any, change: bool) -> None:
        obj.pk = silences.add_silence(**form.cleaned_data, performed_by=get_staff_name(request)).pk
        if obj.type and obj.type.casefold() not in {name.casefold() for name in archive.get_alert_types()}:
            messages.warning(request, f"No archived alert has the type “{obj.type}”. Check its spelling.")

    @admin.action(description="End now", permissions=["run_action"])
    def end(self, request: HttpRequest, queryset: QuerySet[Silence]) -> None:
        self.apply_to_each(request, queryset, lambda silence: silences.end_silence(silence_id=silence.pk))
