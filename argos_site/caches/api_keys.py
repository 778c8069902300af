"""API keys. Only a hash is stored; a fast one is enough, because a key is 256 random bits."""

import hashlib
import secrets
from collections.abc import Iterable

from django.db import transaction
from django.utils import timezone

from argos_site.audit import get_values, record_action
from argos_site.caches.table_cache import TableCache
from argos_site.core.errors import InvalidInputError
from argos_site.models import ApiKey


def _hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class ApiKeyCache(TableCache):
    name = "keys"

    def clear(self) -> None:
        self._by_digest: dict[str, ApiKey] = {}

    def load(self, since: int) -> None:
        self._by_digest = {key.digest: key for key in ApiKey.objects.filter(revoked_at=None)}

    def get_by_authorization_header(self, authorization: str) -> ApiKey | None:
        """Return the active key that an Authorization header contains, without a query."""
        scheme, _, secret = authorization.partition(" ")
        return self._by_digest.get(_hash_secret(secret.strip())) if scheme.lower() == "bearer" else None


api_key_cache = ApiKeyCache()


@transaction.atomic
def create_api_key(*, name: str, scope: str) -> tuple[int, str]:
    """Return the key's id and its secret, which is not stored."""
    if not 0 < len(name.strip()) <= 100:
        raise InvalidInputError("An API key's name must have 1 to 100 characters.")
    api_key_cache.begin_change()
    secret = f"argos_{secrets.token_urlsafe(32)}"
    key = ApiKey.objects.create(name=name.strip(), scope=scope, prefix=secret[:12], digest=_hash_secret(secret))
    record_action("Created", key, new=get_values(key, ["name", "scope"]))
    return key.pk, secret


@transaction.atomic
def revoke_api_keys(*, key_ids: Iterable[int]) -> int:
    api_key_cache.begin_change()
    keys, now = ApiKey.objects.filter(pk__in=key_ids, revoked_at=None), timezone.now()
    for key in keys:
        record_action("Revoked", key, old={"revoked_at": None}, new={"revoked_at": now})
    return keys.update(revoked_at=now)
