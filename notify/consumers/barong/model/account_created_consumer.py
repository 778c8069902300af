from typing import Any
from urllib.parse import quote

import msgspec
from django.conf import settings

from argos_site.bus.delivery import Reject
from notify.mail.accounts import parse_record, send_account_mail


class _Account(msgspec.Struct):
    email: str
    confirmation_token: str | None = None


class AccountCreatedConsumer:
    """Barong 1.x: asks a new user to verify their address."""

    routing_key = "account.created"
    atomic = False  # no database lock is held during the SMTP call

    def call(self, event: dict[str, Any]) -> None:
        account = parse_record(event.get("record"), _Account)
        if not account.confirmation_token:
            return  # it was created already confirmed
        if "#{token}" not in settings.EMAIL_CONFIRMATION_URL_TEMPLATE:
            raise Reject("Set EMAIL_CONFIRMATION_URL_TEMPLATE to a URL with #{token} in it, then replay this message.")
        link = settings.EMAIL_CONFIRMATION_URL_TEMPLATE.replace("#{token}", quote(account.confirmation_token, safe=""))
        send_account_mail("verification", to=account.email, link=link, record=event["record"])
