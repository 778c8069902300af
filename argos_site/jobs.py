from django.contrib.sessions.models import Session
from django.utils import timezone

from argos_site.backoffice.log_retention import delete_expired_entries, erase_logged_addresses
from argos_site.backoffice.submissions import delete_old_submissions
from argos_site.db.bulk import delete_in_batches
from argos_site.runtime.counters import prune_counter_buckets
from argos_site.runtime.heartbeats import delete_stale_processes
from argos_site.runtime.scheduler import periodic

periodic(seconds=60)(prune_counter_buckets)
periodic(seconds=3600)(delete_stale_processes)
periodic(seconds=3600)(delete_old_submissions)
periodic(seconds=3600)(erase_logged_addresses)
periodic(seconds=3600)(delete_expired_entries)


@periodic(seconds=3600)
def delete_expired_sessions() -> None:
    delete_in_batches(Session.objects.filter(expire_date__lt=timezone.now()))
