"""Ensures that all hosts on one database have the same SECRET_KEY, on which card fingerprints and sessions depend."""

from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.utils.crypto import salted_hmac

from argos_site.audit import record_action
from argos_site.core.errors import ConflictError
from argos_site.db.vendor import is_sqlite
from argos_site.models import SecretKeyDigest
from argos_site.runtime import heartbeats

MISMATCH_PROBLEM = "This host's secret key differs from the one that the database was used with."
MISMATCH_FIX = (
    "Set ARGOS_SECRET_KEY to that key; a generated one is in the file `secret_key` in the first host's ARGOS_DATA_DIR. "
    "To replace the key, stop Argos and run `argos accept_secret_key`."
)


def require_shared_secret_key() -> None:
    """Record this host's key if the database has none, and raise if it has another."""
    if is_sqlite():  # a SQLite file has one host
        return
    SecretKeyDigest.objects.get_or_create(pk=1, defaults={"digest": _compute_digest()})
    if has_secret_key_mismatch():
        raise ImproperlyConfigured(f"{MISMATCH_PROBLEM} {MISMATCH_FIX}")


def has_secret_key_mismatch() -> bool:
    recorded = SecretKeyDigest.objects.first()
    return recorded is not None and recorded.digest != _compute_digest()


@transaction.atomic
def accept_secret_key() -> None:
    """Replace the recorded key with this host's."""
    if not has_secret_key_mismatch():
        return
    if process_names := [process.name for process in heartbeats.get_live_processes()]:
        raise ConflictError(f"These processes still use the previous key: {', '.join(process_names)}. Stop them first.")
    SecretKeyDigest.objects.update(digest=_compute_digest())
    record_action("Replaced", SecretKeyDigest, label="The secret key")


def _compute_digest() -> str:
    return salted_hmac("argos.secret_key", "", algorithm="sha256").hexdigest()
