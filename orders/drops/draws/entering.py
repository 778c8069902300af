"""Checkout of a draw's products: start an entry, and save its card. Any process can resume an unfinished entry."""

import asyncio
import logging
from datetime import timedelta

from django.conf import settings
from django.utils import timezone
lazy import stripe

from argos_site.core.errors import (
    ArgosError,
    InvalidInputError,
    OutcomeUnknownError,
    RateLimitError,
    UnavailableError,
)
from argos_site.db.writer import WriteBatcher
from argos_site.runtime.event_loop import run_coroutine, start_task
from orders.checkout.reservation import CheckoutRequest
from orders.drops.draws import entries
from orders.drops.draws.entries import SetupResult
from orders.drops.draws.stripe_setup import CardSetup, save_card
from orders.drops.errors import DrawOverError
from orders.errors import CardBlockedError, PaymentDeclinedError
from orders.models import DrawEntry
from orders.payments.polling import claim_due_rows
from orders.payments.stripe_client import describe_error
from orders.payments.stripe_gateway import retrieve_card

logger = logging.getLogger(__name__)

Status = DrawEntry.Status

_entry_writer = WriteBatcher[CheckoutRequest, DrawEntry](entries.start_entries)
_card_writer = WriteBatcher[tuple[int, str], None](entries.admit_cards)
_setup_writer = WriteBatcher[SetupResult, DrawEntry](entries.record_card_setups)
_tasks: dict[str, asyncio.Task[DrawEntry | ArgosError]] = {}  # by entry key


async def enter_draw(request: CheckoutRequest) -> DrawEntry:
    """Wait up to ARGOS_AUTHORIZER_SECONDS for the card to be saved. A repeat asks Stripe for the current state."""
    entry = await _entry_writer.submit(request)
    if entry.status == Status.SAVING_CARD:
        task = _start_entry_task(entry)
        await asyncio.wait([task], timeout=settings.ARGOS_AUTHORIZER_SECONDS)
        if isinstance(outcome := task.result() if task.done() else entry, ArgosError):
            raise outcome
        entry = outcome
    if entry.status == Status.CARD_NOT_SAVED:
        raise PaymentDeclinedError
    if entry.status not in DrawEntry.OPEN:
        raise DrawOverError(entry.drop_id)
    return entry


def resume_entries() -> None:
    """Poll the entries that wait for 3-D Secure, and retry those that a failure or a dead process left unsaved."""

    async def start_tasks(due_entries: list[DrawEntry]) -> None:
        for entry in due_entries:
            _start_entry_task(entry)

    if settings.STRIPE_SECRET_KEY and (due_entries := claim_due_rows(DrawEntry, lease_period=entries.RESUME_INTERVAL)):
        run_coroutine(start_tasks(due_entries))


def _start_entry_task(entry: DrawEntry) -> asyncio.Task[DrawEntry | ArgosError]:
    if entry.key not in _tasks:
        _tasks[entry.key] = start_task(_process_entry(entry))
    return _tasks[entry.key]


async def _process_entry(entry: DrawEntry) -> DrawEntry | ArgosError:
    """Return the entry in its new state, or the reason for refusing its card."""
    try:
        try:
            setup = await _set_up_card(entry)
        except (InvalidInputError, CardBlockedError, RateLimitError) as refusal:
            await _setup_writer.submit(SetupResult(entry, CardSetup(Status.CARD_NOT_SAVED)))
            return refusal
        return await _setup_writer.submit(SetupResult(entry, setup))
    except UnavailableError, OutcomeUnknownError:
        return entry  # the database writer logs its own outage
    finally:
        del _tasks[entry.key]


async def _set_up_card(entry: DrawEntry) -> CardSetup:
    setup = CardSetup(Status.SAVING_CARD, entry.stripe_customer, entry.setup_intent, entry.client_secret)
    try:
        if not entry.card_fingerprint:
            card = await retrieve_card(entry.payment_method, priority=entry.created_at.timestamp())
            await _card_writer.submit((entry.pk, card.fingerprint))
        setup = await save_card(entry)
    except stripe.StripeError as error:
        logger.warning("Stripe failed for entry %d: %s", entry.pk, describe_error(error))
    is_expired = timezone.now() > entry.created_at + timedelta(seconds=settings.ARGOS_HOLD_SECONDS)
    if is_expired and setup.status == Status.SAVING_CARD:
        return setup._replace(status=Status.CARD_NOT_SAVED, client_secret="")
    return setup
