import asyncio
import threading
from contextlib import suppress

import pytest
from django.db import OperationalError, connection, transaction
from django.db.transaction import TransactionManagementError

from argos_site.core.errors import InvalidInputError, OutcomeUnknownError, UnavailableError
from argos_site.db import batching
from argos_site.db.bulk import insert_rows
from argos_site.db.pipeline import fetch_rows, run_statement
from argos_site.db.writer import WriteBatcher, writer_thread
from argos_site.models import Revision
from argos_site.runtime.event_loop import run_coroutine

pytestmark = pytest.mark.usefixtures("event_bus")


@pytest.fixture(autouse=True)
def _restore_batchers(monkeypatch):
    monkeypatch.setattr(writer_thread, "batchers", list(writer_thread.batchers))


@pytest.fixture
def _require_postgres():
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has no server and no round trips")


def insert_names(names):
    insert_rows(Revision, ["name"], [(name,) for name in names], shared={"number": 1})
    return names


def get_stored_names():
    return set(Revision.objects.values_list("name", flat=True))


def submit_all(batcher, items):
    async def gather_outcomes():
        return await asyncio.gather(*map(batcher.submit, items), return_exceptions=True)

    return run_coroutine(gather_outcomes())


def test_concurrent_calls_share_transactions_and_get_their_own_results():
    batch_sizes, names = [], [str(number) for number in range(200)]
    batcher = WriteBatcher(lambda items: batch_sizes.append(len(items)) or insert_names(items))
    assert submit_all(batcher, names) == names
    assert get_stored_names() == set(names)
    assert len(batch_sizes) < 50


def test_item_that_fails_its_batch_does_not_fail_the_others():
    def insert_or_fail(names):
        insert_names(names)
        if "bad" in names:
            raise InvalidInputError
        return names

    first, failed, last = submit_all(WriteBatcher(insert_or_fail), ["a", "bad", "b"])
    assert isinstance(failed, InvalidInputError)
    assert get_stored_names() == {first, last}


def test_wrong_outcome_count_is_an_error_and_the_thread_survives():
    assert isinstance(submit_all(WriteBatcher(lambda items: []), ["a"])[0], ValueError)
    assert submit_all(WriteBatcher(insert_names), ["b"]) == ["b"]


def test_batch_that_is_marked_for_rollback_does_not_report_success():
    def catch_error_and_insert(names):
        insert_names(names)
        with suppress(InvalidInputError), transaction.atomic(savepoint=False):
            raise InvalidInputError("refused")
        return names

    assert isinstance(submit_all(WriteBatcher(catch_error_and_insert), ["a"])[0], TransactionManagementError)
    assert get_stored_names() == set()


def test_call_that_timed_out_never_commits(monkeypatch):
    may_continue = threading.Event()
    batcher = WriteBatcher(lambda names: may_continue.wait(30) and insert_names(names))
    with monkeypatch.context() as patch:
        patch.setattr(batching, "TIMEOUT_SECONDS", 0.2)
        assert isinstance(submit_all(batcher, ["running"])[0], UnavailableError)
        assert isinstance(submit_all(batcher, ["queued"])[0], UnavailableError)
    may_continue.set()
    submit_all(batcher, ["later"])
    assert get_stored_names() == {"later"}


def test_timeout_during_the_commit_is_an_unknown_outcome(monkeypatch):
    monkeypatch.setattr(batching, "TIMEOUT_SECONDS", 0.5)
    may_continue = threading.Event()

    def insert_and_stall_after_commit(names):
        transaction.on_commit(lambda: may_continue.wait(30))
        return insert_names(names)

    assert isinstance(submit_all(WriteBatcher(insert_and_stall_after_commit), ["a"])[0], OutcomeUnknownError)
    may_continue.set()
    assert get_stored_names() == {"a"}


def test_failing_commit_hook_does_not_repeat_the_write():
    def raise_error():
        raise OperationalError

    assert submit_all(WriteBatcher(lambda names: transaction.on_commit(raise_error) or insert_names(names)), ["a"]) == [
        "a"
    ]


@pytest.mark.usefixtures("_require_postgres")
def test_connection_that_was_closed_while_idle_is_replaced():
    [backend_pid] = submit_all(WriteBatcher(lambda items: [connection.connection.info.backend_pid]), [None])
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(%s, 5000)", [backend_pid])
    assert submit_all(WriteBatcher(insert_names), ["a"]) == ["a"]


@pytest.mark.usefixtures("_require_postgres")
@pytest.mark.parametrize(
    ("last_statement", "expected_error", "expected_call_count"),
    [
        ("SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(5)", OutcomeUnknownError, 1),
        ("SELECT repeat('x', 2147483647)", UnavailableError, 2),  # exceeds a server limit
    ],
)
def test_failure_in_the_commits_round_trip_is_retried_only_after_a_known_rollback(
    last_statement, expected_error, expected_call_count
):
    batches = []

    def insert_and_fail(names):
        batches.append(names)
        list(fetch_rows("SELECT 1"))
        insert_names(names)
        run_statement(last_statement)
        return names

    assert type(submit_all(WriteBatcher(insert_and_fail), ["a"])[0]) is expected_error
    assert (len(batches), get_stored_names()) == (expected_call_count, set())


def test_full_queue_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(batching, "MAX_QUEUE_LENGTH", 0)
    assert isinstance(submit_all(WriteBatcher(insert_names), ["a"])[0], UnavailableError)


def test_call_inside_a_transaction_is_refused():
    with pytest.raises(TransactionManagementError), transaction.atomic():
        run_coroutine(WriteBatcher(insert_names).submit("a"))
