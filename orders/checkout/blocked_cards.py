"""Blocks and unblocks cards. `card_admission` enforces the blocks."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from argos_site.audit import get_values, record_action, record_expiry
from argos_site.bus.events import CardBlockRequested
from argos_site.core.errors import InvalidFieldsError, NotFoundError
from orders.models import BlockedCard, Payment


@transaction.atomic
def block_card(
    *,
    order_id: int | None = None,
    fingerprint: str = "",
    seconds: int | None = None,
    reason: str = "",
    performed_by: str,
) -> BlockedCard:
    """Block the card with `fingerprint`, or the last one tried for `order_id`. Without `seconds`, it is permanent."""
    if (order_id is None) == (not fingerprint):
        raise InvalidFieldsError({"order_id": "expected exactly one of it and fingerprint"})
    payments = Payment.objects.exclude(card_fingerprint="")
    payments = payments.filter(card_fingerprint=fingerprint) if order_id is None else payments.filter(order_id=order_id)
    if (payment := payments.last()) is None:
        subject = f"fingerprint {fingerprint!r}" if fingerprint else f"order_id {order_id}"
        raise NotFoundError(f"There is no card payment with {subject}.")
    block = BlockedCard.objects.create(
        fingerprint=payment.card_fingerprint,
        last_four=payment.card_last_four,
        reason=reason,
        created_by=performed_by,
        expires_at=timezone.now() + timedelta(seconds=seconds) if seconds else None,
    )
    record_action("Blocked", block, new=get_values(block, ["expires_at"]))
    return block


@transaction.atomic
def unblock_card(*, fingerprint: str, performed_by: str) -> None:
    blocks = BlockedCard.objects.active().filter(fingerprint=fingerprint)
    record_expiry("Unblocked", blocks)
    if not blocks.update(expires_at=timezone.now(), unblocked_by=performed_by):
        raise NotFoundError(f"No card with fingerprint {fingerprint!r} is blocked.")


def apply_block_request(request: CardBlockRequested) -> None:
    """The duration runs from the violation, so a request from an old backlog blocks nothing."""
    if (seconds := int(request.seconds - (timezone.now() - request.occurred_at).total_seconds())) > 0:
        block_card(fingerprint=request.fingerprint, seconds=seconds, reason=request.reason, performed_by="sentinel")
