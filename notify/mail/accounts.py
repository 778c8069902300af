"""Account emails for Barong's events. The events contain tokens, so errors never include their values."""

import smtplib
from typing import Annotated, Any

import msgspec
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import send_mail
from django.core.validators import validate_email
from django.template.loader import render_to_string

from argos_site.bus.delivery import Reject
from notify.channels.transports import translate_mail_errors


class _User(msgspec.Struct):
    email: str


class _TokenRecord(msgspec.Struct):
    user: _User
    domain: Annotated[str, msgspec.Meta(pattern=r"^(https?://)?[\w.:-]+/?\Z")]
    token: str


def parse_record[T](fields: Any, record_type: type[T]) -> T:
    try:
        return msgspec.convert(fields, record_type)
    except msgspec.ValidationError as error:
        raise Reject(f"The event does not match Barong's schema: {error}") from None


def send_account_mail(template: str, *, to: str, **context: Any) -> None:
    """The template's first line is the subject."""
    if not settings.EMAIL_URL:
        raise Reject("There is no mail server. Set EMAIL_URL, then replay this message.")
    try:
        validate_email(to)
    except ValidationError:
        raise Reject("The recipient's email address is not valid.") from None
    subject, _, body = render_to_string(f"notify/account/{template}.txt", context).strip().partition("\n")
    with translate_mail_errors():
        try:
            send_mail(subject.strip(), f"{body.strip()}\n", None, [to])
        except smtplib.SMTPRecipientsRefused as error:
            if all(code >= 500 for code, _ in error.recipients.values()):
                raise Reject("The mail server permanently rejected the recipient's address.") from None
            raise


class TokenMailConsumer:
    """Sends Barong 2.x's token emails. Until partway through 2.3, events had their fields at the top level."""

    atomic = False  # no database lock is held during the SMTP call
    template: str

    def call(self, event: dict[str, Any]) -> None:
        fields = event.get("record", event)
        record = parse_record(fields, _TokenRecord)
        site = record.domain.rstrip("/") if "://" in record.domain else f"https://{record.domain.rstrip('/')}"
        send_account_mail(self.template, to=record.user.email, site=site, token=record.token, record=fields)
