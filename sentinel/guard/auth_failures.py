"""Signal receivers that count failed admin logins and invalid API keys."""

import time
from typing import Any

from django.http import HttpRequest

from argos_site.api.requests import get_client_address
from sentinel.rules.enforcement import enforce_violations, get_client_context
from sentinel.windows.store import get_windows


def count_invalid_password(request: HttpRequest | None = None, **kwargs: Any) -> None:
    if request:
        _count_failure(request, "a wrong admin password")


def count_invalid_api_key(request: HttpRequest, **kwargs: Any) -> None:
    if authorization := request.META.get("HTTP_AUTHORIZATION"):
        _count_failure(request, "a wrong API key", authorization)


def _count_failure(request: HttpRequest, evidence: str, secret: str = "") -> None:
    if context := get_client_context(get_client_address(request.META), time.time(), evidence):
        enforce_violations(get_windows().add(context.count_auth_failure(secret)))
