"""Sliding windows in Redis, shared by all processes."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any

import msgspec
import redis
from django.db import Error as DatabaseError
from redis.backoff import NoBackoff
from redis.retry import Retry

from argos_site.bus.alerts import report_condition
from argos_site.core.ids import generate_id
from sentinel.windows.local import EXTRA_ENTRY_COUNT, LocalWindows, RuleIncrement

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 0.5
PAUSE_SECONDS = 5
OUTAGE_TTL_SECONDS = 60
INCREMENTS_PER_CALL = 500  # a running script blocks all other Redis clients


def create_redis_client(url: str) -> redis.Redis:
    return redis.Redis.from_url(
        url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS, retry=Retry(NoBackoff(), 0)
    )


class RedisWindows(LocalWindows):
    """Also counts in memory, and falls back to those counts while Redis is unavailable."""

    def __init__(self, client: redis.Redis) -> None:
        super().__init__()
        self.client = client
        self._script = client.register_script(Path(__file__).with_name("windows.lua").read_text())
        self._paused_until = 0.0

    def add(self, increments: Sequence[RuleIncrement]) -> list[RuleIncrement]:
        super().add(increments)
        for batch in batched(increments, INCREMENTS_PER_CALL, strict=False):
            if time.monotonic() > self._paused_until:
                self._add_to_redis(batch)
        return [increment for increment in increments if increment.retry_after_seconds]

    def get_timestamps(self, increment: RuleIncrement) -> list[float]:
        if time.monotonic() > self._paused_until:
            with suppress(redis.RedisError):
                members: Any = self.client.zrangebyscore(
                    _build_key(increment), increment.at - increment.rule.window, increment.at, withscores=True
                )
                return [at for _, at in members]
        return super().get_timestamps(increment)

    def _add_to_redis(self, increments: Sequence[RuleIncrement]) -> None:
        """Replace each `retry_after_seconds` with the one from Redis."""
        arguments = [_build_script_arguments(increment, time.time()) for increment in increments]
        try:
            reply = self._script([_build_key(increment) for increment in increments], [msgspec.json.encode(arguments)])
        except redis.RedisError as error:
            logger.warning("Redis is unavailable; applying rate limits per process: %s", error)
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            if not isinstance(error, redis.ResponseError):  # `report_redis_health` reports these, with the cause
                report_redis_outage(error)
            return
        for increment, retry_after_seconds in zip(increments, msgspec.json.decode(reply), strict=True):
            increment.retry_after_seconds = retry_after_seconds


def _build_key(increment: RuleIncrement) -> str:
    return f"argos:window:{increment.rule.name}:{increment.subject}"


def _build_script_arguments(increment: RuleIncrement, now: float) -> tuple[float | str, ...]:
    rule, member = increment.rule, f"{increment.weight} {increment.deduplication_key or generate_id()}"
    ttl_seconds = rule.window + rule.max_delay_seconds
    cutoff, max_entries = min(increment.at, now) - ttl_seconds, rule.threshold + EXTRA_ENTRY_COUNT
    return (
        increment.at,
        member,
        increment.counts_reset_at,
        rule.window,
        rule.threshold,
        cutoff,
        max_entries,
        rule.merge_seconds,
        ttl_seconds,
    )


def report_redis_outage(error: redis.RedisError) -> None:
    """The condition expires instead of being ended, because Redis may be unreachable from only one host."""
    detail = f"Redis is unavailable, so each process applies the rate limits independently. Sales continue. {error}"
    with suppress(DatabaseError):
        report_condition(type="Redis Down", detail=detail, ttl_seconds=OUTAGE_TTL_SECONDS)
