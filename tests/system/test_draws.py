"""Runs a draw in two processes, and kills the server while its winners are being charged."""

from collections import Counter

import psycopg
import pytest

from tests.support.draws import UNCHARGEABLE_CARD, enter_draw, get_cart_status, send_draw
from tests.support.waiting import map_concurrently, wait_until

ENTRY_COUNT = 12
STOCK = 5

pytestmark = pytest.mark.system


def test_a_draw_survives_kill_9(production, stripe_stand_in, mailbox):
    argos, stripe = production, stripe_stand_in
    argos.environment |= stripe.settings | {"EMAIL_URL": mailbox.url, "ARGOS_STRIPE_RATE_LIMIT": "100"}
    shop = argos.start_server()
    product_id = shop.add_product(stock=STOCK, price=10)
    drop_id = send_draw(shop, [product_id]).raise_for_status().json()["id"]
    carts = map_concurrently(
        lambda number: enter_draw(shop, stripe, product_id, number, card=None if number else UNCHARGEABLE_CARD),
        range(ENTRY_COUNT),
        threads=4,
    )

    stripe.set_faults(delay=0.5)
    with psycopg.connect(argos.environment["DATABASE_URL"], autocommit=True) as database:
        database.execute("UPDATE orders_drop SET closes_at = now()")
        wait_until(lambda: any(item["path"] == "/v1/payment_intents" for item in stripe.get_ledger()["requests"]))
        argos.kill_server()
        stripe.set_faults()
        # Expire the dead process's leases, instead of waiting for them.
        assert database.execute("UPDATE orders_payment SET resume_at = now() WHERE status = 'pending'").rowcount
    argos.start("run_consumers")
    argos.start_server()

    wait_until(lambda: shop.get(f"/orders/drops/{drop_id}").json()["state"] == "closed", timeout=60)
    assert Counter(get_cart_status(shop, cart) for cart in carts) == {"placed": STOCK, "not_drawn": ENTRY_COUNT - STOCK}
    assert [charge["amount"] for charge in stripe.get_ledger()["charges"]] == [1000] * STOCK
    assert shop.get_stock(product_id) == 0
    wait_until(lambda: len(mailbox.messages) >= ENTRY_COUNT and shop.get_backlog() == 0)
    assert Counter(Counter(mail["To"] for mail in mailbox.messages).values()) == {1: ENTRY_COUNT}
    assert shop.list_items("/sentinel/bans") == []
