"""Checkout through Stripe. The stock is reserved first, so a queued buyer keeps it and a sell-out costs no request."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from django.conf import settings

from argos_site.core.errors import UnavailableError
from argos_site.db.batching import Batcher
from orders.checkout.reservation import Reservation
from orders.checkout.stripe_worker import start_payment_task
from orders.errors import PaymentDeclinedError
from orders.lifecycle.records import OrderRecord, load_records
from orders.models import Order, Payment


class PendingPayment(NamedTuple):
    """An unsettled Stripe payment, as its buyer sees it."""

    client_secret: str = ""

    @property
    def status(self) -> str:
        return "requires_action" if self.client_secret else "processing"


def get_pending_payment(record: OrderRecord) -> PendingPayment | None:
    payment = record.latest_payment
    is_pending = payment.provider == Payment.Provider.STRIPE and record.order.status in Order.UNSETTLED
    return PendingPayment(payment.client_secret) if is_pending else None


async def pay_with_stripe(reservation: Reservation | Order) -> Order | PendingPayment:
    """Wait up to ARGOS_AUTHORIZER_SECONDS. On a repeat, which passes the `Order`, ask Stripe for the current state."""
    order_id = reservation.pk if isinstance(reservation, Order) else reservation.order_id
    record = await _read_record(order_id)
    if record and get_pending_payment(record):
        task = start_payment_task(record.latest_payment)
        await asyncio.wait([task], timeout=settings.ARGOS_AUTHORIZER_SECONDS)
        if task.done() and (refusal := task.result()):
            raise refusal
        record = await _read_record(order_id)
    if record is None:
        return PendingPayment()
    if record.order.status == Order.Status.DECLINED:
        raise PaymentDeclinedError
    if record.order.status == Order.Status.NOT_CHARGED:
        raise UnavailableError("The payment was not made. Nothing was charged; try again.")
    return get_pending_payment(record) or record.order


async def _read_record(order_id: int) -> OrderRecord | None:
    """Return None in a database outage. A 503 would tell the buyer that nothing happened, but the payment proceeds."""
    with suppress(UnavailableError):
        return await _record_reader.submit(order_id)
    return None


def _load_records(order_ids: list[int]) -> list[OrderRecord]:
    records = load_records(Order.objects.filter(pk__in_integers=order_ids))
    return [records[order_id] for order_id in order_ids]


_record_reader = Batcher[int, OrderRecord](_load_records)
