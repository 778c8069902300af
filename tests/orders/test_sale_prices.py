"""Sale prices, and the job that applies them."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from argos_site.bus import topology
from argos_site.runtime.scheduler import startup_tasks
from orders.catalogue import products
from orders.models import Product

START = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
END = START + timedelta(hours=2)


@pytest.fixture
def sale_id(shop):
    """Return a product that costs 10, and 8 from START to END."""
    sale = {"sale_price": Decimal(8), "sale_starts_at": START, "sale_ends_at": END}
    return products.create_product(name="Mug", price=Decimal(10), stock=5, sale=sale, performed_by="tests").pk


@pytest.fixture
def get_price_at(monkeypatch):
    """Return a function that sets the clock, runs the job, and returns the only product's price."""

    def get_price(now):
        monkeypatch.setattr(timezone, "now", lambda: now)
        products.apply_due_prices()
        return Product.objects.get().price

    return get_price


def put_price(shop, product_id, price):
    return shop.put(f"/orders/products/{product_id}", json={"productName": "Mug", "productPrice": price}).json()


def build_form(**fields):
    times = {"sale_starts_at": START, "sale_ends_at": END}
    form = {
        f"{name}_{index}": part for name, time in times.items() for index, part in enumerate([time.date(), time.time()])
    }
    return form | {"name": "Mug", "price": "8", "sale_price": "8"} | fields


def test_price_changes_once_at_each_boundary(event_bus, sale_id, get_price_at):
    tick = timedelta(microseconds=1)
    assert [get_price_at(now) for now in (START - tick, START, END - tick, END, END + tick)] == [10, 8, 8, 10, 10]
    assert [event.product.price for event in event_bus.events(topology.PRODUCTS)] == [10, 8, 10]


def test_sale_that_ended_during_downtime_is_applied_at_startup(sale_id):
    past = timezone.now() - timedelta(seconds=1)
    Product.objects.update(price=8, sale_starts_at=None, sale_ends_at=past, price_changes_at=past)
    for task in startup_tasks:
        task()
    assert Product.objects.get().price == 10


def test_cart_from_the_sale_is_not_charged_the_regular_price(shop, authorizer, sale_id, get_price_at):
    get_price_at(START)
    cart = shop.create_cart({sale_id: 1})
    get_price_at(END)
    assert shop.checkout(cart).json()["code"] == "price_changed"


@pytest.mark.parametrize(("price", "expected_later_price"), [(8, 10), (7, 7), (9, 9), (10, 10), (12, 12)])
def test_put_during_sale(shop, sale_id, get_price_at, price, expected_later_price):
    get_price_at(START)
    assert put_price(shop, sale_id, price)["productPrice"] == price
    assert get_price_at(END) == expected_later_price


@pytest.mark.parametrize(("price", "expected_prices"), [(12, [8, 12]), (7, [7, 7])])
def test_put_before_sale_sets_the_regular_price(shop, sale_id, get_price_at, price, expected_prices):
    put_price(shop, sale_id, price)
    assert [get_price_at(START), get_price_at(END)] == expected_prices


@pytest.mark.parametrize(
    ("fields", "expected_prices"),
    [({}, [8, 10]), ({"price": "9"}, [9, 9]), ({"sale_price": "6"}, [6, 10]), ({"sale_price": ""}, [10, 10])],
)
def test_admin_edit_during_sale(admin_client, sale_id, get_price_at, fields, expected_prices):
    get_price_at(START)
    assert admin_client.post(f"/admin/orders/product/{sale_id}/change/", build_form(**fields)).status_code == 302
    assert [get_price_at(START), get_price_at(END)] == expected_prices


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [({"sale_price": "11"}, "below the regular price of 10"), ({"sale_ends_at_0": "2020-01-01"}, "after the start")],
)
def test_admin_refuses_ineffective_sale(admin_client, sale_id, fields, expected_message):
    page = admin_client.post(f"/admin/orders/product/{sale_id}/change/", build_form(price="10", **fields))
    assert expected_message in page.text
    assert Product.objects.get().version == 1
