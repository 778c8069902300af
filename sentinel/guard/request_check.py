"""The guard, which runs in the event loop. Refusing a banned client needs no database or Redis call."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from wsgiref.types import WSGIEnvironment

from django.conf import settings
from django.db import close_old_connections

from argos_site.api.requests import get_client_address, get_redacted_path
from argos_site.core.addresses import Address
from argos_site.core.errors import ArgosError, BannedError, UnavailableError
from argos_site.db.batching import Batcher, BatchThread
from argos_site.runtime import counters
from sentinel.bans.cache import BanStatus, ban_cache
from sentinel.guard import staff
from sentinel.guard.cross_site import Initiator, get_initiator
from sentinel.guard.forwarded import CHECK_PATH, find_call_error
from sentinel.rules import enforcement
from sentinel.rules.cache import rule_cache
from sentinel.rules.decision import Decision, GuardRequest, evaluate_requests
from sentinel.rules.request_types import INVALID_REQUEST_STATUSES, get_purchase_type, is_asset, is_cart_request
from sentinel.windows.local import RuleIncrement
from sentinel.windows.store import get_windows


class ThrottledError(ArgosError):
    status, code = 429, "rate_limited"


class CrossSiteError(ArgosError):
    status, code = 403, "cross_site"


async def check_request(environ: WSGIEnvironment) -> ArgosError | None:
    """Count the request, and return the error to refuse it with, or None to serve it."""
    if environ["PATH_INFO"] == CHECK_PATH and not find_call_error(environ):
        return None  # the view checks the request that the call describes
    return await check_client_request(environ)


async def check_client_request(environ: WSGIEnvironment) -> ArgosError | None:
    now, address = time.time(), get_client_address(environ)
    ban_status, retry_after_seconds = ban_cache.get_status(address, now), 0.0
    if ban_status.ends_at <= now:
        initiator = get_initiator(environ)
        if initiator is Initiator.OTHER_SITE and not is_asset(environ["REQUEST_METHOD"], environ["PATH_INFO"]):
            return CrossSiteError("Cross-site requests are refused, unless their origin is in ARGOS_CORS_ORIGINS.")
        request = _build_request(environ, now, ban_status, initiator)
        if not (retry_after_seconds := await _apply_rules(environ, request)):
            return None
        ban_status = ban_cache.get_status(address, now := time.time())  # this request may have caused a ban
    error: ArgosError
    if ban_status.ends_at > now and not _is_exempt_from_ban(environ, address, now):
        counters.count_refusal("banned", address.client)
        error = BannedError(f"Your address is banned. Quote reference {ban_status.reference} to support.")
        error.retry_after = math.ceil(ban_status.ends_at - now)
    elif retry_after_seconds:
        counters.count_refusal("throttled", address.client)
        error = ThrottledError("Too many requests. Slow down.")
        error.retry_after = math.ceil(retry_after_seconds)
    else:
        return None
    return error


async def count_client_error(environ: WSGIEnvironment, status: int) -> None:
    """Count a request that `check_request` admitted, and that its view answered with the 4xx `status`."""
    if status in INVALID_REQUEST_STATUSES:
        now = time.time()
        ban_status = ban_cache.get_status(get_client_address(environ), now)
        request = _build_request(environ, now, ban_status, get_initiator(environ))
        request.is_invalid = True
        if is_cart_request(request.method, request.path) or get_purchase_type(request.method, request.path):
            await _apply_rules(environ, request)


def _build_request(environ: WSGIEnvironment, now: float, ban_status: BanStatus, initiator: Initiator) -> GuardRequest:
    return GuardRequest(
        get_client_address(environ),
        now,
        environ["REQUEST_METHOD"].upper(),  # as Django does
        environ["PATH_INFO"],
        ban_status,
        environ.get("HTTP_IDEMPOTENCY_KEY", ""),
        initiator is not Initiator.CLIENT,
    )


async def _apply_rules(environ: WSGIEnvironment, request: GuardRequest) -> float:
    """Evaluate the request and enforce its violations. Return the retry-after seconds, or 0 to serve it."""
    if not get_purchase_type(request.method, request.path) and staff.has_admin_key(environ):
        return 0
    try:
        decision = await _redis_evaluator.submit(request) if settings.REDIS_URL else _evaluate_batch([request])[0]
    except UnavailableError as error:
        return error.retry_after
    if violations := list(filter(enforcement.needs_enforcement, decision.violations)):
        user_agent = environ.get("HTTP_USER_AGENT", "")[:200]
        for violation in violations:
            violation.evidence = f"{request.method} {get_redacted_path(environ)!r} by {user_agent!r}"
        with suppress(UnavailableError):  # without the database, the client gets 429 instead of a ban
            await _enforcer.submit(violations)
    return decision.retry_after_seconds


def _evaluate_batch(requests: list[GuardRequest]) -> list[Decision]:
    return evaluate_requests(requests, rules=rule_cache.rules, windows=get_windows())


def _enforce_batch(violation_lists: list[Sequence[RuleIncrement]]) -> list[None]:
    try:
        enforcement.enforce_violations(violation for violations in violation_lists for violation in violations)
    finally:
        close_old_connections()
    return [None] * len(violation_lists)


def _is_exempt_from_ban(environ: WSGIEnvironment, address: Address, now: float) -> bool:
    if get_purchase_type(environ["REQUEST_METHOD"].upper(), environ["PATH_INFO"]):
        return False
    return staff.is_staff(environ) or staff.admit_login_request(environ, address, now)


_redis_evaluator = Batcher[GuardRequest, Decision](_evaluate_batch, thread=BatchThread("Redis windows"))
_enforcer = Batcher[Sequence[RuleIncrement], None](_enforce_batch, thread=BatchThread("rule enforcement"))
