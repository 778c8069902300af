"""Checkout's second transaction: record a payment's result, from the gateway, a timeout or an operator."""

from collections import defaultdict
from datetime import timedelta
from functools import partial
from itertools import batched
from typing import NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from argos_site.audit import record_action
from argos_site.bus.order_events import OrderStep
from argos_site.core.errors import ArgosError, ConflictError
from argos_site.core.logs import request_id
from argos_site.db.batching import MAX_BATCH_SIZE, TIMEOUT_SECONDS
from argos_site.db.by_ids import update_rows
from argos_site.db.writer import collect_outcomes
from argos_site.runtime import counters
from orders.lifecycle.records import OrderRecord, lock_order, lock_orders
from orders.lifecycle.refunds import add_due_refund
from orders.lifecycle.transitions import record_step, transition_orders
from orders.models import Order, Payment, StockMovement
from orders.payments.gateway import AuthorizationResult
from orders.payments.stripe_gateway import IN_FLIGHT_PERIOD
from orders.stock.ledger import LockedStock
from orders.stock.reservations import release_stock, renew_reservation

AUTHORISER = "authoriser"
GRACE_SECONDS = TIMEOUT_SECONDS + 2  # for a live process to record the gateway's result
STRIPE_UNKNOWN_PERIOD = timedelta(minutes=2)  # until then, retries are expected to find the outcome

PAYMENT_STATUSES = {
    AuthorizationResult.APPROVED: Payment.Status.APPROVED,
    AuthorizationResult.DECLINED: Payment.Status.DECLINED,
    AuthorizationResult.INVALID_CARD: Payment.Status.DECLINED,
    AuthorizationResult.NOT_PROCESSED: Payment.Status.NOT_CHARGED,
    AuthorizationResult.UNKNOWN: Payment.Status.UNKNOWN,
}

_ORDER_STATUSES = {
    Payment.Status.UNKNOWN: Order.Status.UNKNOWN,
    Payment.Status.APPROVED: Order.Status.PLACED,
    Payment.Status.DECLINED: Order.Status.DECLINED,
    Payment.Status.NOT_CHARGED: Order.Status.NOT_CHARGED,
}


class PaymentResult(NamedTuple):
    order_id: int
    payment_key: str
    status: Payment.Status
    performed_by: str = AUTHORISER
    request_id: str = ""


def record_payment_results(results: list[PaymentResult]) -> list[Order | ArgosError]:
    """Safe to repeat. Returns each order in its new state."""
    batch = _SettlementBatch(results)
    outcomes = collect_outcomes(batch.add_result, results)
    batch.save()
    return outcomes


def is_settled_by_stripe(record: OrderRecord) -> bool:
    """Without STRIPE_SECRET_KEY, Stripe cannot be asked, so an operator has to decide."""
    return record.latest_payment.provider == Payment.Provider.STRIPE and bool(settings.STRIPE_SECRET_KEY)


@transaction.atomic
def resolve_payment_manually(*, order_id: int, was_charged: bool, performed_by: str) -> OrderRecord:
    record = lock_order(order_id)
    if record.order.status != Order.Status.UNKNOWN:
        raise ConflictError(f"Order {order_id} has no payment with an unknown outcome.")
    if is_settled_by_stripe(record):
        raise ConflictError(f"Order {order_id} is paid through Stripe, and settles as soon as Stripe responds.")
    status = Payment.Status.APPROVED if was_charged else Payment.Status.NOT_CHARGED
    record_payment_results([PaymentResult(order_id, record.latest_payment.key, status, performed_by, request_id.get())])
    settled = lock_order(order_id)
    new_values = {"status": settled.order.status, "was_charged": was_charged}
    record_action("Settled the payment", settled.order, old={"status": Order.Status.UNKNOWN}, new=new_values)
    return settled


