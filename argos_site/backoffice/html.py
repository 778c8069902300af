"""HTML fragments for admin pages and dashboard panels. Each escapes the text that it is given."""

from collections.abc import Callable, Sequence
from typing import Any

from django.db.models import Model, QuerySet
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html, format_html_join


def render_link(url: str, text: object) -> str:
    return format_html('<a href="{}" class="text-primary-600 dark:text-primary-500">{}</a>', url, text)


def render_record_link(record: Model, text: object = None) -> str:
    meta = record._meta
    return render_link(reverse(f"admin:{meta.app_label}_{meta.model_name}_change", args=[record.pk]), text or record)


def render_warning(text: object) -> str:
    return format_html('<span class="argos-danger">{}</span>', text)


def render_address(address: dict[str, str] | None) -> str:
    if address is None:
        return "-"
    locality = " ".join(filter(None, [address["postal_code"], address["city"]]))
    lines = [address["name"], address["line1"], address["line2"], locality, address["region"], address["country"]]
    return format_html_join("", "<div>{}</div>", [(line,) for line in lines if line])


def render_tracking(tracking: dict[str, str] | None) -> str:
    if tracking is None:
        return "-"
    text, url = f"{tracking['carrier']} {tracking['tracking_number']}".strip(), tracking["tracking_url"]
    return render_link(url, text or url) if url else text


def render_table(
    headers: Sequence[str],
    records: Sequence[Any] | QuerySet[Any, Any],
    *,
    row: Callable[[Any], Sequence[object]] | None = None,
    limit: int = 5,
    empty: str = "Nothing yet.",
) -> str:
    """Render a table. With `row`, which maps a record to its cells, show `limit` records and count the rest."""
    rows = [row(record) for record in records[:limit]] if row else records
    omitted_count = 0
    if row and len(rows) == limit:
        omitted_count = (records.count() if isinstance(records, QuerySet) else len(records)) - limit
    return render_to_string(
        "argos/table.html", {"headers": headers, "rows": rows, "omitted_count": omitted_count, "empty": empty}
    )
