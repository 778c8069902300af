import base64
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error
from django.core.exceptions import ImproperlyConfigured

from argos_site.core.environment.urls import ENCODING_ADVICE
from notify.channels.transports import APPRISE_MAIL_SERVICE, find_unencrypted_urls, get_transports

MIN_SECRET_BYTES = 24  # as Standard Webhooks specifies


def check_channels(**kwargs: Any) -> list[CheckMessage]:
    errors: list[CheckMessage] = []
    if settings.ARGOS_ALERT_EMAILS and not settings.EMAIL_URL:
        hint = "Set EMAIL_URL, as in smtp+tls://user:password@mail.example.com:587."
        errors.append(Error("ARGOS_ALERT_EMAILS is set, but no mail server is.", hint=hint, id="notify.E001"))
    for number, service_name in find_unencrypted_urls():
        if service_name == APPRISE_MAIL_SERVICE:
            message = f"URL number {number} in ARGOS_NOTIFY_URLS would send a mail password unencrypted."
            errors.append(Error(message, hint="Use mailtos://, without mode=insecure.", id="notify.E006"))
    try:
        get_transports()
    except ImproperlyConfigured as error:
        hint = f"Use the format in Apprise's documentation, and {ENCODING_ADVICE}."
        errors.append(Error(str(error), hint=hint, id="notify.E003"))
    return errors


def check_webhooks(**kwargs: Any) -> list[CheckMessage]:
    errors: list[CheckMessage] = []
    if settings.ARGOS_WEBHOOK_URLS and not _is_valid_secret(settings.ARGOS_WEBHOOK_SECRET):
        message = f"ARGOS_WEBHOOK_URLS needs an ARGOS_WEBHOOK_SECRET of at least {MIN_SECRET_BYTES} bytes in base64."
        errors.append(Error(message, hint='Generate one: echo "whsec_$(openssl rand -base64 32)"', id="notify.E005"))
    return errors


def _is_valid_secret(secret: str) -> bool:
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        return len(base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)) >= MIN_SECRET_BYTES
    except ValueError:
        return False
