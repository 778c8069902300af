"""Detects requests that another site's page made a browser send.

A bot can forge every header read here, so none of them gets a request served that would otherwise be refused.
"""

from enum import Enum, auto
from wsgiref.types import WSGIEnvironment

from django.conf import settings


class Initiator(Enum):
    CLIENT = auto()  # the user, a page of this site or of ARGOS_CORS_ORIGINS, or a program that is not a browser
    OTHER_SITE = auto()  # a form, script, image, frame or preflight of another site
    AMBIGUOUS = auto()  # a link or popup, or a browser's GET over plain HTTP


def get_initiator(environ: WSGIEnvironment) -> Initiator:
    fetch_site, origin = environ.get("HTTP_SEC_FETCH_SITE"), environ.get("HTTP_ORIGIN")
    if fetch_site in ("same-origin", "none"):
        return Initiator.CLIENT
    if origin is not None:
        return Initiator.CLIENT if _is_allowed_origin(origin, environ) else Initiator.OTHER_SITE
    is_read = environ["REQUEST_METHOD"] in ("GET", "HEAD")
    if fetch_site is not None:
        is_link = is_read and environ.get("HTTP_SEC_FETCH_DEST") == "document"
        return Initiator.AMBIGUOUS if is_link else Initiator.OTHER_SITE
    if is_read and environ.get("HTTP_USER_AGENT", "").startswith("Mozilla/") and not _is_https(environ):
        return _get_plain_http_initiator(environ)
    return Initiator.CLIENT


def _get_plain_http_initiator(environ: WSGIEnvironment) -> Initiator:
    """Browsers send no Sec-Fetch headers over plain HTTP, and a page can suppress Referer."""
    referer_origin = "/".join(environ.get("HTTP_REFERER", "").split("/", 3)[:3])
    is_navigation = environ.get("HTTP_ACCEPT", "").startswith("text/html")
    if referer_origin and not is_navigation and not _is_allowed_origin(referer_origin, environ):
        return Initiator.OTHER_SITE
    return Initiator.AMBIGUOUS


def _is_allowed_origin(origin: str, environ: WSGIEnvironment) -> bool:
    if origin in settings.ARGOS_CORS_ORIGINS or (origin and origin == settings.ARGOS_PUBLIC_URL):
        return True
    if "HTTP_SEC_FETCH_SITE" in environ:  # the browser has already compared the origins, including their schemes
        return False
    return origin.partition("://")[2] == environ.get("HTTP_HOST")


def _is_https(environ: WSGIEnvironment) -> bool:
    return "https" in (environ.get("HTTP_X_FORWARDED_PROTO"), environ.get("wsgi.url_scheme"))
