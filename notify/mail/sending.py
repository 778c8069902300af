"""Sends buyers' mails, a batch per SMTP connection. An error's text contains no address and no server reply."""

import re
import smtplib
import time
from collections import deque

from django.core.mail import mailers
from django.core.mail.backends.base import BaseEmailBackend

from notify.channels.transports import translate_mail_errors
from notify.mail.buyers import MAIL_DESTINATION, render_mail
from notify.models import OrderNotification
from notify.order_notifications.attempts import claim_notifications, record_failures, record_successes
from notify.retries import LEASE_DURATION, DeliveryError, release_leases

# No mail starts later than this after the claim, so that its lease does not expire while it is being sent.
MAX_BATCH_SECONDS = LEASE_DURATION.total_seconds() / 3
RECIPIENT_DEFERRED = "The recipient was deferred"

_INVALID_RECIPIENT_CODES = {501, 550, 551, 552, 553}
_POLICY_REPLY = re.compile(rb"\b5\.7\.\d|relay|sender|auth", re.IGNORECASE)  # the shop's fault, whatever the code


def send_due_mails() -> bool:
    """Send one batch. Return whether to send the next at once, which is False after a connection error."""
    if not (remaining := deque(claim_notifications(MAIL_DESTINATION))):
        return False
    deadline, failures, is_server_usable = time.monotonic() + MAX_BATCH_SECONDS, [], True
    is_connected = False
    try:
        with translate_mail_errors(), mailers.default as mailer:
            is_connected = True
            while remaining:
                if error := _send_mail(mailer, remaining[0]):
                    failures.append((remaining[0], error))
                remaining.popleft()
                if time.monotonic() > deadline:
                    break
    except DeliveryError as connection_error:
        # A disconnection counts against the current mail only, in case that mail causes it.
        failed_count = min(1, len(remaining)) if is_connected else len(remaining)
        failures += [(remaining.popleft(), connection_error) for _ in range(failed_count)]
        is_server_usable = False
    record_failures(failures)
    release_leases(OrderNotification.objects.filter(pk__in=[notification.pk for notification in remaining]))
    return is_server_usable


def _send_mail(mailer: BaseEmailBackend, notification: OrderNotification) -> DeliveryError | None:
    """Return an error that affects only this mail, and raise one that affects the connection."""
    try:
        message = render_mail(notification.decode_mail_event(), event_id=notification.event_id)
    except Exception as error:  # a shop's template can raise anything
        return DeliveryError(f"The template for the step {notification.step} raised {type(error).__name__}")
    try:
        mailer.send_messages([message])
    except smtplib.SMTPRecipientsRefused as error:
        [(code, reply)] = error.recipients.values()
        if code not in _INVALID_RECIPIENT_CODES or _POLICY_REPLY.search(reply):
            return DeliveryError(f"{RECIPIENT_DEFERRED if code in (450, 452) else type(error).__name__} {code}")
        _record_refusal(notification, f"{type(error).__name__} {code}")
    except smtplib.SMTPDataError as error:
        return DeliveryError(f"{type(error).__name__} {error.smtp_code}")
    except ValueError as error:
        return DeliveryError(f"A header or address is not valid ({type(error).__name__})")
    else:
        record_successes([notification])  # not per batch, so that a crash repeats at most one mail
    return None


def _record_refusal(notification: OrderNotification, reason: str) -> None:
    row = OrderNotification.objects.filter(pk=notification.pk)
    row.update(status=OrderNotification.Status.REFUSED, error=reason, event_body=b"")
