"""Copies bans to the `blacklist:ip:<address>` keys that the Java Orders service honours."""

import math
import struct
import time
from functools import partial
from ipaddress import ip_network
from typing import Any

import redis
from django.conf import settings
from django.utils import timezone

from argos_site.core.addresses import Address, parse_address
from argos_site.core.errors import UnavailableError
from argos_site.runtime.loops import Loop
from sentinel.bans.cache import EXPIRED_BAN_RETENTION, ban_cache
from sentinel.models import Ban
from sentinel.windows.redis import create_redis_client

PROGRESS_KEY = "argos:blacklist:copied"
MAX_RANGE_SIZE = 256  # ranges are expanded, because the Java service looks up single addresses


def create_blacklist_loop() -> Loop:
    return Loop("Redis blacklist sync", partial(copy_bans, create_redis_client(settings.REDIS_URL)), interval=0.5)


def copy_bans(client: redis.Redis) -> None:
    """Copy changed bans. PROGRESS_KEY is stored in Redis, so a Redis that restarts empty gets a full copy."""
    now, revision = time.time(), ban_cache.revision
    allowlist = " ".join(target for target, until in ban_cache.allowlist if until > now)
    try:
        progress: Any = client.get(PROGRESS_KEY)
        copied_revision, _, copied_allowlist = (progress or b"0").decode().partition("|")
        if int(copied_revision) > revision or (int(copied_revision), copied_allowlist) == (revision, allowlist):
            return
        since_revision = int(copied_revision) if copied_allowlist == allowlist else 0
        with client.pipeline(transaction=False) as pipeline:
            for ban in Ban.objects.filter(
                revision__gt=since_revision, expires_at__gt=timezone.now() - EXPIRED_BAN_RETENTION
            ).iterator():
                for address in filter(None, map(parse_address, _list_addresses(ban))):
                    remaining_seconds = ban_cache.get_status(address, now).ends_at - now
                    for key in _build_keys(address):
                        if remaining_seconds > 0:
                            pipeline.set(key, "BANNED", ex=math.ceil(remaining_seconds))
                        elif ban.lifted_by or ban.expires_at.timestamp() > now:
                            pipeline.delete(key)
                if len(pipeline) > 1000:
                    pipeline.execute()
            # The key expires, so that a database restored to an earlier revision is also copied.
            pipeline.set(PROGRESS_KEY, f"{revision}|{allowlist}", ex=600)
            pipeline.execute()
    except redis.RedisError as error:
        raise UnavailableError(f"Redis: {error}") from error


def _build_keys(address: Address) -> set[str]:
    """Java writes an IPv6 peer as eight groups without leading zeros. A proxy's header has the compressed form."""
    spellings = {address.text}
    if ":" in address.text:
        spellings.add(":".join(f"{group:x}" for group in struct.unpack("!8H", address.number.to_bytes(16))))
    return {f"blacklist:ip:{spelling}" for spelling in spellings}


def _list_addresses(ban: Ban) -> list[str]:
    network = ip_network(ban.target)
    return list(map(str, network)) if network.num_addresses <= MAX_RANGE_SIZE else [ban.evidence.get("address", "")]
