from datetime import timedelta

import redis
from django.conf import settings
from django.utils import timezone

from argos_site.bus import topology
from argos_site.bus.alerts import end_condition, report_condition
from argos_site.db.bulk import delete_in_batches
from argos_site.runtime import heartbeats
from argos_site.runtime.scheduler import periodic
from sentinel.models import AllowedAddress, Ban, Detection
from sentinel.windows.redis import RedisWindows, report_redis_outage
from sentinel.windows.redis_health import find_redis_fault
from sentinel.windows.store import get_windows


@periodic(seconds=3600)
def delete_expired_addresses() -> None:
    cutoff = timezone.now() - timedelta(days=settings.ARGOS_ADDRESS_DAYS)
    delete_in_batches(Ban.objects.filter(expires_at__lt=cutoff))
    delete_in_batches(AllowedAddress.objects.filter(expires_at__lt=cutoff))
    delete_in_batches(Detection.objects.filter(created_at__lt=cutoff))


def count_independent_processes() -> int:
    """Return the number of processes that apply the same rate limits without shared counters."""
    if settings.REDIS_URL or not (processes := list(heartbeats.get_live_processes())):
        return 1
    newest = max(process.started_at for process in processes)
    running = [process for process in processes if process.seen_at >= newest]  # excludes one killed before a restart
    return max(
        sum(process.serves_http for process in running),
        sum(topology.SALES.name in process.queues for process in running),
    )


@periodic(seconds=10)
def alert_on_independent_processes() -> None:
    if (count := count_independent_processes()) > 1:
        detail = f"{count} processes keep separate counters, so a client can get {count} times a limit."
        report_condition(type="Set REDIS_URL", detail=f"{detail} Set REDIS_URL.")
    else:
        end_condition(type="Set REDIS_URL")


@periodic(seconds=10)
def report_redis_health() -> None:
    try:
        fault = find_redis_fault(windows.client) if isinstance(windows := get_windows(), RedisWindows) else None
    except redis.RedisError as error:
        report_redis_outage(error)
        return
    if fault:
        report_condition(type="Redis Unusable", detail=f"{fault.problem} Rate limits are not shared. {fault.fix}")
    else:
        end_condition(type="Redis Unusable")


@periodic(seconds=10)
def end_proxy_condition() -> None:
    if settings.ARGOS_TRUSTED_PROXIES is not None:
        end_condition(type="Set ARGOS_TRUSTED_PROXIES")
