from collections.abc import Iterator

import redis

from argos_site.runtime.diagnostics import Finding, examination, make_warning
from sentinel.jobs import count_independent_processes
from sentinel.models import RuleSetting
from sentinel.rules.definitions import DEFAULTS, Mode
from sentinel.windows.redis import RedisWindows
from sentinel.windows.redis_health import find_redis_fault
from sentinel.windows.store import get_windows


@examination("Redis")
def check_redis() -> Iterator[Finding]:
    if isinstance(windows := get_windows(), RedisWindows):
        try:
            if fault := find_redis_fault(windows.client):
                yield fault
        except redis.RedisError as error:
            yield Finding(f"Redis does not respond: {error}", "Start Redis, or correct REDIS_URL.")
    elif (count := count_independent_processes()) > 1:
        yield Finding(f"{count} processes keep separate rate-limit counters.", "Set REDIS_URL for all of them.")


@examination("Sentinel")
def check_rule_modes() -> Iterator[Finding]:
    enforced_by_default = [rule.name for rule in DEFAULTS.values() if rule.mode == Mode.ENFORCING]
    unenforced = RuleSetting.objects.filter(name__in=enforced_by_default, is_edited=True).exclude(mode=Mode.ENFORCING)
    if rule_names := [setting.name for setting in unenforced]:
        yield make_warning(
            f"These rules are not enforced: {', '.join(rule_names)}.", "See /admin/sentinel/rulesetting/"
        )
