"""This process's rate-limiting state, created on first use and discarded when REDIS_URL changes."""

import threading
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from django.conf import settings

from sentinel.windows.local import LocalWindows
from sentinel.windows.redis import RedisWindows, create_redis_client

_creation_lock = threading.Lock()


@dataclass(frozen=True)
class LimiterState:
    windows: LocalWindows
    login_windows: LocalWindows = field(default_factory=LocalWindows)  # for banned clients, who must cost no Redis call
    suppressed_until: dict[tuple[str, int, str], float] = field(default_factory=dict)  # by rule, revision and subject


@cache
def get_limiter_state() -> LimiterState:
    with _creation_lock:  # `cache` alone would give concurrent first callers separate counters
        return _create_limiter_state()


@cache
def _create_limiter_state() -> LimiterState:
    return LimiterState(RedisWindows(create_redis_client(settings.REDIS_URL)) if settings.REDIS_URL else LocalWindows())


def get_windows() -> LocalWindows:
    return get_limiter_state().windows


def reset_limiter_state(*, setting: str, **kwargs: Any) -> None:
    """Receiver of `setting_changed`."""
    if setting == "REDIS_URL":
        _create_limiter_state.cache_clear()
        get_limiter_state.cache_clear()
