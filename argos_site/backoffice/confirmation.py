"""Confirmation of an irreversible or sweeping change."""

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest

from argos_site.backoffice.html import render_table

MAX_LISTED_RECORDS = 20


class ConfirmationRequiredError(Exception):
    """`ArgosAdmin` catches it, and renders the confirmation page with `context`."""

    def __init__(self, context: dict[str, Any]) -> None:
        super().__init__(context["title"])
        self.context = context


def require_confirmation(
    request: HttpRequest, *, title: str, text: str, submit_label: str, records: Sequence[Any] | QuerySet[Any] = ()
) -> None:
    """Return if the user has confirmed `request`. Otherwise abort it, and show a page that submits it again.

    Call it from an action or from `save_model`, before any write. `text` names the consequence.
    """
    if "confirmed" in request.POST:
        return
    record_table = render_table([], records, row=lambda record: [str(record)], limit=MAX_LISTED_RECORDS, empty="")
    context = {"title": title, "text": text, "submit_label": submit_label}
    context["record_table"] = record_table if records[:1] else ""
    fields = [(name, value) for name, values in request.POST.lists() for value in values]
    raise ConfirmationRequiredError(
        context | {"hidden_fields": [field for field in fields if field[0] != "csrfmiddlewaretoken"]}
    )
