from django.db.models import Count, Max, Q
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join

from argos_site.backoffice.dashboard import panel, render_action_button
from argos_site.backoffice.html import render_record_link, render_table, render_warning
from argos_site.bus.events import Severity
from notify.channels.deliveries import get_failing_channels
from notify.models import Incident, OrderNotification
from notify.order_notifications.destinations import describe_destination


@panel("Open incidents", position=30, permission="notify.view_incident", url_name="admin:notify_incident_changelist")
def render_open_incidents(request: HttpRequest) -> str:
    def build_row(incident: Incident) -> list[object]:
        severity = incident.get_level_display()
        is_open = incident.status == Incident.Status.OPEN
        return [
            render_record_link(incident),
            render_warning(severity) if incident.level >= Severity.HIGH.level else severity,
            incident.alert_count,
            render_action_button(request, incident, "acknowledge", "Acknowledge")
            if is_open
            else incident.acknowledged_by,
        ]

    incidents = Incident.objects.filter(resolved_at=None).order_by("-level", "-pk")
    failing = get_failing_channels().values_list("name", "last_error")
    return format_html(
        "{}{}",
        format_html_join("", '<p class="argos-danger">The channel {} is failing: {}.</p>', failing),
        render_table(["Type", "Severity", "Alerts", ""], incidents, row=build_row, empty="No open incidents."),
    )


@panel(
    "Unsent mails and webhooks",
    position=65,
    permission="notify.view_ordernotification",
    url_name="admin:notify_ordernotification_changelist",
)
def render_unsent_order_notifications(request: HttpRequest) -> str:
    unsent = OrderNotification.objects.filter_unsent().order_by("destination")
    groups = unsent.values_list("destination").annotate(
        unsent_count=Count("pk"), failing_count=Count("pk", filter=~Q(error="")), sample_error=Max("error")
    )
    rows = [
        [describe_destination(destination), unsent_count, failing_count, error and render_warning(error)]
        for destination, unsent_count, failing_count, error in groups
    ]
    return render_table(["Destination", "Unsent", "Failing", "Error"], rows, empty="Nothing is waiting.")
