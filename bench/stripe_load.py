"""Purchases through the Stripe stand-in, which answers 429 above 100 calls a second."""

import asyncio
import time
from collections import Counter

from bench.purchase_generator import ShopConnection, build_contact_details, buy_one_unit
from tests.support.stripe_stand_in import run_stripe_stand_in
from tests.support.waiting import wait_until

CALLS_PER_SECOND = 100


def measure_stripe_purchases(harness):
    """All buyers arrive at once. The stand-in has no limit per endpoint, so Argos's is set to the account's."""
    buyer_count = harness.scale_count(1000)
    limits = dict.fromkeys(["ARGOS_STRIPE_RATE_LIMIT", "ARGOS_STRIPE_ENDPOINT_RATE_LIMIT"], str(CALLS_PER_SECOND))
    with run_stripe_stand_in() as stripe, harness.run_argos(product_count=1, **stripe.settings, **limits) as argos:
        payment_methods = [stripe.create_payment_method() for _ in range(buyer_count)]
        stripe.set_faults(per_second=CALLS_PER_SECOND, delay=0.3)
        start_time = time.time()
        statuses = Counter(asyncio.run(buy_concurrently(argos.bind, payment_methods)))
        wait_until(lambda: not argos.shop.list_items("/orders/orders", status="authorising", limit=1), timeout=300)
        ledger = stripe.get_ledger()
    call_times = [call["time"] for call in ledger["requests"] if call["time"] >= start_time]
    last_charge_at = max(call["time"] for call in ledger["requests"] if call["method"] == "POST")
    return {
        "buyers": buyer_count,
        "charged": len(ledger["charges"]),
        "statuses": statuses,
        "calls_per_s": round(sum(at <= last_charge_at for at in call_times) / (last_charge_at - call_times[0]), 1),
        "calls_per_purchase": round(len(call_times) / buyer_count, 2),
        "rate_limited": ledger["rate_limited"],
    }


async def buy_concurrently(server_address, payment_methods):
    async def buy(customer_id, payment_method):
        connection = ShopConnection(server_address)
        body = build_contact_details(customer_id) | {"payment_method": payment_method}
        status = await buy_one_unit(connection, customer_id, body)
        connection.close()
        return status

    return await asyncio.gather(*(buy(*buyer) for buyer in enumerate(payment_methods, start=1)))
