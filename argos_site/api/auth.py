from django.http import HttpRequest
from ninja.security.base import AuthBase

from argos_site.caches.api_keys import api_key_cache
from argos_site.caches.table_cache import refresh_caches
from argos_site.core.errors import UnauthorizedError, WrongScopeError
from argos_site.db.batching import Batcher
from argos_site.models import ApiKey

ANONYMOUS = "anonymous"


class _BearerAuth(AuthBase):
    """Accepts an API key that has one of `scopes`, or the admin scope."""

    openapi_type = "http"
    openapi_scheme = "bearer"

    def __init__(self, *scopes: ApiKey.Scope) -> None:
        super().__init__()
        self._scopes = list(dict.fromkeys(scope.value for scope in (*scopes, ApiKey.Scope.ADMIN)))

    def get_cached_key(self, request: HttpRequest) -> ApiKey | None:
        # Not `request.headers`, which copies every header on first use.
        if not (authorization := request.META.get("HTTP_AUTHORIZATION")):
            raise UnauthorizedError("This call needs an API key, sent as `Authorization: Bearer <key>`.")
        return api_key_cache.get_by_authorization_header(authorization)

    def check_key(self, key: ApiKey | None) -> ApiKey:
        if key is None:
            raise UnauthorizedError("The API key is unknown or revoked.")
        if key.scope not in self._scopes:
            raise WrongScopeError(f"This call needs a key with the {' or '.join(self._scopes)} scope.")
        return key


class KeyAuth(_BearerAuth):
    """For synchronous views."""

    def __call__(self, request: HttpRequest) -> ApiKey:
        if (key := self.get_cached_key(request)) is None:
            refresh_caches()  # another process may have created the key a moment ago
        return self.check_key(key or self.get_cached_key(request))


class AsyncKeyAuth(_BearerAuth):
    """For async views, where ninja would move a synchronous check to a thread."""

    async def __call__(self, request: HttpRequest) -> ApiKey | str:
        if (key := self.get_cached_key(request)) is None:
            await _cache_refresher.submit(None)
        return self.check_key(key or self.get_cached_key(request))

    async def is_authorized(self, request: HttpRequest) -> bool:
        """For a public call that does more for a caller with a key."""
        try:
            return "HTTP_AUTHORIZATION" in request.META and bool(await self(request))
        except UnauthorizedError, WrongScopeError:
            return False


def _refresh_caches_once(calls: list[None]) -> list[None]:
    refresh_caches()
    return calls


_cache_refresher = Batcher(_refresh_caches_once)

admin_key = KeyAuth()


def get_caller_name(request: HttpRequest) -> str:
    """Return who made an API call, for the audit trail."""
    key = getattr(request, "auth", None)
    return f"key {key.name} (#{key.pk})" if isinstance(key, ApiKey) else ANONYMOUS
