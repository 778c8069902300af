"""The request path that the ASGI and WSGI applications share. It runs in the event loop.

Pages go to Django's own handler, with all of MIDDLEWARE, in a thread pool. API calls have no session, so their views
are called directly: an async one in the event loop, and a synchronous one in a second thread pool.
"""

import logging
import re
from collections.abc import Callable, Coroutine, Iterable
from contextlib import closing
from functools import partial
from typing import Any
from wsgiref.types import WSGIEnvironment

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse
from django.urls import Resolver404
from django.utils.module_loading import import_string

from argos_site.api import error_pages, errors
from argos_site.api.requests import IS_HEAD, get_redacted_path
from argos_site.core.errors import (
    ArgosError,
    BannedError,
    MethodNotAllowedError,
    OutcomeUnknownError,
    PayloadTooLargeError,
    UnavailableError,
)
from argos_site.core.ids import generate_id
from argos_site.core.logs import request_id, trace_logger
from argos_site.server import cors
from argos_site.server.responses import Headers, Response, get_response_from_thread
from argos_site.server.routing import resolve_route

logger = logging.getLogger(__name__)

type Guard = Callable[[WSGIEnvironment], Coroutine[Any, Any, ArgosError | None]]
type ClientErrorHook = Callable[[WSGIEnvironment, int], Coroutine[Any, Any, None]]

PAGE_PREFIXES = ("/admin/", "/static/")
PAGE_TIMEOUT_SECONDS = 60
UPLOAD_TIMEOUT_SECONDS = 3600

_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)


class Dispatcher:
    def __init__(self) -> None:
        self.check_request: Guard = import_string(settings.ARGOS_GUARD)
        self._count_client_error: ClientErrorHook = import_string(settings.ARGOS_CLIENT_ERROR_HOOK)
        self._page_handler = WSGIHandler()
        self._cors_origins: frozenset[str] = settings.ARGOS_CORS_ORIGINS
        self._api_headers = _get_security_headers() + ([("Vary", "Origin")] if self._cors_origins else [])

    def build_refusal(self, environ: WSGIEnvironment, error: ArgosError) -> Response:
        """Return the error response for a request that does not reach a view."""
        headers = errors.build_error_headers(error) + self._api_headers
        if error_pages.is_admin_page_request(environ) and error.status in error_pages.PAGE_STATUSES:
            page = error_pages.render_error_page(error.status, str(error), is_banned=isinstance(error, BannedError))
            return Response(error.status, [*dict(headers + error_pages.PAGE_HEADERS).items()], page)
        response = Response(error.status, headers, errors.build_error_body(error, environ["PATH_INFO"]))
        if (origin := environ.get("HTTP_ORIGIN", "")) in self._cors_origins and not _is_page(environ):
            if cors.is_preflight(environ):  # if it failed, the browser would hide the refusal from the page
                return cors.build_preflight_response(origin)
            cors.add_cors_headers(response, origin)
        return response

    def build_failure(self, environ: WSGIEnvironment, error: Exception) -> Response:
        """Log an exception that was raised outside any view, and return the error response."""
        logger.error("%s %r failed", environ["REQUEST_METHOD"], get_redacted_path(environ), exc_info=error)
        return self.build_refusal(environ, errors.build_server_error(error))

    async def get_response(self, environ: WSGIEnvironment) -> Response:
        """Answer a request that has passed `check_request`, and whose whole body is in `wsgi.input`."""
        given_id = environ.get("HTTP_X_REQUEST_ID")
        request_id.set(current_id := given_id if given_id and _REQUEST_ID.fullmatch(given_id) else generate_id())
        method = environ["REQUEST_METHOD"]
        is_origin_allowed = (origin := environ.get("HTTP_ORIGIN", "")) in self._cors_origins
        if _is_page(environ):
            response = await get_response_from_thread(
                partial(self._call_page_handler, environ),
                pool="static" if environ["PATH_INFO"].startswith("/static/") else "pages",
                timeout=UPLOAD_TIMEOUT_SECONDS if _is_upload(environ) else PAGE_TIMEOUT_SECONDS,
            )
        elif is_origin_allowed and cors.is_preflight(environ):
            response = cors.build_preflight_response(origin)
        else:
            if method == "HEAD":
                environ["REQUEST_METHOD"], environ[IS_HEAD] = "GET", True
            response = await _call_api_view(WSGIRequest(environ))
            if 400 <= response.status < 500:
                await self._count_client_error(environ, response.status)
            response.headers.extend(self._api_headers)
            if is_origin_allowed:
                cors.add_cors_headers(response, origin)
        response.headers.append(("X-Request-ID", current_id))
        if trace_logger.isEnabledFor(logging.INFO):
            trace_logger.info("%s %r %d", method, get_redacted_path(environ), response.status)
        return response

    def _call_page_handler(self, environ: WSGIEnvironment) -> tuple[int, Headers, bytes | Iterable[bytes]]:
        head: list[Any] = []
        body = self._page_handler(environ, lambda *arguments: head.extend(arguments))  # type: ignore[arg-type]
        status, headers = int(head[0][:3]), head[1]
        if not any(name == "Content-Length" for name, _ in headers):
            return status, headers, body
        with closing(body):
            return status, headers, b"".join(body)


