"""Restricts "Select all" to the rows that matched when the change list was rendered."""

from typing import Any

from django.core import signing
from django.db.models import Count, IntegerField, Max, QuerySet, Sum

from argos_site.core.errors import ConflictError

CHANGED_MESSAGE = "The list has changed since you opened it, so nothing was done. Check it, and select the rows again."


def sign_selection(queryset: QuerySet[Any]) -> str:
    """Summarise the primary keys of `queryset`, which can be too many for a form to list."""
    return signing.dumps(_summarize_keys(queryset), salt=__name__)


def restrict_to_selection(queryset: QuerySet[Any], signed_selection: str, *, is_read_only: bool) -> QuerySet[Any]:
    """Exclude the rows added since `sign_selection`. Unless `is_read_only`, refuse any other difference."""
    try:
        summary = signing.loads(signed_selection, salt=__name__)
    except signing.BadSignature:
        raise ConflictError(CHANGED_MESSAGE) from None
    queryset = queryset.filter(pk__lte=summary["max"]) if summary["count"] else queryset.none()
    if is_read_only:
        return queryset
    keys = list(queryset.values_list("pk", flat=True))
    if len(keys) != summary["count"] or ("sum" in summary and sum(keys) != summary["sum"]):
        raise ConflictError(CHANGED_MESSAGE)
    return queryset.filter(pk__in_integers=keys) if "sum" in summary else queryset.filter(pk__in=keys)


def _summarize_keys(queryset: QuerySet[Any]) -> dict[str, Any]:
    if isinstance(queryset.model._meta.pk, IntegerField):
        summary = queryset.aggregate(count=Count("pk"), max=Max("pk"), sum=Sum("pk"))
        return summary | {"sum": int(summary["sum"] or 0)}
    return queryset.aggregate(count=Count("pk"), max=Max("pk"))
