from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from argos_site.bus.models import HandledMessage
from argos_site.models import CounterBucket, JobRun
from argos_site.runtime import counters, scheduler
from tests.support.waiting import map_concurrently


def test_exactly_one_caller_claims_each_interval(transactional_db):
    for _ in range(2):
        assert sum(map_concurrently(lambda _: scheduler.try_claim_interval("job", seconds=60), range(8))) == 1
        JobRun.objects.update(started_at=timezone.now() - timedelta(seconds=61))


def test_scheduler_prunes_only_expired_inbox_rows_and_counter_buckets(shop, monkeypatch):
    shop.sell(shop.add_product())
    counters.flush_counters()
    HandledMessage.objects.update(handled_at=timezone.now() - timedelta(hours=25))
    CounterBucket.objects.exclude(period=counters.ALL_TIME).update(period=F("period") - 2 * counters.RETENTION_SECONDS)
    shop.add_product()
    for job in scheduler._jobs.values():
        monkeypatch.setattr(job, "next_check_at", 0)
    scheduler.run_due_jobs()
    assert HandledMessage.objects.count() == 1
    assert set(CounterBucket.objects.values_list("period", flat=True)) == {counters.ALL_TIME}
    assert counters.get_totals(counters.SALES) == {"sell": 1}
