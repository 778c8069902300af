"""Errors that a use case can raise. The API, the admin and the commands each display them their own way."""

from collections.abc import Mapping
from typing import Any


class ArgosError(Exception):
    status: int
    code: str
    retry_after: int = 0  # in seconds; the API sends it as Retry-After
    details: Mapping[str, Any] = {}  # extra fields of the API's error body


class InvalidInputError(ArgosError):
    status, code = 400, "invalid"


class InvalidFieldsError(InvalidInputError):
    def __init__(self, messages: dict[str, str]) -> None:
        super().__init__("; ".join(f"{field}: {message}" for field, message in messages.items()))
        self.messages = messages
        self.fields = set(messages)


class UnauthorizedError(ArgosError):
    status, code = 401, "unauthorized"


class WrongScopeError(ArgosError):
    status, code = 403, "wrong_scope"


class BannedError(ArgosError):
    status, code = 403, "banned"


class NotFoundError(ArgosError):
    status, code = 404, "not_found"


class MethodNotAllowedError(ArgosError):
    status, code = 405, "method_not_allowed"


class RequestTimeoutError(ArgosError):
    status, code = 408, "too_slow"


class ConflictError(ArgosError):
    status, code = 409, "conflict"


class PayloadTooLargeError(ArgosError):
    status, code = 413, "too_large"


class RateLimitError(ArgosError):
    status, code = 429, "too_many"


class ServerError(ArgosError):
    status, code = 500, "server_error"


class UnavailableError(ArgosError):
    status, code, retry_after = 503, "unavailable", 1


class OutcomeUnknownError(ArgosError):
    """A commit was sent and not confirmed. Unlike after a 503, the change may have been stored."""

    status, code, retry_after = 504, "outcome_unknown", 1
