"""Races between processes. One process's writer thread serializes its own batches, so these tests call the batch
functions directly, each on its own connection."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from django.db import connection, transaction
from django.db.transaction import TransactionManagementError

from argos_site.bus import topology
from argos_site.core.addresses import parse_address
from argos_site.db import writer
from argos_site.db.by_ids import RowLock
from argos_site.db.pipeline import pipeline_transaction
from orders.checkout.buyers import Buyer
from orders.checkout.reservation import CheckoutRequest, Reservation, reserve_orders
from orders.models import OrderLine, Payment, Product
from orders.payments.cards import Card
from orders.stock import ledger
from orders.stock.sales import Sale, record_sales
from tests.support.shop import generate_card
from tests.support.waiting import map_concurrently, wait_until

ADDRESS = parse_address("203.0.113.7")


@pytest.fixture
def _widen_race(monkeypatch):
    """Pause after each read of stock, so that transactions overlap unless a lock keeps them apart."""

    def select_slowly(select, *args):
        rows = list(select(*args))
        time.sleep(0.02)
        return rows

    for name in ("select_values", "select_instances"):
        monkeypatch.setattr(ledger, name, partial(select_slowly, getattr(ledger, name)))


@pytest.fixture
def _require_row_locks(db):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite locks the whole database")


def build_checkout_request(cart):
    return CheckoutRequest(int(cart.rpartition("/")[2]), Card(generate_card()), Buyer(), ADDRESS)


def commit_alone(item):
    """Run one item in its own transaction, and return its error code, or "ok"."""
    with pipeline_transaction():
        [outcome] = record_sales([item]) if isinstance(item, Sale) else reserve_orders([item])
    return getattr(outcome, "code", "ok")


@pytest.mark.usefixtures("_widen_race")
def test_concurrent_sales_do_not_oversell(shop, event_bus, product_id):
    outcomes = map_concurrently(commit_alone, [Sale(product_id, 3, ADDRESS, "test")] * 12, threads=12)
    assert Counter(outcomes) == {"ok": 3, "out_of_stock": 9}
    assert len(event_bus.events(topology.SALES)) == 3


@pytest.mark.usefixtures("_widen_race")
def test_concurrent_sales_and_checkouts_do_not_oversell(shop, product_id):
    items = [build_checkout_request(shop.create_cart({product_id: 3})) for _ in range(6)]
    items += [Sale(product_id, 3, ADDRESS, "test")] * 6
    assert Counter(map_concurrently(commit_alone, items, threads=12)) == {"ok": 3, "out_of_stock": 9}
    assert shop.get_stock(product_id) == 1


@pytest.mark.usefixtures("_widen_race")
def test_concurrent_sales_with_one_idempotency_key_sell_once(shop, product_id):
    outcomes = map_concurrently(commit_alone, [Sale(product_id, 1, ADDRESS, "test", b"key")] * 12, threads=12)
    assert set(outcomes) == {"ok"}
    assert shop.get_stock(product_id) == 9


@pytest.mark.usefixtures("_widen_race")
def test_concurrent_checkouts_of_one_cart_make_one_payment(shop, product_id):
    request = build_checkout_request(shop.create_cart({product_id: 1}))
    assert set(map_concurrently(commit_alone, [request] * 12, threads=12)) == {"ok"}
    assert Payment.objects.count() == 1
    assert shop.get_stock(product_id) == 9


@pytest.mark.usefixtures("product_id", "_require_row_locks")
def test_products_are_locked_in_id_order_so_carts_cannot_deadlock(shop):
    first_id, second_id = shop.add_product(), shop.add_product()
    shop.sell(first_id)  # moves its row behind the other's, so a scan without ORDER BY would find it second
    request = build_checkout_request(shop.create_cart({second_id: 1, first_id: 1}))

    def is_checkout_waiting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
            return cursor.fetchone()

    with ThreadPoolExecutor() as pool, transaction.atomic():
        ledger.lock_products([first_id])
        future = pool.submit(map_concurrently, commit_alone, [request])
        wait_until(is_checkout_waiting)
        assert second_id in ledger.get_product_instances([second_id], RowLock.SKIP_LOCKED)
    assert future.result() == ["ok"]


def test_locking_products_outside_a_transaction_is_refused(product_id):
    with pytest.raises(TransactionManagementError):
        ledger.lock_products([product_id])


def test_requests_in_one_batch_are_validated_in_order(shop, product_id):
    first, second, third = (build_checkout_request(shop.create_cart({product_id: count})) for count in (6, 6, 4))
    with transaction.atomic():
        outcomes = reserve_orders([first, first, second, first._replace(cart_id=0), third])
    codes = ["ok" if isinstance(outcome, Reservation) else outcome.code for outcome in outcomes]
    assert codes == ["ok", "payment_pending", "out_of_stock", "not_found", "ok"]
    assert list(OrderLine.objects.order_by("pk").values_list("stock_before", flat=True)) == [10, 4]


def test_200_buyers_of_10_units_through_the_api(shop, authorizer, product_id):
    carts = [shop.create_cart({product_id: 1}) if index % 2 else None for index in range(200)]
    responses = map_concurrently(lambda cart: shop.checkout(cart) if cart else shop.sell(product_id), carts)
    statuses = Counter(response.status_code for response in responses)
    assert statuses[200] + statuses[202] == 10
    assert statuses[409] == 190
    assert len(authorizer.requests) == statuses[200]


@pytest.mark.usefixtures("_require_row_locks")
def test_locked_product_gives_503_and_does_not_block_other_products(shop, product_id, monkeypatch):
    monkeypatch.setattr(writer, "MAX_LOCK_WAIT_SECONDS", 2)
    other_id = shop.add_product()
    locked_cart, other_cart = shop.create_cart({product_id: 1}), shop.create_cart({other_id: 1})
    is_locked, may_release = threading.Event(), threading.Event()

    def hold_lock(_):
        with transaction.atomic():
            Product.objects.select_for_update().get(pk=product_id)
            is_locked.set()
            may_release.wait(30)

    with ThreadPoolExecutor(4) as pool:
        pool.submit(map_concurrently, hold_lock, [None])
        is_locked.wait()
        blocked = [pool.submit(shop.sell, product_id), pool.submit(shop.checkout, locked_cart)]
        time.sleep(0.1)
        assert shop.sell(other_id).status_code == 202
        assert shop.checkout(other_cart).status_code == 200
        assert not any(future.done() for future in blocked)
        assert [future.result().status_code for future in blocked] == [503, 503]
        may_release.set()
    assert shop.sell(product_id).status_code == 202
    assert shop.get_stock(product_id) == 9
