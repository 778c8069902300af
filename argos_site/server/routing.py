"""URL resolution with a cache. Every cart has its own path, so the cache is keyed by the path without its numbers."""

import re
from collections.abc import Callable
from functools import lru_cache
from inspect import iscoroutinefunction
from typing import Any, NamedTuple

from django.urls import Resolver404, resolve

MAX_CACHED_PATH_LENGTH = 100

_NUMERIC_SEGMENT = re.compile(r"(?<=/)[0-9]+(?=/|\Z)")
_PLACEHOLDER = "0"


class Route(NamedTuple):
    view: Callable[..., Any]
    kwargs: dict[str, Any]
    is_async: bool


def resolve_route(path: str) -> Route:
    """Raises `Resolver404`."""
    if len(path) <= MAX_CACHED_PATH_LENGTH and (route := _resolve_template(_NUMERIC_SEGMENT.sub(_PLACEHOLDER, path))):
        return Route(route.view, dict(zip(route.kwargs, _NUMERIC_SEGMENT.findall(path), strict=True)), route.is_async)
    return _resolve_path(path)


@lru_cache(maxsize=1024)
def _resolve_template(template: str) -> Route | None:
    """Return None unless the view's arguments are exactly the numeric segments, as text."""
    try:
        route = _resolve_path(template)
    except Resolver404:
        return None
    return route if list(route.kwargs.values()) == _NUMERIC_SEGMENT.findall(template) else None


def _resolve_path(path: str) -> Route:
    match = resolve(path)
    return Route(match.func, match.kwargs, iscoroutinefunction(match.func))
