from django.db.models import Sum
from django.http import HttpRequest
from django.utils.html import format_html

from argos_site.backoffice.charts import render_bar_chart
from argos_site.backoffice.dashboard import panel, render_action_button
from argos_site.backoffice.html import render_record_link, render_table
from argos_site.runtime import counters
from sentinel.bans.overlaps import get_enforced_bans
from sentinel.geo import Origin, find_origin
from sentinel.models import Ban

OFFENDER_MINUTES = 10


@panel("Refusals", position=20, permission="sentinel.view_ban", url_name="admin:sentinel_detection_changelist")
def render_refusals(request: HttpRequest) -> str:
    return render_bar_chart(counters.REFUSALS, tone="danger", empty="The guard has refused nobody.")


@panel("Bans in force", position=40, permission="sentinel.view_ban", url_name="admin:sentinel_ban_changelist")
def render_active_bans(request: HttpRequest) -> str:
    def build_row(ban: Ban) -> list[object]:
        until = f"{ban.expires_at:%d %b %H:%M}"
        return [
            _render_client(render_record_link(ban, ban.target), Origin(ban.country, ban.network)),
            ban.rule.replace("_", " "),
            until,
            render_action_button(request, ban, "lift_bans", "Lift"),
        ]

    return render_table(
        ["Address", "Rule", "Until (UTC)", ""], get_enforced_bans(), row=build_row, empty="Nobody is banned."
    )


@panel("Top offenders", position=50, permission="sentinel.view_ban", url_name="admin:sentinel_detection_changelist")
def render_top_offenders(request: HttpRequest) -> str:
    buckets = counters.get_recent_buckets(counters.OFFENDERS, seconds=OFFENDER_MINUTES * 60).values_list("label")
    totals = buckets.annotate(total=Sum("value")).order_by("-total")[:5]
    rows = [[_render_client(client, find_origin(client)), f"{total:,}"] for client, total in totals]
    return render_table(
        ["Client", f"Refused in {OFFENDER_MINUTES} minutes"], rows, empty="Nobody has been refused lately."
    )


def _render_client(label: str, origin: Origin) -> str:
    return format_html("{}<div>{}</div>", label, ", ".join(filter(None, origin))) if any(origin) else label
