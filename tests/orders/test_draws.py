from collections import Counter
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from argos_site.bus.message_store import UNROUTABLE, store_messages
from argos_site.runtime.event_loop import run_coroutine, wait_for_tasks
from notify.mail.sending import send_due_mails
from orders.checkout import card_testing
from orders.checkout.stripe_worker import resume_stripe_payments
from orders.drops.draws import rounds
from orders.drops.draws.entering import resume_entries
from orders.drops.draws.selection import rank_entries
from orders.lifecycle.erasure import erase_expired_buyer_data
from orders.models import Draw, DrawEntry, Drop, Order, Product
from sentinel.models import Detection
from tests.orders.personal_data import get_tables_with_personal_data
from tests.support.draws import UNCHARGEABLE_CARD, build_buyer, enter_draw, get_cart_status, send_draw
from tests.support.payments import get_charged_amounts
from tests.support.shop import BUYER_EMAIL, SHIPPING_ADDRESS
from tests.support.stripe_stand_in import CHALLENGED_CARD, DECLINED_CARD


@pytest.fixture
def stripe(stripe_stand_in):
    return stripe_stand_in


@pytest.fixture
def product_id(shop, stripe):
    """Return a product with 2 units at 4.50, in an open draw."""
    product_id = shop.add_product(stock=2, price=4.50)
    send_draw(shop, [product_id]).raise_for_status()
    return product_id


def close_draw(seconds_ago=0):
    Drop.objects.update(closes_at=timezone.now() - timedelta(seconds=seconds_ago))


def run_job(job):
    job()
    run_coroutine(wait_for_tasks(timeout=10))


def run_draw():
    close_draw()
    while rounds.advance_draws():
        run_job(resume_stripe_payments)
    assert Drop.objects.get().state == "closed"


def complete_challenge(stripe, client_secret, *, success):
    path = f"/v1/setup_intents/{client_secret.partition('_secret_')[0]}/_authenticate"
    stripe.post(path, data={"success": success}).raise_for_status()


def test_an_entry_charges_and_reserves_nothing_and_is_safe_to_repeat(shop, stripe, product_id):
    cart = enter_draw(shop, stripe, product_id, 1)
    assert shop.checkout_with_stripe(cart, stripe.create_payment_method()).json() == {"status": "entered"}
    assert DrawEntry.objects.count() == 1
    assert get_cart_status(shop, cart) == "entered"
    assert shop.add_item(cart, product_id).status_code == 409
    assert not rounds.advance_draws()
    assert shop.get_stock(product_id) == 2
    assert get_charged_amounts(stripe) == []
    assert not Draw.objects.exclude(seed="").exists()


def test_the_seed_decides_the_winners_and_each_buyer_gets_one_mail(shop, stripe, mailbox, product_id):
    carts = [enter_draw(shop, stripe, product_id, number) for number in range(5)]
    run_draw()
    entry_ids = list(DrawEntry.objects.order_by("pk").values_list("pk", flat=True))
    winner_ids = rank_entries(dict(zip(entry_ids, entry_ids, strict=True)), seed=Draw.objects.get().seed)[:2]
    expected_statuses = ["placed" if entry_id in winner_ids else "not_drawn" for entry_id in entry_ids]
    assert [get_cart_status(shop, cart) for cart in carts] == expected_statuses
    assert get_charged_amounts(stripe) == [450, 450]
    send_due_mails()
    assert sorted((mail["To"], "not drawn" in mail["Subject"]) for mail in mailbox.messages) == [
        (f"buyer{number}@example.com", status == "not_drawn") for number, status in enumerate(expected_statuses)
    ]
    repeats = [shop.checkout_with_stripe(cart, "pm_repeat").status_code for cart in carts]
    assert repeats == [200 if status == "placed" else 409 for status in expected_statuses]


def test_linked_entries_win_one_unit_and_get_one_mail(shop, stripe, mailbox, product_id):
    carts = [enter_draw(shop, stripe, product_id, number, email=BUYER_EMAIL) for number in range(3)]
    run_draw()
    assert Counter(get_cart_status(shop, cart) for cart in carts) == {"placed": 1, "not_drawn": 2}
    send_due_mails()
    assert len(mailbox.messages) == 1


