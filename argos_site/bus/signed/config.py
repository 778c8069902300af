"""The EVENT_API_* variables, read as the Ruby services read them."""

import base64
import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from joserfc.errors import JoseError
from joserfc.jwk import ECKey, RSAKey

from argos_site.bus import topology
from argos_site.bus.backends.rabbitmq.urls import validate_broker_url

BROKER = "Event API"
ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
DEFAULT_ISSUED_AT_LEEWAY_SECONDS = 30  # tolerates a signer whose clock is ahead, and does not extend `exp`
PRIVATE_KEY = "EVENT_API_JWT_PRIVATE_KEY"

type Key = RSAKey | ECKey


@dataclass(frozen=True)
class VerifierConfig:
    """The key and claim requirements for verifying one application's tokens."""

    application: str
    key: Key
    algorithm: str
    issuer: str | None
    audience: str | None
    subject: str | None
    expiration_leeway: int
    not_before_leeway: int
    issued_at_leeway: int


def add_event_exchange(application: str, category: str) -> topology.Exchange:
    """Add the exchange with the Ruby services' options, because the broker rejects a conflicting declaration."""
    name = f"{application}.events.{category}"
    return topology.add_exchange(topology.Exchange(name, "direct", durable=False, broker=BROKER))


def get_broker_url() -> str:
    def read_variable(name: str, default: str) -> str:
        return settings.EVENT_API.get(f"EVENT_API_RABBITMQ_{name}", default)

    if settings.ARGOS_BROKER_URL and not any(name.startswith("EVENT_API_RABBITMQ_") for name in settings.EVENT_API):
        return settings.ARGOS_BROKER_URL
    credentials = ":".join(quote(read_variable(name, "guest"), safe="") for name in ("USERNAME", "PASSWORD"))
    url = read_variable(
        "URL", f"amqp://{credentials}@{read_variable('HOST', 'localhost')}:{read_variable('PORT', '5672')}/%2F"
    )
    validate_broker_url("EVENT_API_RABBITMQ_URL, or _HOST and _PORT,", url)
    return url


def get_trusted_applications() -> list[str]:
    matches = (re.fullmatch(r"(\w+)_EVENT_API_JWT_PUBLIC_KEY", name) for name in settings.EVENT_API)
    return sorted(match[1].lower() for match in matches if match)


def get_verifier_config(application: str) -> VerifierConfig:
    prefix = f"{application.upper()}_EVENT_API_JWT_"

    def read_leeway(kind: str, default: int = 0) -> int:
        name = f"{prefix}{kind}_LEEWAY" if f"{prefix}{kind}_LEEWAY" in settings.EVENT_API else f"{prefix}DEFAULT_LEEWAY"
        if not (text := settings.EVENT_API.get(name, str(default))).isdecimal():
            raise ImproperlyConfigured(f"{name} must be a whole number of seconds, not {text!r}.")
        return int(text)

    algorithm = _read_algorithm(f"{prefix}ALGORITHM")
    return VerifierConfig(
        application,
        _read_key(f"{prefix}PUBLIC_KEY", algorithm),
        algorithm,
        issuer=settings.EVENT_API.get(f"{prefix}ISSUER"),
        audience=settings.EVENT_API.get(f"{prefix}AUDIENCE"),
        subject=settings.EVENT_API.get(f"{prefix}SUBJECT"),
        expiration_leeway=read_leeway("EXPIRATION"),
        not_before_leeway=read_leeway("NOT_BEFORE"),
        issued_at_leeway=read_leeway("ISSUED_AT", DEFAULT_ISSUED_AT_LEEWAY_SECONDS),
    )


def get_signing_key() -> tuple[Key, str]:
    """Return Argos's private key and its algorithm."""
    algorithm = _read_algorithm("EVENT_API_JWT_ALGORITHM")
    if not (key := _read_key(PRIVATE_KEY, algorithm)).is_private:
        raise ImproperlyConfigured(f"{PRIVATE_KEY} holds a public key.")
    return key, algorithm


def encode_key(key: Key, *, private: bool) -> str:
    return base64.urlsafe_b64encode(key.as_pem(private=private)).decode()


def _read_algorithm(name: str) -> str:
    if (algorithm := settings.EVENT_API.get(name, "RS256")) not in ALGORITHMS:
        raise ImproperlyConfigured(f"{name} must be one of {', '.join(ALGORITHMS)}, not {algorithm!r}.")
    return algorithm


def _read_key(name: str, algorithm: str) -> Key:
    if name not in settings.EVENT_API:
        raise ImproperlyConfigured(f"{name} is not set.")
    try:
        return _import_key(settings.EVENT_API[name], algorithm)
    except ValueError, TypeError, JoseError:
        raise ImproperlyConfigured(
            f"{name} is not a key for {algorithm}. It must be the whole PEM text, in quotes or in URL-safe base64."
        ) from None


@lru_cache(maxsize=32)
def _import_key(text: str, algorithm: str) -> Key:
    pem = text.replace(r"\n", "\n").encode() if "-----BEGIN " in text else base64.urlsafe_b64decode(text + "==")
    return ECKey.import_key(pem) if algorithm.startswith("ES") else RSAKey.import_key(pem)
