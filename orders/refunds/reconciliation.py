"""Compares the stored payments, refunds and disputes with Stripe's. It changes neither."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils import timezone

from argos_site.runtime.event_loop import run_coroutine
from orders.models import Payment, Refund
from orders.refunds import stripe_api
from orders.refunds.stripe_api import StripeRecord, StripeRefund

SETTLEMENT_TIME = timedelta(minutes=2)  # a younger unsettled payment or due refund is still in progress
BOUNDARY_MARGIN = timedelta(hours=1)  # the two sides create their records of one payment at different times


class Difference(NamedTuple):
    kind: str
    order_id: int | None
    reference: str
    in_argos: str
    at_stripe: str


def find_differences(*, since: datetime) -> list[Difference]:
    started_at, fetch_since = timezone.now(), since - BOUNDARY_MARGIN
    intents = run_coroutine(stripe_api.list_intents(since=fetch_since))
    stripe_refunds = run_coroutine(stripe_api.list_refunds(since=fetch_since))
    disputes = run_coroutine(stripe_api.list_disputes(since=since))
    comparison = _Comparison(since, started_at)
    return [
        *comparison.compare_payments(intents),
        *comparison.compare_refunds(stripe_refunds),
        *_compare_disputes(disputes),
    ]


class _Comparison:
    def __init__(self, since: datetime, started_at: datetime) -> None:
        self._since = since.replace(microsecond=0)  # Stripe's timestamps are whole seconds
        self._started_at = started_at
        self._settled_before = started_at - SETTLEMENT_TIME

    def compare_payments(self, intents: Sequence[StripeRecord]) -> Iterator[Difference]:
        unmatched = {intent.id: intent for intent in intents}
        # A payment whose response was lost has no reference yet, but its intent has the payment's key as metadata.
        ids_by_key = {(intent.metadata or {}).get("payment_key"): intent.id for intent in intents}
        payments = Payment.objects.filter(provider=Payment.Provider.STRIPE)
        for payment in payments.filter(created_at__gte=self._since - BOUNDARY_MARGIN).iterator():
            intent = unmatched.pop(payment.reference or ids_by_key.get(payment.key, ""), None)
            if not self._since <= payment.created_at <= self._started_at:
                continue
            if payment.status in Payment.UNSETTLED and payment.created_at > self._settled_before:
                continue
            if kind := _classify_payment(payment, intent):
                stored = f"{payment.status} {payment.amount} {payment.currency}"
                reference = intent.id if intent else payment.reference
                yield Difference(kind, payment.order_id, reference, stored, _describe_record(intent))
        for intent in unmatched.values():
            is_in_scope = intent.status == "succeeded" and intent.created_at >= self._since
            if is_in_scope and not payments.filter(reference=intent.id, status__in=Payment.CHARGED).exists():
                yield Difference("charge_missing_in_argos", None, intent.id, "none", _describe_record(intent))

    def compare_refunds(self, stripe_refunds: Sequence[StripeRefund]) -> Iterator[Difference]:
        unmatched = {item.id: item for item in stripe_refunds}
        ids_by_key = {item.key: item.id for item in stripe_refunds}
        refunds = Refund.objects.filter(payment__provider=Payment.Provider.STRIPE)
        for refund in refunds.select_related("payment").iterator():
            stripe_refund = unmatched.pop(refund.reference or ids_by_key.get(refund.key, ""), None)
            if not self._since <= refund.created_at <= self._started_at:
                continue
            if refund.status == Refund.Status.DUE and refund.created_at > self._settled_before:
                continue
            if kind := _classify_refund(refund, stripe_refund):
                stored = f"{refund.status} {refund.amount} {refund.payment.currency}"
                reference = stripe_refund.id if stripe_refund else refund.reference or refund.payment.reference
                yield Difference(kind, refund.order_id, reference, stored, _describe_record(stripe_refund))
        for item in unmatched.values():
            if item.created_at >= self._since and item.local_status != Refund.Status.FAILED:
                order_id = payment.order_id if (payment := _find_payment(item.payment_intent)) else None
                yield Difference("refund_missing_in_argos", order_id, item.id, "none", _describe_record(item))


def _classify_payment(payment: Payment, intent: StripeRecord | None) -> str | None:
    is_charged = payment.status in Payment.CHARGED
    if intent is None or intent.status != "succeeded":
        return "charge_missing_at_stripe" if is_charged else None
    if not is_charged:
        return "charge_missing_in_argos"
    is_equal = (intent.amount, intent.currency.upper()) == (payment.amount, payment.currency.upper())
    return None if is_equal else "charge_amount_differs"


def _classify_refund(refund: Refund, stripe_refund: StripeRefund | None) -> str | None:
    is_expected = refund.status in Refund.COMMITTED and not refund.is_manual
    if stripe_refund is None or stripe_refund.local_status == Refund.Status.FAILED:
        return "refund_missing_at_stripe" if is_expected else None
    if not is_expected or refund.status != stripe_refund.local_status:
        return "refund_status_differs"
    return None if refund.amount == stripe_refund.amount else "refund_amount_differs"


def _compare_disputes(disputes: Sequence[StripeRecord]) -> Iterator[Difference]:
    for intent_id, status in stripe_api.get_dispute_statuses(disputes).items():
        if (payment := _find_payment(intent_id)) and payment.dispute_status != status:
            yield Difference("dispute_differs", payment.order_id, intent_id, payment.dispute_status or "none", status)


def _find_payment(intent_id: str | None) -> Payment | None:
    return Payment.objects.filter(reference=intent_id).last() if intent_id else None


def _describe_record(record: StripeRecord | None) -> str:
    return f"{record.status} {record.amount} {record.currency.upper()}" if record else "none"
