import json
import logging
import subprocess
import sys
from functools import partial

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import DataError, connection

from argos_site.core.environment.values import parse_boolean
from argos_site.core.environment.variables import read_setting
from argos_site.core.logs import JsonFormatter, bind_request_id
from argos_site.db import bulk
from argos_site.db.locks import acquire_process_lock
from argos_site.models import Revision
from argos_site.server.subprocess_runner import get_sanitized_environment


def test_insert_rows_never_truncates_text(transactional_db):
    name = "x" * 51
    if connection.vendor == "postgresql":
        with pytest.raises(DataError, match="too long"):
            bulk.insert_rows(Revision, ["name", "number"], [(name, 1)])
    else:
        bulk.insert_rows(Revision, ["name", "number"], [(name, 1)])
        assert Revision.objects.get().name == name


@pytest.mark.parametrize(
    "process_rows", [bulk.delete_in_batches, partial(bulk.update_in_batches, number=1)], ids=["delete", "update"]
)
def test_write_lock_is_yielded_after_each_full_batch(transactional_db, monkeypatch, process_rows):
    Revision.objects.bulk_create(Revision(str(index)) for index in range(5))
    rows, remaining_counts = Revision.objects.filter(number=0), []
    monkeypatch.setattr(bulk, "BATCH_SIZE", 2)
    monkeypatch.setattr(bulk, "yield_write_lock", lambda: remaining_counts.append(rows.count()))

    process_rows(rows)

    assert remaining_counts == [3, 1]
    assert not rows.exists()


def test_process_lock_is_exclusive_until_released(transactional_db):
    with acquire_process_lock("test", wait=True), acquire_process_lock("test", wait=False) as is_acquired:
        assert not is_acquired
    with acquire_process_lock("test", wait=False) as is_acquired:
        assert is_acquired


def test_json_log_has_only_its_own_fields():
    try:
        raise ValueError("bad value")
    except ValueError:
        record = logging.LogRecord("argos", logging.ERROR, "", 0, "Order %s failed", (7,), sys.exc_info())
    record.request = "/shopping-carts/secret"
    with bind_request_id("abc"):
        line = json.loads(JsonFormatter().format(record))
    assert line.pop("time").endswith("+00:00")
    assert line.pop("exception").endswith("ValueError: bad value")
    assert line == {"level": "ERROR", "logger": "argos", "message": "Order 7 failed", "request_id": "abc"}


def test_mistyped_boolean_is_rejected_with_the_variable_name(monkeypatch):
    monkeypatch.setenv("ARGOS_OPEN_SELL", "ture")
    with pytest.raises(ImproperlyConfigured, match="ARGOS_OPEN_SELL"):
        read_setting("ARGOS_OPEN_SELL", parse_boolean, False)


@pytest.mark.parametrize(
    ("name", "is_inherited"),
    [("STRIPE_KEY", False), ("DATABASE_URL", False), ("PGHOST", True), ("LC_ALL", True), ("TEST_SEED", True)],
)
def test_child_process_inherits_only_allow_listed_variables(monkeypatch, name, is_inherited):
    monkeypatch.setenv(name, "value")
    assert (name in get_sanitized_environment()) == is_inherited


def test_forked_processes_generate_different_ids():
    # The space separates the ids even if the two processes' line breaks are written later.
    program = "import os; from argos_site.core.ids import generate_id; os.fork(); print(generate_id()[8:] + ' ')"
    first_id, second_id = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert first_id != second_id
