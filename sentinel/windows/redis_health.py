"""Detects a Redis that responds to PING, but cannot keep shared counters."""

from typing import Any

import redis

from argos_site.runtime.diagnostics import Finding

PROBE_KEY = "argos:probe"
MAX_MEMORY_RATIO = 0.95  # eviction keeps the usage just below maxmemory


def find_redis_fault(client: redis.Redis) -> Finding | None:
    """Raise `redis.RedisError` if Redis does not respond."""
    try:
        if fault := _inspect_server(client):
            return fault
        client.eval("redis.call('SET', KEYS[1], '', 'EX', 60)", 1, PROBE_KEY)
    except redis.ResponseError as error:
        return Finding(
            f"Redis refuses Argos's commands: {error}",
            "Set REDIS_URL to a standalone primary with free memory, whose user may run scripts and write keys.",
        )
    return None


def _inspect_server(client: redis.Redis) -> Finding | None:
    try:
        info: Any = client.info()
    except redis.exceptions.NoPermissionError:  # INFO is in the @dangerous ACL category, and counting does not need it
        return None
    if info.get("cluster_enabled"):
        return Finding(
            "REDIS_URL is a Redis Cluster, which refuses a script whose keys are in several hash slots.",
            "Set REDIS_URL to a standalone Redis.",
        )
    if (maxmemory := info.get("maxmemory")) and info["used_memory"] >= maxmemory * MAX_MEMORY_RATIO:
        return Finding(
            f"Redis uses {info['used_memory']} bytes of its maxmemory of {maxmemory}, so it refuses or evicts "
            f"counters and bans (maxmemory-policy is {info.get('maxmemory_policy')}).",
            "Raise maxmemory, or give Argos a Redis of its own.",
        )
    return None
