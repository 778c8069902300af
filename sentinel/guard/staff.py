"""Ban exemptions, checked without a query: staff, and a rate-limited admin login."""

from collections.abc import Callable
from typing import override
from wsgiref.types import WSGIEnvironment

from django.conf import settings
from django.contrib.auth.models import User
from django.core import signing
from django.http import HttpRequest, HttpResponse, parse_cookie

from argos_site.bus.events import Severity
from argos_site.caches.api_keys import api_key_cache
from argos_site.caches.table_cache import TableCache
from argos_site.core.addresses import Address
from argos_site.models import ApiKey
from sentinel.rules.definitions import Rule
from sentinel.rules.request_types import LOGIN_PATH, STATIC_PREFIX
from sentinel.windows.local import RuleIncrement
from sentinel.windows.store import get_limiter_state

COOKIE_NAME = "argos_staff"
COOKIE_SECONDS = 12 * 3600

_LOGIN_RULE = Rule("logins_while_banned", "logins", "", Severity.LOW, threshold=5, window=60)

type View = Callable[[HttpRequest], HttpResponse]


class StaffCache(TableCache):
    """The password hashes of active staff, by user id."""

    name = "staff"

    def clear(self) -> None:
        self.password_hashes: dict[str, str] = {}

    def load(self, since: int) -> None:
        staff = User.objects.filter(is_staff=True, is_active=True).values_list("pk", "password")
        self.password_hashes = {str(user_id): password_hash for user_id, password_hash in staff}

    @override
    def refresh_if_stale(self, revision: int) -> None:
        """Always reload, because Django changes users without incrementing a revision."""
        with self._lock:
            self.load(since=0)


staff_cache = StaffCache()


def staff_cookie_middleware(get_response: View) -> View:
    """Set a signed cookie for staff, which the guard can verify without loading the session."""

    def update_cookie(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if isinstance(user := request.user, User) and user.is_staff:
            cookie = request.COOKIES.get(COOKIE_NAME, "")
            if not (cookie.startswith(f"{user.pk}:") and _is_valid_cookie(cookie, max_age=COOKIE_SECONDS // 2)):
                staff_cache.password_hashes[str(user.pk)] = user.password  # a login can rehash the password
                response.set_cookie(
                    COOKIE_NAME,
                    _get_signer(user.password).sign(str(user.pk)),
                    max_age=COOKIE_SECONDS,
                    httponly=True,
                    samesite="Lax",
                    secure=settings.SESSION_COOKIE_SECURE,
                )
        elif COOKIE_NAME in request.COOKIES:
            response.delete_cookie(COOKIE_NAME)
        return response

    return update_cookie


def has_admin_key(environ: WSGIEnvironment) -> bool:
    if "HTTP_AUTHORIZATION" not in environ:
        return False
    key = api_key_cache.get_by_authorization_header(environ["HTTP_AUTHORIZATION"])
    return key is not None and key.scope == ApiKey.Scope.ADMIN


def is_staff(environ: WSGIEnvironment) -> bool:
    cookies = environ.get("HTTP_COOKIE", "")
    return has_admin_key(environ) or (
        COOKIE_NAME in cookies and _is_valid_cookie(parse_cookie(cookies).get(COOKIE_NAME, ""), max_age=COOKIE_SECONDS)
    )


def admit_login_request(environ: WSGIEnvironment, address: Address, now: float) -> bool:
    path, is_attempt = environ["PATH_INFO"], environ["REQUEST_METHOD"] == "POST"
    if not is_attempt:
        environ.pop("HTTP_COOKIE", None)  # without a session cookie, rendering the form runs no query
    if path != LOGIN_PATH:
        return environ["REQUEST_METHOD"] == "GET" and path.startswith(STATIC_PREFIX)
    return not get_limiter_state().login_windows.add(
        [RuleIncrement(_LOGIN_RULE, f"{address.client} {is_attempt}", now, address)]
    )


def _get_signer(password_hash: str) -> signing.TimestampSigner:
    """The salt includes `password_hash`, so that a password change invalidates the user's cookies."""
    return signing.TimestampSigner(salt=f"{COOKIE_NAME}:{password_hash}")


def _is_valid_cookie(cookie: str, *, max_age: int) -> bool:
    if (password_hash := staff_cache.password_hashes.get(cookie.partition(":")[0])) is None:
        return False
    try:
        _get_signer(password_hash).unsign(cookie, max_age=max_age)
    except signing.BadSignature:
        return False
    return True