def test_a_failed_charge_passes_the_unit_to_the_next_entry(shop, stripe, mailbox, product_id, monkeypatch):
    monkeypatch.setattr(rounds, "rank_entries", lambda buyer_ids, seed: sorted(buyer_ids))
    failing_cart = enter_draw(shop, stripe, product_id, 0, card=UNCHARGEABLE_CARD)
    carts = [enter_draw(shop, stripe, product_id, number) for number in range(1, 4)]
    run_draw()
    assert shop.get(failing_cart).json()["order"] == {"status": "not_drawn", "payment_failed": True}
    assert [get_cart_status(shop, cart) for cart in carts] == ["placed", "placed", "not_drawn"]
    send_due_mails()
    [subject] = [mail["Subject"] for mail in mailbox.messages if mail["To"] == "buyer0@example.com"]
    assert subject == "We could not charge your card for Runner"


def test_a_failed_charge_is_not_a_win_if_the_cart_then_buys_another_product(shop, stripe, product_id):
    cart = enter_draw(shop, stripe, product_id, 0, card=UNCHARGEABLE_CARD)
    close_draw()
    while DrawEntry.objects.get().status != "charging":
        assert rounds.advance_draws()
    run_job(resume_stripe_payments)
    shop.delete(f"{cart}/items/{product_id}").raise_for_status()
    shop.add_item(cart, shop.add_product()).raise_for_status()
    assert shop.checkout_with_stripe(cart, stripe.create_payment_method()).status_code == 200
    run_draw()
    assert DrawEntry.objects.get().status == "payment_failed"
    assert get_cart_status(shop, cart) == "placed"


def test_the_sentinel_does_not_count_winners_as_one_client(shop, stripe, product_id):
    Product.objects.update(stock=60)
    Drop.objects.update(limit_per_buyer=10)
    for number in range(6):
        cart = shop.create_cart({product_id: 10})
        shop.checkout_with_stripe(cart, stripe.create_payment_method(), **build_buyer(number)).raise_for_status()
    run_draw()
    assert shop.get_stock(product_id) == 0
    assert not Detection.objects.exists()


def test_the_limit_against_card_testing_does_not_refuse_winners(shop, stripe, product_id, monkeypatch):
    monkeypatch.setattr(card_testing, "DECLINE_THRESHOLD", 1)
    cart = enter_draw(shop, stripe, product_id, 1)
    shop.checkout_with_stripe(shop.create_cart({shop.add_product(): 1}), stripe.create_payment_method(DECLINED_CARD))
    run_draw()
    assert get_cart_status(shop, cart) == "placed"


def test_an_earlier_entry_with_a_buyers_details_does_not_lock_them_out(shop, stripe, product_id, monkeypatch):
    monkeypatch.setattr(rounds, "rank_entries", lambda buyer_ids, seed: sorted(buyer_ids))
    enter_draw(shop, stripe, product_id, 1, card=UNCHARGEABLE_CARD)
    cart = enter_draw(shop, stripe, product_id, 1)
    run_draw()
    assert get_cart_status(shop, cart) == "placed"


@pytest.mark.parametrize(("new_price", "expected_amount"), [(9, 450), (3, 300)])
def test_a_winner_pays_at_most_the_total_at_entry(shop, stripe, product_id, new_price, expected_amount):
    cart = enter_draw(shop, stripe, product_id, 1)
    Product.objects.update(price=new_price)
    assert shop.get(cart).json()["total"] == 4.5
    run_draw()
    assert get_charged_amounts(stripe) == [expected_amount]


@pytest.mark.parametrize(("success", "expected_statuses"), [(True, ["entered", "placed"]), (False, ["declined"] * 2)])
def test_3d_secure_is_done_at_entry(shop, stripe, product_id, success, expected_statuses):
    cart = shop.create_cart({product_id: 1})
    body = shop.checkout_with_stripe(cart, stripe.create_payment_method(CHALLENGED_CARD)).json()
    assert body["status"] == "requires_action"
    complete_challenge(stripe, body["client_secret"], success=success)
    DrawEntry.objects.update(resume_at=timezone.now())
    run_job(resume_entries)
    status_before = get_cart_status(shop, cart)
    run_draw()
    assert [status_before, get_cart_status(shop, cart)] == expected_statuses


def test_an_abandoned_challenge_delays_the_draw_only_for_the_grace_period(shop, stripe, product_id):
    cart = shop.create_cart({product_id: 1})
    shop.checkout_with_stripe(cart, stripe.create_payment_method(CHALLENGED_CARD))
    close_draw()
    assert not rounds.advance_draws()
    close_draw(seconds_ago=61)
    assert rounds.advance_draws()
    assert get_cart_status(shop, cart) == "declined"


