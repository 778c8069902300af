"""Request deadlines, the PostgreSQL watchdog and the health probe. test_chaos.py covers a frozen server."""

import threading
from contextlib import nullcontext

import pytest
from django.db import OperationalError, connection, transaction
from django.db.backends.signals import connection_created
from django.utils import timezone

from argos_site import doctor
from argos_site.core.errors import OutcomeUnknownError, UnavailableError
from argos_site.db.backends.postgresql import watchdog
from argos_site.db.batching import stop_batch_threads
from argos_site.models import Process, Revision
from argos_site.runtime.event_loop import run_coroutine
from argos_site.runtime.health import database_health
from argos_site.runtime.threads import run_in_thread

pytestmark = pytest.mark.django_db(transaction=True)


def run_past_timeout(function):
    """Run `function(wait_for_timeout)` in a thread until it ends, and return the error that its caller received."""
    has_timed_out, has_finished = threading.Event(), threading.Event()

    def call_function():
        try:
            function(has_timed_out.wait)
        finally:
            has_finished.set()

    with pytest.raises((UnavailableError, OutcomeUnknownError)) as raised:
        run_coroutine(run_in_thread(call_function, timeout=0.5))
    has_timed_out.set()
    assert has_finished.wait(10)
    return raised.value


def test_transaction_is_rolled_back_after_503():
    @transaction.atomic
    def write_then_wait(wait_for_timeout):
        Revision.objects.create(name="late")
        wait_for_timeout()

    assert run_past_timeout(write_then_wait).status == 503
    assert not Revision.objects.filter(name="late").exists()


def test_autocommit_write_is_refused_after_503():
    def wait_then_write(wait_for_timeout):
        with transaction.atomic():  # a commit without writes must not cause a 504
            Revision.objects.count()
        wait_for_timeout()
        Revision.objects.create(name="late")

    assert run_past_timeout(wait_then_write).status == 503
    assert not Revision.objects.filter(name="late").exists()


@pytest.mark.parametrize("make_block", [transaction.atomic, nullcontext])
def test_timeout_after_commit_is_504(make_block):
    def commit_then_wait(wait_for_timeout):
        with make_block():
            Revision.objects.create(name="stored")
        wait_for_timeout()

    assert run_past_timeout(commit_then_wait).status == 504


def test_watchdog_aborts_only_statements_past_their_timeout(monkeypatch):
    if connection.vendor != "postgresql":
        pytest.skip("Needs TEST_ON_POSTGRES")
    monkeypatch.setattr(watchdog, "SLOW_STATEMENT_SECONDS", 0.1)
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(1.5)")
        monkeypatch.setattr(watchdog.watchdog, "statement_timeout", 0.2)
        with pytest.raises(OperationalError):
            cursor.execute("SELECT pg_sleep(20)")
        cursor.execute("SELECT pg_sleep(0.1)")  # the cancellation left the connection open
    connection.close()


def test_healthz_fails_while_database_is_read_only(shop):
    statement = "PRAGMA query_only = 1" if connection.vendor == "sqlite" else "SET default_transaction_read_only = on"

    def make_read_only(connection, **kwargs):
        connection.connection.execute(statement)

    stop_batch_threads()  # the probe then opens a new connection
    connection_created.connect(make_read_only)
    try:
        database_health.run_probe()
    finally:
        connection_created.disconnect(make_read_only)
        if connection.vendor == "postgresql":  # the pool would give a read-only connection to a later test
            stop_batch_threads()
            connection.close()
            connection.close_pool()
    status_during_outage = shop.get("/healthz").status_code
    database_health.run_probe()
    assert status_during_outage == 503
    assert shop.get("/healthz").status_code == 200


@pytest.mark.parametrize("serves_http", [False, True])
def test_doctor_reports_missing_http_process(serves_http):
    Process.objects.create(name="host:1", serves_http=serves_http, queues=[], seen_at=timezone.now())
    assert any("none serves HTTP" in finding.problem for finding in doctor.check_database()) != serves_http