def expire_payments() -> None:
    """Mark as unknown the payments that a dead process left pending, and release reservations that have expired."""
    now = timezone.now()
    payments = Payment.objects.filter(order__status__in=Order.UNSETTLED, status__in=Payment.UNSETTLED)
    overdue_before = now - timedelta(seconds=settings.ARGOS_AUTHORIZER_SECONDS + GRACE_SECONDS)
    is_authorizer = Q(provider=Payment.Provider.AUTHORIZER)
    has_no_intent = Q(provider=Payment.Provider.STRIPE, reference="")  # a known intent is cancelled first
    expired_before = now - timedelta(seconds=settings.ARGOS_HOLD_SECONDS)
    overdue = payments.filter(
        (is_authorizer & Q(created_at__lt=overdue_before))
        | (has_no_intent & Q(sent_at__lt=now - STRIPE_UNKNOWN_PERIOD))
        | Q(sent_at__lt=expired_before - STRIPE_UNKNOWN_PERIOD),  # an expired challenge that could not be cancelled
        status=Payment.Status.PENDING,
    )
    for rows in batched(overdue.values_list("order_id", "key"), MAX_BATCH_SIZE, strict=False):
        with transaction.atomic():
            record_payment_results([PaymentResult(*row, Payment.Status.UNKNOWN, "a timeout") for row in rows])
    expired = payments.filter(
        is_authorizer & Q(created_at__lt=expired_before)
        | has_no_intent & Q(created_at__lt=expired_before - IN_FLIGHT_PERIOD),
        order__holds_stock=True,
    )
    for rows in batched(expired.values_list("order_id", "key"), MAX_BATCH_SIZE, strict=False):
        expire_reservations(dict(rows))


@transaction.atomic
def expire_reservations(payment_keys: dict[int, str]) -> None:
    records = [
        record
        for order_id, record in lock_orders(payment_keys).items()
        if record.order.status in Order.UNSETTLED
        and record.order.holds_stock
        and record.latest_payment.key == payment_keys[order_id]
    ]
    release_stock(records, StockMovement.Kind.RELEASE, performed_by="a timeout")
    record_step(records, OrderStep.RESERVATION_EXPIRED, performed_by="a timeout")


class _SettlementBatch:
    def __init__(self, results: list[PaymentResult]) -> None:
        self._records = lock_orders([result.order_id for result in results])
        self._stock = LockedStock(key for result in results for key in self._get_moved_product_ids(result))
        self._payment_ids: dict[tuple[Payment.Status, str], list[int]] = defaultdict(list)
        self._transitions: dict[tuple[Order.Status, str], list[OrderRecord]] = defaultdict(list)
        self._late_approvals: list[tuple[OrderRecord, Payment, str]] = []

    def add_result(self, result: PaymentResult) -> Order:
        self._stock.check_locked(self._get_moved_product_ids(result))
        record = self._records[result.order_id]
        record.request_id = result.request_id
        payment = next(payment for payment in record.payments if payment.key == result.payment_key)
        is_approval = result.status == Payment.Status.APPROVED
        if payment.status in Payment.UNSETTLED and payment.status != result.status:
            self._set_status(payment, result.status, result.performed_by)
            order_status = _ORDER_STATUSES[result.status]
            if is_approval and not (record.order.holds_stock or renew_reservation(record, self._stock)):
                order_status = Order.Status.CANCELLED
                self._late_approvals.append((record, payment, "its reservation had expired and its stock was sold"))
            self._transitions[order_status, result.performed_by].append(record)
        elif is_approval and payment.status == Payment.Status.NOT_CHARGED:
            self._set_status(payment, Payment.Status.APPROVED_LATE, result.performed_by)
            self._late_approvals.append((record, payment, "it had been settled as not charged"))
        return record.order

    def save(self) -> None:
        for (status, performed_by), payment_ids in self._payment_ids.items():
            values = {} if status in Payment.UNSETTLED else {"resume_at": None}
            update_rows(Payment, payment_ids, status=status.value, settled_by=performed_by, **values)
        for (order_status, performed_by), records in self._transitions.items():
            transition_orders(records, order_status, performed_by=performed_by)
            if order_status == Order.Status.PLACED:
                transaction.on_commit(partial(counters.increment_counter, counters.SALES, "checkout", len(records)))
        for record, payment, cause in self._late_approvals:
            add_due_refund(record, payment, reason=f"It was paid after {cause}.", performed_by=payment.settled_by)

    def _get_moved_product_ids(self, result: PaymentResult) -> list[int]:
        """Most approvals move no stock, so they do not wait for a hot product's lock."""
        record = self._records[result.order_id]
        keeps_stock = result.status in (Payment.Status.APPROVED, Payment.Status.UNKNOWN)
        return [] if keeps_stock and record.order.holds_stock else list(record.quantities)

    def _set_status(self, payment: Payment, status: Payment.Status, performed_by: str) -> None:
        payment.status, payment.settled_by = status, performed_by
        self._payment_ids[status, performed_by].append(payment.pk)
