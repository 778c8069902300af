"""Makes the API key of a call the operator of the use cases that the call runs."""

from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

from django.http import HttpRequest

from argos_site.api.auth import get_caller_name
from argos_site.audit import bind_operator
from argos_site.models import ApiKey, AuditEntry

_OPERATOR_SCOPES = {ApiKey.Scope.ADMIN.value, ApiKey.Scope.WAREHOUSE.value}


def bind_api_operator(view: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(view)
    def call_view(request: HttpRequest, **kwargs: Any) -> Any:
        if not _has_operator_key(request):
            return view(request, **kwargs)
        with bind_operator(get_caller_name(request), AuditEntry.Interface.API):
            return view(request, **kwargs)

    @wraps(view)
    async def call_async_view(request: HttpRequest, **kwargs: Any) -> Any:
        if not _has_operator_key(request):
            return await view(request, **kwargs)
        with bind_operator(get_caller_name(request), AuditEntry.Interface.API):
            return await view(request, **kwargs)

    return call_async_view if iscoroutinefunction(view) else call_view


def _has_operator_key(request: HttpRequest) -> bool:
    key = getattr(request, "auth", None)
    return isinstance(key, ApiKey) and key.scope in _OPERATOR_SCOPES
