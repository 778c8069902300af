"""Checkout: reserve and commit, call the gateway with no lock or thread held, then record the result."""

import asyncio
import logging
import time
from decimal import Decimal

from django.conf import settings

from argos_site.core.addresses import Address
from argos_site.core.errors import (
    ConflictError,
    InvalidFieldsError,
    InvalidInputError,
    OutcomeUnknownError,
    UnavailableError,
)
from argos_site.core.logs import request_id
from argos_site.db.writer import WriteBatcher, writer_thread
from argos_site.runtime.event_loop import start_task
from orders.checkout.buyers import Buyer
from orders.checkout.carts import cart_creator, cart_editor
from orders.checkout.reservation import CheckoutRequest, Reservation, reserve_orders
from orders.checkout.settlement import PAYMENT_STATUSES, PaymentResult, record_payment_results
from orders.checkout.stripe_checkout import PendingPayment, pay_with_stripe
from orders.drops.draws.entering import enter_draw
from orders.drops.errors import EntryRequiredError
from orders.errors import PaymentDeclinedError, PaymentPendingError
from orders.models import DrawEntry, Order
from orders.payments.cards import Card, PaymentMethod
from orders.payments.gateway import AuthorizationResult, authorize_card, check_authorizer_configured
from orders.payments.health import count_payment_attempt
from orders.payments.stripe_client import check_stripe_configured

logger = logging.getLogger(__name__)

RESULT_RETRY_SECONDS = 600

_result_writer = WriteBatcher[PaymentResult, Order](record_payment_results, is_priority=True)
_reservation_writer = WriteBatcher[CheckoutRequest, Reservation | Order](reserve_orders)
_active_checkouts: set[asyncio.Task[Order | PendingPayment | DrawEntry]] = set()

# A buyer's next request arrives just after a response. If its batch ran next, it would miss it and wait a whole cycle.
writer_thread.set_order(cart_creator, _reservation_writer, cart_editor, _result_writer)


async def check_out(
    *, cart_id: int, card: Card | PaymentMethod, buyer: Buyer, address: Address, expected_total: Decimal | None = None
) -> Order | PendingPayment | DrawEntry:
    """Return the paid order, Stripe's progress or a draw's entry. A repeat is safe: a cart is charged at most once."""
    request = CheckoutRequest(cart_id, card, buyer, address, expected_total)
    if len(_active_checkouts) >= settings.ARGOS_MAX_CHECKOUTS:
        raise UnavailableError(f"{len(_active_checkouts)} checkouts are in progress. Nothing was charged; try again.")
    task: asyncio.Task[Order | PendingPayment | DrawEntry] = start_task(  # it must finish even if the buyer disconnects
        _reserve_and_pay(request, card) if isinstance(card, Card) else _reserve_and_pay_stripe(request)
    )
    _active_checkouts.add(task)
    task.add_done_callback(_active_checkouts.discard)
    order = await asyncio.shield(task)
    if isinstance(order, PendingPayment | DrawEntry):
        return order
    if order.status in Order.UNSETTLED:
        raise PaymentPendingError
    if order.placed_at is None:
        raise ConflictError("The payment was approved too late for this order, and will be refunded.")
    return order


async def _reserve_and_pay_stripe(request: CheckoutRequest) -> Order | PendingPayment | DrawEntry:
    request.buyer.require_contact_details()
    check_stripe_configured()
    try:
        reservation = await _reservation_writer.submit(request)
    except PaymentPendingError:  # a concurrent request has reserved the cart
        return PendingPayment()
    except EntryRequiredError:
        return await enter_draw(request)
    return await pay_with_stripe(reservation)


async def _reserve_and_pay(request: CheckoutRequest, card: Card) -> Order:
    check_authorizer_configured()
    try:
        reservation = await _reservation_writer.submit(request)
    except EntryRequiredError:
        raise InvalidFieldsError({"payment_method": "a draw requires it, because the card is charged later"}) from None
    if isinstance(reservation, Order):
        return reservation
    key = reservation.payment_key
    authorization = await authorize_card(card, amount=reservation.total, currency=reservation.currency, key=key)
    count_payment_attempt(authorization)
    result = PaymentResult(reservation.order_id, key, PAYMENT_STATUSES[authorization], request_id=request_id.get())
    try:
        order = await _result_writer.submit(result)
    except UnavailableError, OutcomeUnknownError:
        start_task(_retry_recording(result))
        raise PaymentPendingError from None  # not 503: the card may have been charged
    match authorization:
        case AuthorizationResult.DECLINED:
            raise PaymentDeclinedError
        case AuthorizationResult.INVALID_CARD:
            raise InvalidInputError("credit_card_number: the card issuer does not know this number.")
        case AuthorizationResult.NOT_PROCESSED:
            raise UnavailableError("The payment service cannot be reached. Nothing was charged; try again.")
    return order


async def _retry_recording(result: PaymentResult) -> None:
    """Only this process knows the result. If it is never recorded, an operator has to settle the payment."""
    deadline = time.monotonic() + RESULT_RETRY_SECONDS
    while time.monotonic() < deadline:
        await asyncio.sleep(1)
        try:
            await _result_writer.submit(result)
        except UnavailableError, OutcomeUnknownError:
            continue
        return
    logger.error(
        "Payment %s of order %d is %s, which could not be recorded", result.payment_key, result.order_id, result.status
    )
