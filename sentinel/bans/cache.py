"""The allowlist and every recent ban, in memory."""

import math
import time
from datetime import timedelta

import msgspec
from django.utils import timezone

from argos_site.caches.table_cache import TableCache
from argos_site.core.addresses import Address, Network, NetworkMap
from sentinel.models import AllowedAddress, Ban

# Expired bans stay cached, so that queued events from before the expiry are not counted against the client.
EXPIRED_BAN_RETENTION = timedelta(days=1)
REBUILD_SECONDS = 3600


class BanStatus(msgspec.Struct, frozen=True, gc=False):
    ends_at: float = 0
    reference: str = ""
    is_allowlisted: bool = False


NOT_BANNED = BanStatus()
ALLOWLISTED = BanStatus(is_allowlisted=True)


class BanCache(TableCache):
    name = "bans"

    def clear(self) -> None:
        self._bans: NetworkMap[BanStatus] = NetworkMap()
        self._allowed_until: NetworkMap[float] = NetworkMap()
        self.allowlist: list[tuple[str, float]] = []
        self._built_at = -math.inf

    def load(self, since: int) -> None:
        entries = AllowedAddress.objects.active().values_list("target", "expires_at")
        self.allowlist = [(target, until.timestamp() if until else math.inf) for target, until in entries]
        self._allowed_until = NetworkMap((Network.parse(target), until) for target, until in self.allowlist)

        is_rebuild = time.monotonic() > self._built_at + REBUILD_SECONDS  # evicts bans past their retention
        bans = NetworkMap[BanStatus]() if is_rebuild else self._bans
        rows = Ban.objects.filter(
            revision__gt=0 if is_rebuild else since, expires_at__gt=timezone.now() - EXPIRED_BAN_RETENTION
        )
        for target, expires_at, reference in rows.order_by("revision", "pk").values_list(
            "target", "expires_at", "reference"
        ):
            bans.put(Network.parse(target), BanStatus(expires_at.timestamp(), reference))
        if is_rebuild:
            self._bans, self._built_at = bans, time.monotonic()

    def get_status(self, address: Address, now: float) -> BanStatus:
        """Return ALLOWLISTED, else the ban on `address` with the latest end (past or future), else NOT_BANNED."""
        if self.allowlist and max(self._allowed_until.get_covering(address), default=0) > now:
            return ALLOWLISTED
        latest = NOT_BANNED
        for status in self._bans.get_covering(address):
            if status.ends_at > latest.ends_at:
                latest = status
        return latest


ban_cache = BanCache()
