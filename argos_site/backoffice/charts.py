"""Bar charts of a counter's recent values."""

from collections import Counter

from django.template.loader import render_to_string

from argos_site.runtime import counters

WINDOW_MINUTES = 5
HEIGHT = 100


def render_bar_chart(counter: counters.CounterDefinition, *, tone: str, empty: str) -> str:
    counts = Counter[int]()
    buckets = counters.get_recent_buckets(counter, seconds=WINDOW_MINUTES * 60)
    for period, value in buckets.values_list("period", "value"):
        counts[period] += value
    last_period = counters.get_current_period()
    peak = max(counts.values(), default=0)
    periods = range(
        last_period - WINDOW_MINUTES * 60 + counters.PERIOD_SECONDS, last_period + 1, counters.PERIOD_SECONDS
    )
    bars = [
        (x, max(2, HEIGHT * counts[period] // peak), counts[period])
        for x, period in enumerate(periods)
        if counts[period]
    ]
    context = {
        "bars": bars,
        "width": len(periods),
        "height": HEIGHT,
        "minutes": WINDOW_MINUTES,
        "tone": tone,
        "empty": empty,
        "total": f"{counts.total():,}",
        "peak": f"{peak / counters.PERIOD_SECONDS:,.1f}".removesuffix(".0"),
    }
    return render_to_string("argos/bar_chart.html", context)
