"""Finds the settings whose password can cross a network unencrypted, for `argos doctor`."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

from django.conf import settings

from argos_site.core.environment.urls import is_loopback_host, parse_url_list

_TLS_SCHEMES = {"amqp": "amqps", "redis": "rediss", "http": "https"}


def find_unencrypted_passwords() -> Iterator[tuple[str, str]]:
    """Yield each setting's name, and the URL syntax that enables TLS."""
    if _is_database_password_exposed(settings.DATABASES["default"]):
        yield "DATABASE_URL", "?sslmode=verify-full"
    urls_by_name = {
        "ARGOS_BROKER_URL": settings.ARGOS_BROKER_URL,
        "EVENT_API_RABBITMQ_URL": settings.EVENT_API.get("EVENT_API_RABBITMQ_URL", ""),
        "REDIS_URL": settings.REDIS_URL,
        "ARGOS_AUTHORIZER_URL": settings.ARGOS_AUTHORIZER_URL,
        "STRIPE_API_URL": settings.STRIPE_API_URL,
    }
    for name, text in urls_by_name.items():
        for url in map(urlsplit, parse_url_list(text)):
            has_secret = url.password or "password" in parse_qs(url.query) or name == "STRIPE_API_URL"
            if has_secret and url.scheme in _TLS_SCHEMES and not is_loopback_host(url.hostname or "localhost"):
                yield name, f"{_TLS_SCHEMES[url.scheme]}://"
                break


def _is_database_password_exposed(config: dict[str, Any]) -> bool:
    if not config.get("PASSWORD") or config["OPTIONS"].get("sslmode") in ("require", "verify-ca", "verify-full"):
        return False
    return any(host and not host.startswith("/") and not is_loopback_host(host) for host in config["HOST"].split(","))
