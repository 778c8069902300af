"""Builds one transport per configured channel, without a query. Errors never include a URL or a response body."""

import hashlib
import smtplib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Protocol

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage, mailers
lazy import apprise  # uses 20 MB per process, and is needed only with ARGOS_NOTIFY_URLS

from argos_site.core.environment.urls import is_loopback_host
from notify.channels.notifications import Notification
from notify.channels.services import TRANSPORT_CLASSES, AppriseTransport
from notify.retries import DeliveryError

APPRISE_MAIL_SERVICE = "E-Mail"


class Transport(Protocol):
    tracks_incidents: bool  # whether the service keeps an alert open until it receives a resolution

    def send(self, notification: Notification) -> None:
        """Raise `DeliveryError`, within the transport's timeout, if the notification may not have arrived."""


class RecipientsRefusedError(DeliveryError):
    """The mail server refused `recipients`. `is_partial` means that other recipients have the message."""

    def __init__(self, reasons: dict[str, str], *, is_partial: bool) -> None:
        super().__init__("; ".join(f"{reason} for {recipient}" for recipient, reason in reasons.items()))
        self.recipients, self.is_partial = list(reasons), is_partial


@contextmanager
def translate_mail_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:  # smtplib's errors are OSErrors
        raise DeliveryError(_describe_mail_error(error)) from None


def _describe_mail_error(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return " ".join([type(error).__name__, *sorted({str(code) for code, _ in error.recipients.values()})])
    return f"{type(error).__name__} {getattr(error, 'smtp_code', '')}".strip()


class EmailTransport:
    tracks_incidents = False

    def __init__(self, recipients: Sequence[str]) -> None:
        self._recipients = list(recipients)

    def send(self, notification: Notification) -> None:
        """Use one envelope per recipient, because Django ignores a refusal if any other recipient is accepted."""
        subject, body = f"[Argos] {notification.title}", notification.truncate_to(10_000, include_title=False)
        headers, reasons = {"To": ", ".join(self._recipients)}, {}
        recipients = [address for address in self._recipients if address in (notification.recipients or [address])]
        with translate_mail_errors(), mailers.default as mailer:
            for recipient in recipients:
                try:
                    mailer.send_messages([EmailMessage(subject, body, to=[recipient], headers=headers)])
                except (smtplib.SMTPRecipientsRefused, smtplib.SMTPDataError) as error:
                    reasons[recipient] = _describe_mail_error(error)
        if reasons:
            raise RecipientsRefusedError(reasons, is_partial=len(reasons) < len(self._recipients))


def get_transports() -> dict[str, Transport]:
    """Return the transports by default name: `email`, or the URL's scheme, numbered if it repeats (`slack-2`)."""
    return _build_transports(tuple(settings.ARGOS_ALERT_EMAILS), tuple(settings.ARGOS_NOTIFY_URLS))


def get_fingerprints() -> dict[str, str]:
    """Return each transport's identity, by default name. Unlike the name, it is independent of the URL's index."""
    email = {"email": "email"} if settings.ARGOS_ALERT_EMAILS else {}
    urls = _name_urls(settings.ARGOS_NOTIFY_URLS)
    return email | {name: hash_url(url) for name, url in urls.items()}


def find_unencrypted_urls() -> Iterator[tuple[int, str]]:
    """Yield the number and service name of each Apprise URL that sends a password unencrypted to another host."""
    for number, url in enumerate(settings.ARGOS_NOTIFY_URLS, start=1):
        service = apprise.Apprise.instantiate(url)
        if service is None or not service.password:
            continue
        if service.service_name == APPRISE_MAIL_SERVICE:
            host, is_unencrypted = service.smtp_host, service.secure_mode == "insecure"
        else:  # a service with only one scheme is a hosted HTTPS API
            host, is_unencrypted = service.host, service.protocol and service.secure_protocol and not service.secure
        if is_unencrypted and not is_loopback_host(host.strip("[]")):
            yield number, str(service.service_name)


@lru_cache(maxsize=1)
def _build_transports(emails: tuple[str, ...], urls: tuple[str, ...]) -> dict[str, Transport]:
    transports: dict[str, Transport] = {"email": EmailTransport(emails)} if emails else {}
    for name, url in _name_urls(urls).items():
        if (service := apprise.Apprise.instantiate(url)) is None:
            url_number = urls.index(url) + 1
            raise ImproperlyConfigured(f"URL number {url_number} in ARGOS_NOTIFY_URLS is not a valid Apprise URL.")
        transports[name] = TRANSPORT_CLASSES.get(str(service.service_name), AppriseTransport)(url)
    return transports


def _name_urls(urls: Sequence[str]) -> dict[str, str]:
    """A repeated URL keeps only its first name."""
    names: dict[str, str] = {}
    scheme_counts = Counter(["email"] if settings.ARGOS_ALERT_EMAILS else [])
    for url in urls:
        scheme = url.partition("://")[0].lower()
        scheme_counts[scheme] += 1
        names.setdefault(url, scheme if scheme_counts[scheme] == 1 else f"{scheme}-{scheme_counts[scheme]}")
    return {name: url for url, name in names.items()}


@lru_cache
def hash_url(url: str) -> str:
    """Use a password hash, since `url` may contain a password. The salt is constant so that all hosts agree."""
    return hashlib.scrypt(url.encode(), salt=b"argos channel", n=2**14, r=8, p=1, dklen=16).hex()
