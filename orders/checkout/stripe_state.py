"""The transactions that store a Stripe payment's progress, so that any process can resume it.

`Payment.resume_at` is a lease while a process works on the payment, and the time of the next poll otherwise.
"""

from datetime import timedelta
from typing import Any, NamedTuple

from django.dispatch import receiver
from django.utils import timezone

from argos_site.core.errors import ArgosError
from orders.checkout.card_admission import CardAdmission
from orders.checkout.settlement import PAYMENT_STATUSES, PaymentResult, record_payment_results
from orders.drops.limits import DropAdmissions
from orders.lifecycle.records import lock_orders
from orders.models import Payment
from orders.payments.cards import PaymentMethod
from orders.payments.stripe_gateway import Authorization
from orders.payments.stripe_webhooks import stripe_event_received

LEASE_PERIOD = timedelta(seconds=9)
MIN_POLL_INTERVAL = timedelta(seconds=2)
MAX_POLL_INTERVAL = timedelta(seconds=60)


class CardLookup(NamedTuple):
    payment: Payment
    outcome: PaymentMethod | ArgosError


class Admission(NamedTuple):
    payment: Payment  # it may be charged only if it has `sent_at` and is unsettled
    refusal: ArgosError | None = None


class StripeResult(NamedTuple):
    payment: Payment
    authorization: Authorization
    request_id: str


def admit_payments(lookups: list[CardLookup]) -> list[Admission | ArgosError]:
    """The last check before any charge: store the card's fingerprint and `sent_at`, or release the stock."""
    records = lock_orders(lookup.payment.order_id for lookup in lookups)
    payments = {payment.pk: payment for record in records.values() for payment in record.payments}
    cart_pks = {order_id: record.order.cart_id for order_id, record in records.items()}
    limits = CardAdmission(
        Payment.Provider.STRIPE,
        [
            (cart_pks[payment.order_id], card.fingerprint)
            for payment, card in lookups
            if isinstance(card, PaymentMethod)
        ],
    )
    fingerprints = {payment.pk: card.fingerprint for payment, card in lookups if isinstance(card, PaymentMethod)}
    drops = DropAdmissions(records.values(), fingerprints)
    admissions = [
        _admit_payment(payments[payment.pk], cart_pks[payment.order_id], outcome, limits, drops)
        for payment, outcome in lookups
    ]
    drops.save_cards()
    refused = [payment for payment, refusal in admissions if refusal]
    errors = _settle_payments(
        [PaymentResult(payment.order_id, payment.key, Payment.Status.NOT_CHARGED, "checkout") for payment in refused]
    )
    return [errors.get(admission.payment.key, admission) for admission in admissions]


def _admit_payment(
    payment: Payment, cart_pk: int, outcome: PaymentMethod | ArgosError, limits: CardAdmission, drops: DropAdmissions
) -> Admission:
    if payment.sent_at or payment.status not in Payment.UNSETTLED:  # another process has decided
        return Admission(payment)
    if isinstance(outcome, ArgosError):
        return Admission(payment, outcome)
    try:
        limits.check_card(cart_pk, outcome.fingerprint, is_saved_card=bool(payment.stripe_customer))
        drops.admit_payment(payment.pk)
    except ArgosError as refusal:
        return Admission(payment, refusal)
    limits.add_pending_payment(outcome.fingerprint)
    payment.card_fingerprint, payment.card_last_four = outcome.fingerprint, outcome.last_four
    payment.sent_at = timezone.now()
    payment.save(update_fields=["card_fingerprint", "card_last_four", "sent_at"])
    return Admission(payment)


def record_stripe_results(results: list[StripeResult]) -> list[ArgosError | None]:
    """Store each intent, then settle its payment or schedule the next poll, less often as the payment ages."""
    lock_orders(result.payment.order_id for result in results)
    now, final_results = timezone.now(), []
    for payment, authorization, request_id in results:
        poll_interval = min(max((now - (payment.sent_at or now)) / 3, MIN_POLL_INTERVAL), MAX_POLL_INTERVAL)
        values = {"reference": authorization.reference} if authorization.reference else {}
        Payment.objects.filter(pk=payment.pk, status__in=Payment.UNSETTLED).update(
            client_secret=authorization.client_secret, resume_at=now + poll_interval, **values
        )
        if (status := PAYMENT_STATUSES.get(authorization.result, Payment.Status.PENDING)) not in Payment.UNSETTLED:
            final_results.append(PaymentResult(payment.order_id, payment.key, status, "Stripe", request_id))
    errors = _settle_payments(final_results)
    return [errors.get(result.payment.key) for result in results]


def _settle_payments(results: list[PaymentResult]) -> dict[str, ArgosError]:
    """Return the errors by payment key."""
    outcomes = zip(results, record_payment_results(results) if results else [], strict=True)
    return {result.payment_key: outcome for result, outcome in outcomes if isinstance(outcome, ArgosError)}


def renew_leases(payment_ids: list[int]) -> list[None]:
    payments = Payment.objects.filter(pk__in_integers=payment_ids, resume_at__isnull=False)
    payments.update(resume_at=timezone.now() + LEASE_PERIOD)
    return [None] * len(payment_ids)


@receiver(stripe_event_received)
def schedule_poll(event_type: str, payment_intent_id: str, **kwargs: Any) -> None:
    if event_type.startswith("payment_intent."):
        Payment.objects.filter(reference=payment_intent_id, resume_at__isnull=False).update(resume_at=timezone.now())
