"""Error responses for the admin, as HTML. Rendering runs no query, so the guard can use it for a banned client."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from argos_site.api import errors

PAGE_STATUSES = {HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.TOO_MANY_REQUESTS}
PAGE_HEADERS = [("Content-Type", "text/html; charset=utf-8"), ("Cache-Control", "no-store")]


def is_admin_page_request(environ: Mapping[str, Any]) -> bool:
    path = environ["PATH_INFO"]
    return (path == "/admin" or path.startswith("/admin/")) and environ.get("HTTP_ACCEPT") != "application/json"


def render_error_page(status: int, message: str, *, is_banned: bool = False) -> bytes:
    context = {"title": HTTPStatus(status).phrase, "message": message, "is_banned": is_banned}
    return render_to_string("argos/error.html", context).encode()


def handle_forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _build_response(403, "Your account does not have the permission for this. A superuser can grant it.")


def handle_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return _build_response(403, f"The form was refused, and nothing was changed. Reload it, and try again. {reason}")


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if is_admin_page_request(request.META):
        return _build_response(404, "There is no page at this address. Its record may have been deleted.")
    return errors.handle_not_found(request, exception)


def _build_response(status: int, message: str) -> HttpResponse:
    return HttpResponse(render_error_page(status, message), status=status, headers=PAGE_HEADERS)
