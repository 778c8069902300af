from django.db.models import Sum
from django.http import HttpRequest

from argos_site.backoffice.dashboard import panel
from argos_site.backoffice.html import render_table, render_warning
from argos_site.bus.operations.status import get_bus_status, get_outbox_age
from argos_site.runtime import counters

LAG_WINDOW_SECONDS = 30


@panel("Queues", position=90, permission="bus.view_deadletter", url_name="admin:bus_deadletter_changelist", wide=True)
def render_queues_panel(request: HttpRequest) -> str:
    status = get_bus_status()
    lag_sums, sample_counts = _get_recent_sums(counters.LAG_MS), _get_recent_sums(counters.LAG_SAMPLES)
    rows: list[list[object]] = [
        [
            name,
            stats.ready,
            _format_duration(lag_sums.get(name, 0) / sample_counts[name] / 1000) if name in sample_counts else "-",
            render_warning(stats.dead) if stats.dead else 0,
            stats.consumers or render_warning("none"),
        ]
        for name, stats in status.queues.items()
    ]
    rows += [[render_warning(f"The {broker} broker is down"), "", "", "", ""] for broker in status.outages]
    unroutable = render_warning(f"{status.unroutable} unroutable") if status.unroutable else 0
    rows.append(
        ["the outbox", status.outbox, _format_duration(get_outbox_age()) if status.outbox else "-", unroutable, ""]
    )
    return render_table(["Queue", "Depth", "Lag", "Dead letters", "Consumers"], rows)


def _get_recent_sums(counter: counters.CounterDefinition) -> dict[str, int]:
    return dict(
        counters.get_recent_buckets(counter, seconds=LAG_WINDOW_SECONDS).values_list("label").annotate(Sum("value"))
    )


def _format_duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.0f} s"
