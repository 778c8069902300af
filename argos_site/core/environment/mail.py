"""Parsers for EMAIL_URL, the recipients and the sender."""

import re
from email.headerregistry import Address
from email.utils import unquote
from typing import Any, Literal

from django.core.exceptions import ValidationError
from django.core.validators import EmailValidator

from argos_site.core.environment.urls import Url, is_loopback_host, parse_query, split_address, split_url
from argos_site.core.environment.values import parse_boolean

type Encryption = Literal["starttls", "implicit"]

SMTP_TIMEOUT_SECONDS = 10

_ENCRYPTION_BY_SCHEME: dict[str, Encryption | None] = {
    "smtp+tls": "starttls",
    "smtps": "implicit",
    "smtp+ssl": "implicit",
    "smtp": None,
}
_ENCRYPTION_BY_PARAMETER: dict[str, Encryption] = {
    "tls": "starttls",
    "email_use_tls": "starttls",
    "ssl": "implicit",
    "email_use_ssl": "implicit",
}
_DEFAULT_PORTS: dict[Encryption | None, int] = {None: 25, "starttls": 587, "implicit": 465}
_STARTTLS_PORTS = (25, 587, 2525, 2587)

# email.utils.getaddresses accepts only commas as separators, and does not report which item is invalid.
_QUOTED_NAME = r'"(?:[^"\\\n]|\\.)*"'
_RECIPIENT = re.compile(
    rf"""(?: (?:{_QUOTED_NAME}|[^"<>@,;\n])* <(?P<enclosed>[^<>]*)>
           | (?P<bare>[^\s,;]+) (?:\s+\([^()@]*\))? )""",
    re.VERBOSE,
)
_SENDER = re.compile(rf'(?P<name>{_QUOTED_NAME}\s*|[^"<>@\n]*)<(?P<address>[^<>]*)>')


def parse_mailer(text: str) -> dict[str, Any]:
    """Return a `MAILERS` entry that sends a password unencrypted only to loopback."""
    url = split_url(text, (*_ENCRYPTION_BY_SCHEME, "consolemail"))
    if url.scheme == "consolemail":
        return {"BACKEND": "django.core.mail.backends.console.EmailBackend", "OPTIONS": {}}
    host, port = split_address(url.address)
    host = host or "localhost"
    if url.path not in ("", "/"):
        raise ValueError("expected a URL without a path")
    is_encryption_required = bool(url.password) and not is_loopback_host(host)
    encryption = _get_requested_encryption(url, is_required=is_encryption_required)
    port = port or _DEFAULT_PORTS[encryption]
    if is_encryption_required:
        encryption = encryption or "starttls"
    if url.scheme == "smtps" and port in _STARTTLS_PORTS:
        raise ValueError(f"smtps:// is implicit TLS, but port {port} uses STARTTLS; replace smtps:// with smtp+tls://")
    if encryption == "starttls" and port == _DEFAULT_PORTS["implicit"]:
        raise ValueError(f"port {port} uses implicit TLS, not STARTTLS; start the URL with smtps://")
    return {
        "BACKEND": "django.core.mail.backends.smtp.EmailBackend",
        "OPTIONS": {
            "host": host,
            "port": port,
            "username": url.username,
            "password": url.password,
            "use_tls": encryption == "starttls",
            "use_ssl": encryption == "implicit",
            "timeout": SMTP_TIMEOUT_SECONDS,
        },
    }


def _get_requested_encryption(url: Url, *, is_required: bool) -> Encryption | None:
    enabled = {_ENCRYPTION_BY_SCHEME[url.scheme]} - {None}
    disabled = set()
    for name, value in parse_query(url.query.lower(), _ENCRYPTION_BY_PARAMETER).items():
        try:
            is_enabled = parse_boolean(value)
        except ValueError:
            raise ValueError(f"expected true or false for the query parameter {name!r}") from None
        if is_enabled:
            enabled.add(_ENCRYPTION_BY_PARAMETER[name])
        else:
            disabled.add(_ENCRYPTION_BY_PARAMETER[name])
    if len(enabled) > 1 or enabled & disabled:
        raise ValueError("the TLS options conflict; use smtp+tls:// (STARTTLS) or smtps:// (implicit TLS) alone")
    if is_required and not enabled and "starttls" in disabled:
        raise ValueError("the password would be sent unencrypted; use smtp+tls:// or smtps://, without tls=false")
    return enabled.pop() if enabled else None


def parse_recipients(text: str) -> list[str]:
    """Return the distinct addresses, without display names. Commas, semicolons or spaces separate them."""
    addresses = [(match["enclosed"] or match["bare"] or "").strip() for match in _RECIPIENT.finditer(text)]
    for index, address in enumerate(addresses or [""], start=1):
        if not _is_valid_address(address, local_domain="localhost"):
            raise ValueError(f'expected ops@example.com or "Name" <ops@example.com> in item {index}')
    return list(dict.fromkeys(addresses))


def parse_sender(text: str) -> str:
    """Return one mailbox, with its display name quoted where the From header needs it."""
    match = _SENDER.fullmatch(text)
    name, address = (unquote(match["name"].strip()), match["address"].strip()) if match else ("", text)
    username, _, domain = address.rpartition("@")
    if not _is_valid_address(address, local_domain=domain if re.fullmatch(r"[\w-]+", domain) else "localhost"):
        raise ValueError('expected one address, such as shop@example.com or "Name" <shop@example.com>')
    return str(Address(name, unquote(username), domain))


def _is_valid_address(address: str, *, local_domain: str) -> bool:
    try:
        EmailValidator(allowlist=[local_domain])(address)
    except ValidationError:
        return False
    return True
