"""Signs and posts order webhooks. An error's text contains neither the URL nor the response body."""

import asyncio
from collections.abc import Sequence

from django.conf import settings
from django.utils import timezone
lazy import aiohttp
lazy from standardwebhooks import Webhook

from argos_site.api.public_order import PublicOrder
from argos_site.bus.order_events import OrderStep, OrderUpdated
from argos_site.core.json import encode_json
from argos_site.runtime.event_loop import run_coroutine
from argos_site.runtime.http_client import get_http_session
from notify.models import OrderNotification
from notify.order_notifications.attempts import claim_notifications, record_failures, record_successes
from notify.retries import DeliveryError
from notify.webhooks.endpoints import Endpoint

WEBHOOK_STEPS = [OrderStep.PLACED, OrderStep.SHIPPED, OrderStep.CANCELLED, OrderStep.REFUNDED]
TIMEOUT_SECONDS = 10

type Request = tuple[bytes, dict[str, str]]  # body and headers


def is_webhook_due(event: OrderUpdated) -> bool:
    """A receiver never learns of an order that was not placed."""
    return event.step in WEBHOOK_STEPS and event.order.placed_at is not None


def send_due_webhooks(endpoint: Endpoint) -> bool:
    """Post one batch concurrently. Return whether to post the next at once, which is False if all failed."""
    if not (notifications := claim_notifications(endpoint.name)):
        return False
    requests, failures = {}, []
    for notification in notifications:
        try:
            requests[notification] = _build_request(notification)
        except Exception as error:  # one invalid row must not block its batch
            failures.append((notification, DeliveryError(f"Building the body raised {type(error).__name__}")))
    outcomes = dict(zip(requests, run_coroutine(_post_requests(endpoint, list(requests.values()))), strict=True))
    record_successes([notification for notification, outcome in outcomes.items() if outcome is None])
    record_failures(failures + [(notification, outcome) for notification, outcome in outcomes.items() if outcome])
    return None in outcomes.values()


def _build_request(notification: OrderNotification) -> Request:
    event, webhook_id, now = notification.decode_event(), f"msg_{notification.event_id}", timezone.now()
    order = PublicOrder.from_snapshot(event.order).model_dump()
    body = encode_json({"type": f"order.{event.step}", "timestamp": event.occurred_at, "data": order})
    return body, {
        "content-type": "application/json",
        "webhook-id": webhook_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(settings.ARGOS_WEBHOOK_SECRET).sign(webhook_id, now, body),
    }


async def _post_requests(endpoint: Endpoint, requests: Sequence[Request]) -> list[DeliveryError | None]:
    return await asyncio.gather(*(_post_request(endpoint, *request) for request in requests))


async def _post_request(endpoint: Endpoint, body: bytes, headers: dict[str, str]) -> DeliveryError | None:
    try:
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            # A redirect would send personal data to a host that the shop did not configure.
            get_http_session().post(endpoint.url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            if 200 <= response.status < 300:
                return None
            retry_after = response.headers.get("Retry-After", "")
            delay_seconds = float(retry_after) if retry_after.isdecimal() else 0
            return DeliveryError(f"HTTP {response.status}", retry_after_seconds=delay_seconds)
    except (aiohttp.ClientError, OSError, ValueError) as error:  # TimeoutError is an OSError
        return DeliveryError(type(error).__name__)
