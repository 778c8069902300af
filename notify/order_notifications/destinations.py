"""The configured destinations. Each has its own sender thread, so that a slow one delays no other."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from django.conf import settings

from argos_site.runtime.loops import Loop
from notify.mail.buyers import MAIL_DESTINATION
from notify.mail.sending import send_due_mails
from notify.webhooks.endpoints import get_endpoints
from notify.webhooks.sending import send_due_webhooks

POLL_SECONDS = 1


def get_senders() -> dict[str, Callable[[], bool]]:
    """Return a function per destination that attempts one batch, and returns whether to attempt the next at once."""
    senders: dict[str, Callable[[], bool]] = {MAIL_DESTINATION: send_due_mails} if settings.EMAIL_URL else {}
    return senders | {name: partial(send_due_webhooks, endpoint) for name, endpoint in get_endpoints().items()}


def describe_destination(destination: str) -> str:
    if destination not in get_senders():
        return f"{destination} (no longer configured)"
    if endpoint := get_endpoints().get(destination):
        return f"{destination} (URL number {endpoint.number} in ARGOS_WEBHOOK_URLS)"
    return destination


@contextmanager
def run_order_senders() -> Iterator[None]:
    with ExitStack() as stack:
        for destination, send_batch in get_senders().items():
            stack.enter_context(Loop(f"The sender to {destination}", send_batch, interval=POLL_SECONDS))
        yield
