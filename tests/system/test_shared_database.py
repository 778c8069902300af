"""A PostgreSQL database that is shared: through PgBouncer in transaction mode, between hosts, or with earlier data."""

import psycopg
import pytest

from tests.support.argos_process import ArgosProcess
from tests.support.dedicated_servers import DedicatedPostgres
from tests.support.pgbouncer import run_pgbouncer
from tests.support.servers import create_temporary_database
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    with (
        DedicatedPostgres() as postgres,
        run_pgbouncer(postgres) as url,
        ArgosProcess(tmp_path_factory.mktemp("pooled"), DATABASE_URL=url) as argos,
    ):
        yield argos
        print(argos.log)


def execute_sql(installation, statement):
    with psycopg.connect(installation.environment["DATABASE_URL"], autocommit=True) as database:
        return database.execute(statement).fetchall()


def test_argos_sells_exports_and_releases_its_locks_behind_pgbouncer(installation):
    lock_query = "SELECT backend_xmin FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory'"
    assert execute_sql(installation, lock_query) == [], "The migration lock must not outlive its command"
    shop = installation.start_server()
    assert execute_sql(installation, lock_query) == [(None,)], "The memory bus's lock must keep no snapshot"
    product_id = shop.add_product(stock=20)
    assert [shop.sell(product_id).status_code for _ in range(12)] == [202] * 12
    for _ in range(5):  # PgBouncer uses its server connections in turn
        assert execute_sql(installation, "SELECT name FROM pg_prepared_statements") == []
    assert len(installation.get_output("export_products").splitlines()) == 2
    assert "Traceback" not in installation.log
    installation.kill_server()
    wait_until(lambda: execute_sql(installation, lock_query) == [])
    execute_sql(installation, "DELETE FROM argos_site_process RETURNING name")  # instead of waiting for its expiry


def test_copy_embedded_data_keeps_existing_postgresql_data(embedded):
    changes = {
        "auth_group": "INSERT INTO auth_group (name) VALUES ('Finance')",
        "orders_product": "INSERT INTO orders_product (name, sku, price, stock, version) VALUES ('Mug', 'M', 1, 0, 1)",
    }
    with create_temporary_database() as url, psycopg.connect(url, autocommit=True) as database:
        embedded.get_output("migrate", DATABASE_URL=url)
        for table, statement in changes.items():
            database.execute(statement)
            assert f"{table} has data" in embedded.run("copy_embedded_data", DATABASE_URL=url).stderr
        assert database.execute("SELECT name FROM orders_product").fetchall() == [("Mug",)]
        assert ("Finance",) in database.execute("SELECT name FROM auth_group").fetchall()


def test_another_secret_key_is_refused_until_it_is_accepted(installation):
    new_key = {"ARGOS_SECRET_KEY": "another key"}
    installation.start_server()
    assert "still use the previous key" in installation.run("accept_secret_key", **new_key).stderr
    installation.stop()
    assert "secret key differs" in installation.run("serve", "--bind", installation.bind, **new_key).stderr
    assert "secret key differs" in installation.run("doctor", **new_key).stdout
    installation.get_output("accept_secret_key", **new_key)
    assert installation.start_server(**new_key).get("/healthz").status_code == 200
    installation.stop()