def test_an_entry_is_resumed_after_lost_responses(shop, stripe, product_id):
    cart, payment_method = shop.create_cart({product_id: 1}), stripe.create_payment_method()
    stripe.set_faults(lose_every=1)
    assert shop.checkout_with_stripe(cart, payment_method).json() == {"status": "processing"}
    stripe.set_faults()
    DrawEntry.objects.update(resume_at=timezone.now())
    run_job(resume_entries)
    assert get_cart_status(shop, cart) == "entered"


def test_a_declined_card_can_be_replaced_but_not_tested_without_limit(shop, stripe, product_id):
    carts = [shop.create_cart({product_id: 1}) for _ in range(6)]
    responses = [shop.checkout_with_stripe(cart, stripe.create_payment_method(DECLINED_CARD)) for cart in carts]
    assert [response.status_code for response in responses] == [402] * 5 + [429]
    assert shop.checkout_with_stripe(carts[0], stripe.create_payment_method()).json() == {"status": "entered"}


def test_invalid_entries_are_refused(shop, stripe, authorizer, product_id):
    def get_error_code(cart):
        return shop.checkout_with_stripe(cart, stripe.create_payment_method()).json()["code"]

    cart = shop.create_cart({product_id: 1})
    assert "payment_method" in shop.checkout(cart, **build_buyer(1)).json()["message"]
    assert get_error_code(shop.create_cart({product_id: 2})) == "over_buyer_limit"
    assert (
        shop.checkout_with_stripe(shop.create_cart({product_id: 1, shop.add_product(): 1}), "pm_1").status_code == 400
    )
    assert shop.checkout_with_stripe(cart, "pm_1", expected_total=1).json()["code"] == "price_changed"
    close_draw()
    assert get_error_code(cart) == "not_on_sale"
    assert not DrawEntry.objects.exists()


def test_a_draw_cannot_be_created_without_stripe(shop):
    response = send_draw(shop, [shop.add_product()])
    assert (response.status_code, "STRIPE_SECRET_KEY" in response.json()["message"]) == (400, True)


def test_each_step_survives_a_rollback_and_a_second_process(shop, stripe, mailbox, product_id, monkeypatch):
    carts = [enter_draw(shop, stripe, product_id, number) for number in range(5)]
    monkeypatch.setattr(rounds, "CLOSE_BATCH_SIZE", 2)
    monkeypatch.setattr(rounds, "MAX_ROUND_SIZE", 1)
    close_draw()
    while Drop.objects.get().state == "drawing":
        stale_draw = Draw.objects.get()
        with transaction.atomic():
            rounds.advance_draws()
            transaction.set_rollback(True)
        assert rounds.advance_draws()
        state = list(Draw.objects.values()), list(DrawEntry.objects.order_by("pk").values())
        rounds._advance_draw(stale_draw)
        assert (list(Draw.objects.values()), list(DrawEntry.objects.order_by("pk").values())) == state
        run_job(resume_stripe_payments)
    assert Counter(get_cart_status(shop, cart) for cart in carts) == {"placed": 2, "not_drawn": 3}
    assert Order.objects.count() == len(get_charged_amounts(stripe)) == 2
    send_due_mails()
    assert len(mailbox.messages) == 5


@pytest.mark.parametrize("is_requested", [True, False])
def test_a_closed_entry_is_erased_everywhere(shop, stripe, event_bus, mailbox, product_id, settings, is_requested):
    def erase_entries():
        if is_requested:
            shop.post("/orders/buyers/erase", json={"email": BUYER_EMAIL.upper()}).raise_for_status()
        else:
            erase_expired_buyer_data()

    settings.ARGOS_BUYER_DAYS = 0
    enter_draw(shop, stripe, product_id, 1, email=BUYER_EMAIL, shipping_address=SHIPPING_ADDRESS)
    erase_entries()
    assert DrawEntry.objects.get().email == BUYER_EMAIL
    Product.objects.update(stock=0)
    run_draw()
    store_messages(UNROUTABLE, list(event_bus.published))
    erase_entries()
    assert get_tables_with_personal_data() == set()
    assert DrawEntry.objects.get().identities == []
