import pytest
from django.db import DatabaseError, DataError, IntegrityError, connection, transaction
from django.db.transaction import TransactionManagementError
from django.test.utils import CaptureQueriesContext

from argos_site.db import prepared
from argos_site.db.bulk import insert_rows
from argos_site.db.by_ids import IdSubquery, select_values, update_rows
from argos_site.db.lookups import build_in_condition
from argos_site.db.pipeline import fetch_rows, pipeline_transaction
from argos_site.models import Revision
from orders.models import Cart, CartLine

pytestmark = pytest.mark.django_db(transaction=True)

TABLE = Revision._meta.db_table


@pytest.fixture
def _require_postgres(monkeypatch):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite runs each statement at once")
    monkeypatch.setattr(prepared, "MAX_AGE_SECONDS", 3600)
    prepared._sessions.clear()
    yield
    prepared._sessions.clear()


def insert_name(name):
    insert_rows(Revision, ["name"], [(name,)], shared={"number": 1})


def select_names():
    return fetch_rows(f"SELECT name FROM {TABLE} ORDER BY name")


def select_in_pipeline(sql):
    with pipeline_transaction():
        return list(fetch_rows(sql))


def test_statements_keep_their_order_among_reads_and_orm_calls():
    with pipeline_transaction():
        before = select_names()
        insert_name("a")
        between = select_names()
        Revision.objects.filter(name="a").update(name="b")
        insert_name("c")
        assert [list(before), list(between), list(select_names())] == [[], [("a",)], [("b",), ("c",)]]
        insert_name("d")
    assert Revision.objects.count() == 3


@pytest.mark.parametrize("text", ["100%", "%s", "$1", "'); SELECT 1; --", 'a "b", {c}\\', "NULL", "é\n"])
def test_special_characters_in_parameters_are_escaped(text):
    condition, parameter = build_in_condition("name", [text])
    with pipeline_transaction():
        insert_name("other")
        insert_rows(Revision, ["number"], [(1,)], shared={"name": text})
        rows = fetch_rows(f"SELECT name, '%%s' FROM {TABLE} WHERE {condition}", [parameter])
        assert list(rows) == [(text, "%s")]


def test_id_beyond_the_column_range_matches_no_row():
    cart = Cart.objects.create(secret=1, customer_id=1)
    with pipeline_transaction():
        update_rows(Cart, [2**63], is_frozen=True)
        assert list(select_values(Cart, ("is_frozen",), "id", [cart.pk, 10**30])) == [(False,)]


def test_error_of_an_unread_statement_rolls_the_transaction_back():
    def insert_twice():
        with pipeline_transaction():
            for name in "abb":
                insert_name(name)

    for _ in range(2):  # the failure skips a PREPARE, which the next transaction must not rely on
        with pytest.raises(IntegrityError):
            insert_twice()
    assert select_in_pipeline(f"SELECT name FROM {TABLE}") == []


def test_rollback_discards_sent_and_queued_statements():
    with pipeline_transaction():
        insert_name("sent")
        assert list(select_names()) == [("sent",)]
        insert_name("queued")
        transaction.set_rollback(True)
    assert list(select_names()) == []


@pytest.mark.usefixtures("_require_postgres")
def test_caught_client_side_error_rolls_the_transaction_back():
    with pipeline_transaction():
        with pytest.raises(DataError):
            list(fetch_rows("SELECT %s::text", ["\0"]))
        with pytest.raises(TransactionManagementError):
            Revision.objects.create(name="a")
        insert_name("b")
    assert list(select_names()) == []


@pytest.mark.usefixtures("_require_postgres")
def test_unread_rows_cannot_raise_an_error_after_the_commit():
    with pipeline_transaction():
        insert_name("a")
        fetch_rows("SELECT 'infinity'::timestamptz")  # psycopg cannot decode it
    assert list(select_names()) == [("a",)]


def test_later_transaction_on_the_connection_is_still_atomic():
    select_in_pipeline("SELECT 1")
    with transaction.atomic():
        insert_name("discarded")
        transaction.set_rollback(True)
    assert list(select_names()) == []


def test_subquery_selects_the_rows_of_its_ids():
    for secret in (10, 20):
        cart = Cart.objects.create(secret=secret, customer_id=1)
        CartLine.objects.create(cart=cart, product_id=secret, quantity=1, shown_price=1)
    with pipeline_transaction():
        for secrets, expected_rows in [([20, 30], [(20,)]), ([], [])]:
            cart_pks = IdSubquery(Cart, "secret", secrets)
            assert list(select_values(CartLine, ("product_id",), "cart_id", cart_pks)) == expected_rows


def test_savepoint_rollback_discards_only_its_own_statements():
    with pipeline_transaction():
        insert_name("kept")
        with transaction.atomic():
            insert_name("discarded")
            transaction.set_rollback(True)
    assert list(select_names()) == [("kept",)]


@pytest.mark.usefixtures("_require_postgres")
def test_statements_share_one_round_trip_and_are_prepared_once():
    with pipeline_transaction():
        insert_name("a")
    with CaptureQueriesContext(connection) as queries, pipeline_transaction():
        insert_name("b")
        insert_name("c")
    [sql] = [query["sql"] for query in queries if query["sql"] not in ("BEGIN", "COMMIT")]  # Django only logs those
    assert [command.split()[0] for command in sql.split("; ")] == ["BEGIN", "EXECUTE", "EXECUTE", "COMMIT"]


@pytest.mark.usefixtures("_require_postgres")
def test_statements_are_planned_again_after_max_age(monkeypatch):
    monkeypatch.setattr(prepared, "MAX_AGE_SECONDS", 0)
    sql = "SELECT prepare_time FROM pg_prepared_statements"
    assert select_in_pipeline(sql) < select_in_pipeline(sql)


@pytest.mark.usefixtures("_require_postgres")
def test_statement_works_again_after_a_migration_changes_its_result_type():
    with connection.cursor() as cursor:
        cursor.execute("CREATE TEMPORARY TABLE migrated AS SELECT 1 AS value")
        select_in_pipeline("SELECT value FROM migrated")
        cursor.execute("ALTER TABLE migrated ALTER value TYPE text")
    with pytest.raises(DatabaseError, match="must not change result type"):
        select_in_pipeline("SELECT value FROM migrated")
    assert select_in_pipeline("SELECT value FROM migrated") == [("1",)]