def _is_page(environ: WSGIEnvironment) -> bool:
    path: str = environ["PATH_INFO"]
    return path.startswith(PAGE_PREFIXES) or path == "/admin"


def _is_upload(environ: WSGIEnvironment) -> bool:
    return environ["PATH_INFO"] in settings.ARGOS_UPLOAD_PATHS and import_string(settings.ARGOS_STAFF_CHECK)(environ)


def get_body_limit(environ: WSGIEnvironment) -> int:
    return settings.ARGOS_MAX_UPLOAD_BYTES if _is_upload(environ) else settings.ARGOS_MAX_BODY_BYTES


def check_body_size(size: int, limit: int) -> None:
    if size > limit:
        raise PayloadTooLargeError(f"The request body exceeds the limit of {limit} bytes.")


def _get_security_headers() -> Headers:
    """Return what SecurityMiddleware adds to pages. Its redirect is left out: services call the API over HTTP."""
    headers = [("X-Content-Type-Options", "nosniff"), ("Referrer-Policy", str(settings.SECURE_REFERRER_POLICY))]
    if settings.SECURE_HSTS_SECONDS:
        headers.append(("Strict-Transport-Security", f"max-age={settings.SECURE_HSTS_SECONDS}"))
    return headers


async def _call_api_view(request: HttpRequest) -> Response:
    try:
        view, kwargs, is_async = resolve_route(request.path_info)
        if not is_async:
            return await get_response_from_thread(
                lambda: _finish_response(request, view(request, **kwargs)), pool="api"
            )
        response = await view(request, **kwargs)
    except Resolver404 as error:
        response = errors.handle_not_found(request, error)
    except ArgosError as error:  # the thread timed out
        response = errors.ErrorResponse(request, error)
    except Exception:
        logger.exception("%s %r failed", request.method, get_redacted_path(request.META))
        response = errors.handle_server_error(request)
    if _needs_thread(response):
        try:
            return await get_response_from_thread(partial(_finish_response, request, response), pool="api")
        except UnavailableError, OutcomeUnknownError:
            if response.streaming:
                raise
            # Only a receiver of `request_refused` timed out, so the refusal is still the correct response.
            return Response(response.status_code, [*response.items()], response.content)
    return Response(*_finish_response(request, response))


def _needs_thread(response: HttpResponseBase) -> bool:
    if isinstance(response, errors.ErrorResponse):
        return errors.request_refused.has_listeners(type(response.error))
    return isinstance(response, StreamingHttpResponse) and not response.is_async


def _finish_response(request: HttpRequest, response: Any) -> tuple[int, Headers, Any]:
    if response.status_code == 405:  # ninja answers these in plain text
        allowed = response["Allow"]
        response = errors.ErrorResponse(request, MethodNotAllowedError(f"This path takes {allowed}."))
        response["Allow"] = allowed
    elif isinstance(response, errors.ErrorResponse):
        errors.request_refused.send_robust(type(response.error), request=request, error=response.error)
    headers = [*response.items(), *(("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values())]
    if not response.streaming:
        return response.status_code, headers, response.content
    return response.status_code, headers, response.streaming_content if response.is_async else response
