"""The calls to Stripe that refunds and reconciliation need, and the fields that they read."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec
lazy import stripe

from orders.models import Refund
from orders.payments.stripe_client import call_stripe, from_minor_units, iter_stripe_objects, to_minor_units

KEY_METADATA = "argos_refund_key"

_REFUND_STATUSES = {"succeeded": Refund.Status.MADE, "failed": Refund.Status.FAILED, "canceled": Refund.Status.FAILED}


class StripeRecord(msgspec.Struct, kw_only=True):
    id: str
    status: str
    minor_units: int = msgspec.field(name="amount")
    currency: str
    created: int
    metadata: dict[str, Any] | None = None
    payment_intent: str | None = None

    @property
    def amount(self) -> Decimal:
        return from_minor_units(self.minor_units, self.currency)

    @property
    def created_at(self) -> datetime:
        return datetime.fromtimestamp(self.created, UTC)


class StripeRefund(StripeRecord, kw_only=True):
    failure_reason: str | None = None

    @property
    def key(self) -> str | None:
        """`Refund.key`, if Argos created this refund."""
        return (self.metadata or {}).get(KEY_METADATA)

    @property
    def local_status(self) -> Refund.Status:
        return _REFUND_STATUSES.get(self.status, Refund.Status.PENDING)


def get_dispute_statuses(disputes: Sequence[StripeRecord]) -> dict[str, str]:
    """Return the status of each PaymentIntent's newest dispute."""
    return {item.payment_intent: item.status for item in reversed(disputes) if item.payment_intent}


async def create_refund(refund: Refund) -> StripeRefund:
    """`refund.payment` must be loaded."""
    payment = refund.payment
    created = await call_stripe(
        lambda client: client.v1.refunds.create_async(
            {
                "payment_intent": payment.reference,
                "amount": to_minor_units(refund.amount, payment.currency),
                "metadata": {KEY_METADATA: refund.key},
            },
            {"idempotency_key": refund.key},
        ),
        endpoint="refunds.create",
        priority=time.time(),
    )
    return msgspec.convert(created.to_dict(), StripeRefund)


async def list_intents(*, since: datetime) -> list[StripeRecord]:
    return await _list_records("payment_intents", StripeRecord, since, {})


async def list_refunds(*, since: datetime | None = None, **filters: str) -> list[StripeRefund]:
    return await _list_records("refunds", StripeRefund, since, filters)


async def list_disputes(*, since: datetime | None = None, **filters: str) -> list[StripeRecord]:
    try:
        return await _list_records("disputes", StripeRecord, since, filters)
    except stripe.StripeError as error:
        if error.http_status == 404:  # a stand-in at STRIPE_API_URL may not implement disputes
            return []
        raise


async def _list_records[Record: StripeRecord](
    resource: str, record_type: type[Record], since: datetime | None, filters: dict[str, str]
) -> list[Record]:
    """Return the records newest first."""
    records: list[Record] = []
    async for item in iter_stripe_objects(resource, filters, priority=time.time()):
        record = msgspec.convert(item.to_dict(), record_type)
        if since and record.created < int(since.timestamp()):
            break
        records.append(record)
    return records
