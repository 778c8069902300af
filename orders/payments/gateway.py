"""The result that every payment provider returns, and the client of the plain card authoriser."""

import logging
from decimal import Decimal
from enum import Enum, auto
from importlib import import_module

from django.conf import settings
lazy import aiohttp

from argos_site.core.errors import UnavailableError
from argos_site.core.json import encode_json
from argos_site.runtime.http_client import get_http_session
from orders.payments.cards import Card

logger = logging.getLogger(__name__)

AUTHORIZE_PATH = "/credit-card-authorizer/authorize"


class AuthorizationResult(Enum):
    APPROVED = auto()
    DECLINED = auto()
    INVALID_CARD = auto()
    PENDING = auto()  # Stripe waits for the buyer or the bank
    NOT_PROCESSED = auto()  # certainly not charged
    UNKNOWN = auto()  # possibly charged


_RESULTS_BY_STATUS = {
    200: AuthorizationResult.APPROVED,
    400: AuthorizationResult.INVALID_CARD,
    402: AuthorizationResult.DECLINED,
    **dict.fromkeys((401, 403, 404, 405, 429), AuthorizationResult.NOT_PROCESSED),
}


async def authorize_card(card: Card, *, amount: Decimal, currency: str, key: str) -> AuthorizationResult:
    """Send one request, return within ARGOS_AUTHORIZER_SECONDS, and never raise."""
    seconds = settings.ARGOS_AUTHORIZER_SECONDS
    try:
        async with get_http_session().post(
            settings.ARGOS_AUTHORIZER_URL.rstrip("/") + AUTHORIZE_PATH,
            data=encode_json({"credit_card_number": card.format_for_authorizer()}),
            headers={
                "Content-Type": "application/json",
                "X-Amount": str(amount),
                "X-Currency": currency,
                "Idempotency-Key": key,
            },
            # Connecting has its own, shorter timeout, because only then is the card known not to be charged.
            timeout=aiohttp.ClientTimeout(total=seconds, connect=seconds / 2, ceil_threshold=seconds + 1),
            allow_redirects=False,
        ) as response:
            status = response.status
    except (aiohttp.ClientError, TimeoutError) as error:
        logger.error("The authoriser did not respond: %s", type(error).__name__)  # its text may quote the reply
        was_sent = not isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        return AuthorizationResult.UNKNOWN if was_sent else AuthorizationResult.NOT_PROCESSED
    if status not in (200, 400, 402):
        logger.error("The authoriser responded with status %d", status)
    return _RESULTS_BY_STATUS.get(status, AuthorizationResult.UNKNOWN)


def check_authorizer_configured() -> None:
    if not settings.ARGOS_AUTHORIZER_URL:
        logger.error("A checkout was refused because ARGOS_AUTHORIZER_URL is not set.")
        raise UnavailableError("This shop cannot take payments yet.")


def import_client_libraries() -> None:
    """They are imported lazily, which would otherwise block the event loop during the first checkout."""
    if settings.ARGOS_AUTHORIZER_URL or settings.STRIPE_SECRET_KEY:
        import_module("aiohttp")
    if settings.STRIPE_SECRET_KEY:
        import_module("stripe")
