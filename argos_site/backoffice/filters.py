"""Change list filters that keep each other's values when the filter form is submitted."""

from datetime import UTC, datetime, time
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.contrib.filters.admin import RangeDateFilter


class ChoiceFilter(admin.SimpleListFilter):
    """Adds the selected value to the filter form. unfold does that only for field filters."""

    template = "argos/choice_filter.html"


class ActiveFilter(ChoiceFilter):
    """For a model whose queryset has `active()`."""

    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("in-force", "In force")]

    def queryset(self, request: HttpRequest, queryset: Any) -> QuerySet[Any]:
        return queryset.active() if self.value() else queryset


class DaysFilter(RangeDateFilter):
    """An inclusive date range that uses the column's index. unfold's `__date` lookup cannot use it."""

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        for bound, lookup, time_of_day in [("from", "gte", time.min), ("to", "lte", time.max)]:
            if text := self.used_parameters.get(f"{self.parameter_name}_{bound}"):
                try:
                    day = forms.DateField().clean(text)
                except forms.ValidationError:
                    # IncorrectLookupParameters would redirect to the list without any filter.
                    messages.error(request, f"The “{bound}” date {text!r} is invalid. Write it as YYYY-MM-DD.")
                    return queryset.none()
                queryset = queryset.filter(
                    **{f"{self.parameter_name}__{lookup}": datetime.combine(day, time_of_day, UTC)}
                )
        return queryset
