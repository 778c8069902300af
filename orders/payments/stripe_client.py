"""Sends every request to Stripe within its rate limits, and converts amounts to and from its minor units."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from django.conf import settings
lazy import aiohttp
lazy import stripe

from argos_site.core.currencies import get_decimal_places
from argos_site.core.errors import InvalidInputError, UnavailableError
from argos_site.runtime.http_client import get_http_session
from orders.payments.rate_limiter import RateLimiter

REQUEST_TIMEOUT_SECONDS = 20
RATE_LIMIT_UTILIZATION = 0.95  # the rest absorbs network jitter
RATE_LIMIT_RETRY_SECONDS = (0.5, 1, 2, 4)
PAGE_SIZE = 100

_WHOLE_UNIT_CURRENCIES = {"ISK", "UGX"}  # Stripe takes two decimals, which must be 00


def to_minor_units(amount: Decimal, currency: str) -> int:
    """Convert to Stripe's integer. Raise InvalidInputError if `currency` cannot represent `amount`."""
    minor_units = amount.scaleb(_get_exponent(currency))
    if minor_units % (100 if currency.upper() in _WHOLE_UNIT_CURRENCIES else 1):
        raise InvalidInputError(f"The amount {amount} has more decimal places than {currency.upper()} allows.")
    return int(minor_units)


def from_minor_units(minor_units: int, currency: str) -> Decimal:
    return Decimal(minor_units).scaleb(-_get_exponent(currency))


def _get_exponent(currency: str) -> int:
    return 2 if currency.upper() in _WHOLE_UNIT_CURRENCIES else get_decimal_places(currency)


def check_stripe_configured() -> None:
    if not settings.STRIPE_SECRET_KEY:
        raise UnavailableError("This shop cannot use Stripe, because STRIPE_SECRET_KEY is not set.")


def describe_error(error: Exception) -> str:
    """Omit Stripe's own message, which can quote the request or part of the API key."""
    if isinstance(error, stripe.StripeError):
        return f"{type(error).__name__} (HTTP status {error.http_status}, code {error.code})"
    return str(error)


async def call_stripe[Result](
    send_request: Callable[[stripe.StripeClient], Awaitable[Result]], *, endpoint: str, priority: float = 0
) -> Result:
    """Send one request within the rate limits. `endpoint` names its own limit, such as "refunds.create".

    The lowest `priority` is sent first; checkouts pass their Unix time. Only a 429 is retried, so the caller handles
    `stripe.StripeError`, and UnavailableError if the database is down.
    """
    check_stripe_configured()
    retry_delays = iter(RATE_LIMIT_RETRY_SECONDS)
    while True:
        await _acquire_slot(endpoint, priority)
        try:
            return await send_request(
                _get_client(get_http_session(), settings.STRIPE_SECRET_KEY, settings.STRIPE_API_URL)
            )
        except (aiohttp.ClientError, TimeoutError) as error:  # the SDK does not wrap a failure in the response body
            raise stripe.APIConnectionError(f"Reading the response raised {type(error).__name__}.") from error
        except stripe.RateLimitError:
            if (delay := next(retry_delays, None)) is None:
                raise
        await asyncio.sleep(delay * random.uniform(0.5, 1.5))


async def iter_stripe_objects(resource: str, filters: dict[str, Any], *, priority: float) -> AsyncIterator[Any]:
    """Yield the objects of a list, such as "refunds", newest first. The SDK's paging would bypass the rate limiter."""
    parameters = {"limit": PAGE_SIZE, **filters}
    while True:
        page = await call_stripe(
            lambda client: getattr(client.v1, resource).list_async(parameters),
            endpoint=f"{resource}.list",
            priority=priority,
        )
        for item in page.data:
            yield item
        if not page.has_more:
            return
        parameters["starting_after"] = page.data[-1].id


async def _acquire_slot(endpoint: str, priority: float) -> None:
    loop = asyncio.get_running_loop()
    account_limit, endpoint_limit = settings.ARGOS_STRIPE_RATE_LIMIT, settings.ARGOS_STRIPE_ENDPOINT_RATE_LIMIT
    if endpoint_limit < account_limit:
        await _get_limiter(loop, f"stripe.{endpoint}", endpoint_limit).acquire_slot(priority=priority)
    await _get_limiter(loop, "stripe", account_limit).acquire_slot(priority=priority)


@cache
def _get_limiter(loop: asyncio.AbstractEventLoop, name: str, limit: int) -> RateLimiter:
    return RateLimiter(name, per_second=limit * RATE_LIMIT_UTILIZATION)


@lru_cache(maxsize=1)
def _get_client(session: aiohttp.ClientSession, secret_key: str, api_url: str) -> stripe.StripeClient:
    return stripe.StripeClient(
        secret_key,
        base_addresses={"api": api_url.rstrip("/")},
        max_network_retries=0,  # the SDK's retries would bypass the rate limiter
        http_client=stripe.AIOHTTPClient(aiohttp.ClientTimeout(total=REQUEST_TIMEOUT_SECONDS), session=session),
    )
