import asyncio
import threading
from collections import Counter
from datetime import timedelta
from itertools import batched

import pytest
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from argos_site.core.addresses import parse_address
from argos_site.core.errors import ArgosError
from argos_site.runtime.event_loop import run_coroutine
from orders.checkout import card_testing, carts
from orders.checkout.buyers import Buyer
from orders.checkout.card_admission import MAX_DECLINES
from orders.checkout.checkout import check_out
from orders.checkout.reservation import CheckoutRequest, reserve_orders
from orders.models import Cart, Order, Payment
from orders.payments import sandbox
from orders.payments.cards import Card
from tests.support.shop import generate_address, generate_card
from tests.support.waiting import map_concurrently

BUYER = Buyer()


@pytest.fixture
def product_id(shop, authorizer):
    return shop.add_product(stock=1000)


def create_carts(product_id, cart_count):
    async def create_cart():
        cart_id = await carts.create_cart(customer_id=1)
        await carts.add_item(cart_id=cart_id, product_id=product_id, quantity=1)
        return cart_id

    async def create_all():
        return await asyncio.gather(*(create_cart() for _ in range(cart_count)))

    return run_coroutine(create_all())


def build_request(cart_id, card_number):
    return CheckoutRequest(cart_id, Card(card_number), BUYER, parse_address(generate_address()))


def check_out_concurrently(cart_ids, get_card_number):
    """Return the number of responses by status. Each checkout has its own client address."""

    async def get_status(cart_id):
        address = parse_address(generate_address())
        try:
            await check_out(cart_id=cart_id, card=Card(get_card_number()), buyer=BUYER, address=address)
        except ArgosError as error:
            return error.status
        return 200

    async def check_out_all():
        return await asyncio.gather(*map(get_status, cart_ids))

    return Counter(run_coroutine(check_out_all()))


def generate_declined_card():
    return generate_card(sandbox.DECLINED_CARD)


def advance_time(seconds):
    age = timedelta(seconds=seconds)
    Cart.objects.update(updated_at=F("updated_at") - age)
    Order.objects.update(created_at=F("created_at") - age)
    Payment.objects.update(created_at=F("created_at") - age, sent_at=F("sent_at") - age)


def test_burst_on_one_declined_card_sends_five_attempts(shop, authorizer, product_id):
    assert check_out_concurrently(create_carts(product_id, 100), lambda: sandbox.DECLINED_CARD) == {402: 5, 429: 95}
    assert len(authorizer.requests) == 5
    assert shop.checkout(shop.create_cart({product_id: 1}), sandbox.DECLINED_CARD).headers["Retry-After"] == "3600"


def test_concurrent_transactions_share_the_decline_limit_and_a_valid_card_retries_shortly(shop, authorizer):
    """Each thread has its own connection and product, so on PostgreSQL only the admission lock orders them."""
    cart_ids = [cart_id for _ in range(8) for cart_id in create_carts(shop.add_product(), 1)]
    barrier = threading.Barrier(len(cart_ids))

    def reserve_order(cart_id):
        barrier.wait()
        with transaction.atomic():
            reserve_orders([build_request(cart_id, sandbox.APPROVED_CARD)])

    map_concurrently(reserve_order, cart_ids)
    assert Payment.objects.count() == MAX_DECLINES
    cart = shop.create_cart({shop.add_product(): 1})
    response = shop.checkout(cart, sandbox.APPROVED_CARD)
    assert (response.status_code, response.headers["Retry-After"]) == (429, "2")
    Payment.objects.update(status=Payment.Status.APPROVED)
    assert shop.checkout(cart, sandbox.APPROVED_CARD).status_code == 200


def test_500_cards_from_500_addresses_are_bounded_while_buyers_pay(shop, authorizer, product_id):
    returning_card = generate_card()
    shop.checkout(shop.create_cart({product_id: 1}), returning_card).raise_for_status()
    statuses = Counter()
    for cart_ids in batched(create_carts(product_id, 500), 20, strict=True):
        Cart.objects.filter(secret__in=cart_ids).update(updated_at=timezone.now())  # the tester does not wait
        statuses += check_out_concurrently(cart_ids, generate_declined_card)
    assert statuses == {402: 60, 429: 440}
    assert len(authorizer.requests) == 1 + 60
    assert shop.checkout(shop.create_cart({product_id: 1}), returning_card).status_code == 200

    new_carts = [shop.create_cart({product_id: 1}) for _ in range(7)]
    refusal = shop.checkout(new_carts[0])
    assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "10")
    advance_time(10)
    assert check_out_concurrently(create_carts(product_id, 20), generate_declined_card) == {429: 20}
    assert [shop.checkout(cart).status_code for cart in new_carts] == [200] * 7

    for _ in range(2):  # a tester that waits for Retry-After
        advance_time(10)
        assert check_out_concurrently(cart_ids, generate_declined_card) == {402: 5, 429: 15}
    advance_time(600)
    assert shop.checkout(shop.create_cart({product_id: 1})).status_code == 200


def test_declines_among_as_many_approvals_throttle_nobody(authorizer, product_id, monkeypatch):
    monkeypatch.setattr(card_testing, "DECLINE_THRESHOLD", 6)
    for _ in range(3):
        assert check_out_concurrently(create_carts(product_id, 4), generate_declined_card) == {402: 4}
        assert check_out_concurrently(create_carts(product_id, 6), generate_card) == {200: 6}


def test_stripe_payments_are_throttled_before_any_charge(shop, product_id, stripe_stand_in, monkeypatch):
    monkeypatch.setattr(card_testing, "DECLINE_THRESHOLD", 2)
    check_out_concurrently(create_carts(product_id, 2), generate_declined_card)
    cart, payment_method = shop.create_cart({product_id: 1}), stripe_stand_in.create_payment_method()
    for _ in range(2):  # the early retry does not restart the delay
        assert shop.checkout_with_stripe(cart, payment_method).status_code == 429
        advance_time(6)
    assert stripe_stand_in.get_ledger()["charges"] == []
    assert shop.checkout_with_stripe(cart, payment_method).status_code == 200
