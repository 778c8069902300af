"""CORS for the API. A middleware cannot do this, because refusals and API calls pass through none."""

from wsgiref.types import WSGIEnvironment

from argos_site.api.strict_input import IGNORED_FIELDS_HEADER
from argos_site.server.responses import Response

_EXPOSE_HEADER = ("Access-Control-Expose-Headers", f"ETag, Retry-After, X-Request-ID, {IGNORED_FIELDS_HEADER}")
_PREFLIGHT_HEADERS = [
    ("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE"),
    ("Access-Control-Allow-Headers", "Authorization, Content-Type, Idempotency-Key, If-Match, X-Request-ID"),
    ("Access-Control-Max-Age", "7200"),
]


def is_preflight(environ: WSGIEnvironment) -> bool:
    return environ["REQUEST_METHOD"] == "OPTIONS" and "HTTP_ACCESS_CONTROL_REQUEST_METHOD" in environ


def build_preflight_response(origin: str) -> Response:
    return Response(204, [("Access-Control-Allow-Origin", origin), ("Vary", "Origin"), *_PREFLIGHT_HEADERS], b"")


def add_cors_headers(response: Response, origin: str) -> None:
    """Let scripts of `origin` read `response`. Credentials are never allowed, so no cookie applies."""
    response.headers.extend([("Access-Control-Allow-Origin", origin), _EXPOSE_HEADER])
