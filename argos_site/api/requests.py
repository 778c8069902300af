"""Reads the client address and the path from a request's WSGI environ. Views pass `request.META`."""

import re
from wsgiref.types import WSGIEnvironment

from django.conf import settings

from argos_site.core.addresses import Address, resolve_client_address

IS_HEAD = "argos.is_head"  # in the environ of a HEAD request, which views see as GET


def get_client_address(environ: WSGIEnvironment) -> Address:
    address: Address | None = environ.get("argos.address")
    if address is None:
        address = environ["argos.address"] = resolve_client_address(
            environ.get("REMOTE_ADDR", ""), environ.get("HTTP_X_FORWARDED_FOR"), settings.ARGOS_TRUSTED_PROXIES
        )
    return address


def get_redacted_path(environ: WSGIEnvironment) -> str:
    """Return the path for logs and evidence: truncated, and without any number long enough to be a cart's id."""
    return re.sub(r"[0-9]{10,}", "...", environ["PATH_INFO"][:200])
