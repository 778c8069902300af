"""What the search boxes of several apps share."""

import re
from typing import Any

from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import reverse
from unfold.admin import ModelAdmin

_ORDER_NUMBER = re.compile(r"(?:\border\s*(?:number|no\.?|id)?[\s:#]*|(?<!\w)#\s*)([0-9]{1,18})\b", re.IGNORECASE)
_BARE_NUMBER = re.compile(r"[0-9]{1,18}")
_LAST_FOUR = re.compile(r"(?:^|[*•·…]|xx|\.\.|\bending(?: in| with)?|\bcard)[\s-]*([0-9]{4})\b", re.IGNORECASE)


def parse_order_ids(search_term: str) -> list[int]:
    """Return the ids in "Order 3" or "#3", or `search_term` itself if it is a number."""
    if _BARE_NUMBER.fullmatch(search_term.strip()):
        return [int(search_term)]
    return [int(digits) for digits in _ORDER_NUMBER.findall(search_term)]


def parse_last_fours(search_term: str) -> list[str]:
    """Return the card digits in "**** 4242", "ending in 4242" or "4242"."""
    return _LAST_FOUR.findall(search_term)


def split_tokens(search_term: str) -> list[str]:
    """Split `search_term` at whitespace and separators, and strip the punctuation around each token."""
    tokens = (token.strip(".:!?'‘’") for token in re.split(r"""[\s,;()<>\[\]"“”]+""", search_term))  # noqa: RUF001
    return [token for token in tokens if token]


class OrderNumberSearchMixin:
    """Finds the rows whose `order_id` the search term names."""

    search_fields: Any = ["order_id"]  # only enables the search box
    search_help_text: Any = "An order number"

    def get_search_results(self, request: HttpRequest, rows: QuerySet[Any], term: str) -> tuple[QuerySet[Any], bool]:
        return rows.filter(order_id__in=parse_order_ids(term)) if term.strip() else rows, False


class FilteredListActionsMixin(ModelAdmin):
    """Passes the change list's search and filters to the `actions_list` views that `filtered_actions` names."""

    filtered_actions: list[str]

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response = super().changelist_view(request, *args, **kwargs)
        prefix = f"admin:{self.opts.app_label}_{self.opts.model_name}"
        paths = [reverse(f"{prefix}_{name}") for name in self.filtered_actions]
        for action in (getattr(response, "context_data", None) or {}).get("actions_list", []):
            if request.GET and action["path"] in paths:
                action["path"] = f"{action['path']}?{request.GET.urlencode()}"
        return response

    def get_filtered_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        try:
            return self.get_changelist_instance(request).queryset
        except IncorrectLookupParameters:
            raise Http404 from None
