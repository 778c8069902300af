"""Reads the request that a proxy describes in a call to /sentinel/check."""

from wsgiref.types import WSGIEnvironment

from django.conf import settings

from argos_site.core.addresses import parse_address
from argos_site.core.errors import ArgosError, InvalidInputError
from sentinel.rules.request_types import normalize_path

CHECK_PATH = "/sentinel/check"


class UntrustedProxyError(ArgosError):
    status, code = 403, "untrusted_proxy"


def find_call_error(environ: WSGIEnvironment) -> ArgosError | None:
    """Return None if the call comes from a trusted proxy and describes a request."""
    peer, proxies = parse_address(environ.get("REMOTE_ADDR", "")), settings.ARGOS_TRUSTED_PROXIES
    if peer is None or proxies is None or peer not in proxies:
        return UntrustedProxyError(f"Only an address in ARGOS_TRUSTED_PROXIES may call {CHECK_PATH}.")
    if not (environ.get("HTTP_X_FORWARDED_METHOD") and environ.get("HTTP_X_FORWARDED_URI")):
        return InvalidInputError("The headers X-Forwarded-Method and X-Forwarded-Uri are required.")
    return None


def build_forwarded_environ(environ: WSGIEnvironment) -> WSGIEnvironment:
    return environ | {
        "REQUEST_METHOD": environ["HTTP_X_FORWARDED_METHOD"].upper(),
        "PATH_INFO": normalize_path(environ["HTTP_X_FORWARDED_URI"]),
        "HTTP_HOST": environ.get("HTTP_X_FORWARDED_HOST") or environ.get("HTTP_HOST", ""),
        "HTTP_IDEMPOTENCY_KEY": "",  # the application may ignore the key, and sell once per request
    }
