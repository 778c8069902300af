"""The schema of every error response, and the handlers that convert exceptions to it."""

import logging
import sys
from datetime import UTC, datetime

from django.core.exceptions import DisallowedHost
from django.db import InterfaceError, OperationalError
from django.dispatch import Signal
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI, Schema
from ninja.errors import HttpError, ValidationError

from argos_site.core.errors import (
    ArgosError,
    InvalidFieldsError,
    InvalidInputError,
    NotFoundError,
    ServerError,
)
from argos_site.core.json import encode_json
from argos_site.db.deadlines import build_database_error

logger = logging.getLogger(__name__)

# Sent from a thread, before the response. The sender is the error's class; the arguments are `request` and `error`.
request_refused = Signal(use_caching=True)


class ErrorOut(Schema):
    message: str
    status: int
    timestamp: datetime
    path: str
    code: str


def build_error_body(error: ArgosError, path: str) -> bytes:
    timestamp = datetime.now(UTC)
    body = {"message": str(error), "status": error.status, "timestamp": timestamp, "path": path, "code": error.code}
    return encode_json({**body, **error.details} if error.details else body)


def build_error_headers(error: ArgosError) -> list[tuple[str, str]]:
    headers = [("Content-Type", "application/json")]
    if error.retry_after:
        headers.append(("Retry-After", str(error.retry_after)))
    if error.status == 401:
        headers.append(("WWW-Authenticate", "Bearer"))
    return headers


class ErrorResponse(HttpResponse):
    def __init__(self, request: HttpRequest, error: ArgosError) -> None:
        super().__init__(build_error_body(error, request.path), status=error.status, headers=build_error_headers(error))
        self.error = error.with_traceback(None)  # or the frames and this response would form a reference cycle


def install_handlers(api: NinjaAPI) -> None:
    api.add_exception_handler(ArgosError, ErrorResponse)  # type: ignore[arg-type]

    @api.exception_handler(ValidationError)
    def handle_invalid_fields(request: HttpRequest, error: ValidationError) -> HttpResponse:
        messages = {_get_field_name(item["loc"]): item["msg"] for item in error.errors}
        return ErrorResponse(request, InvalidFieldsError(messages))

    @api.exception_handler(HttpError)
    def handle_http_error(request: HttpRequest, error: HttpError) -> HttpResponse:
        converted = InvalidInputError(f"{error}: {error.__cause__}" if error.__cause__ else str(error))
        converted.status = error.status_code
        return ErrorResponse(request, converted)

    @api.exception_handler(InterfaceError)
    @api.exception_handler(OperationalError)
    def handle_database_error(request: HttpRequest, error: Exception) -> HttpResponse:
        logger.error("The database failed during %s: %s", request.method, error)
        return ErrorResponse(request, build_database_error())


def _get_field_name(location: tuple[str | int, ...]) -> str:
    """ninja locates a body's field as ("body", <the view's argument>, <the field>)."""
    return ".".join(map(str, location[2:] if location[0] == "body" else location[1:])) or "body"


def handle_bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        message = "Argos does not serve pages at this host. Set ARGOS_PUBLIC_URL."
        return ErrorResponse(request, InvalidInputError(message))
    return ErrorResponse(request, InvalidInputError("The request could not be parsed."))


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return ErrorResponse(request, NotFoundError("There is nothing at this path. The calls are listed at /docs."))


def handle_server_error(request: HttpRequest) -> HttpResponse:
    return ErrorResponse(request, build_server_error(sys.exception()))


def build_server_error(cause: BaseException | None) -> ArgosError:
    if isinstance(cause, OperationalError | InterfaceError):
        return build_database_error()
    return ServerError("Argos failed. The cause is in its log.")
