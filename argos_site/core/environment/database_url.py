"""Converts DATABASE_URL to a `DATABASES` entry."""

from typing import Any
from urllib.parse import unquote_plus

lazy from psycopg import ProgrammingError, pq
lazy from psycopg.conninfo import conninfo_to_dict

from argos_site.core.environment.urls import ENCODING_ADVICE, Url, parse_query, split_address, split_url


def parse_database_url(text: str) -> dict[str, Any]:
    url = split_url(text, ("postgres", "postgresql", "sqlite"), allow_at_sign=text.startswith("sqlite:"))
    return _build_sqlite_config(url) if url.scheme == "sqlite" else _build_postgres_config(url)


def _build_sqlite_config(url: Url) -> dict[str, Any]:
    parse_query(url.query, known_names=())
    if url.address or not url.path[1:]:
        raise ValueError("expected sqlite:///relative/path or sqlite:////absolute/path")
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": unquote_plus(url.path[1:])}


def _build_postgres_config(url: Url) -> dict[str, Any]:
    libpq_names = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    options = parse_query(url.query, libpq_names | {"assume_role"})
    host, port = _parse_hosts(url.address)
    name = unquote_plus(url.path[1:])
    if name.startswith("/"):  # postgres://user@//socket/directory/name
        host, _, name = name.rpartition("/")
    name = options.pop("dbname", name)
    if not name and "service" not in options:
        raise ValueError("expected a database name, as in postgres://user:password@host/name")
    host, port = options.pop("host", host), options.pop("port", port)
    if "," in host:
        options.setdefault("target_session_attrs", "read-write")  # libpq's default also accepts a standby
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": name,
        "USER": options.pop("user", url.username),
        "PASSWORD": options.pop("password", url.password),
        "HOST": host,
        "PORT": port,
        "OPTIONS": options,
    }


def _parse_hosts(addresses: str) -> tuple[str, str]:
    """Return libpq's comma-separated `host` and `port`. It is not given the credentials, which its errors quote."""
    for address in addresses.split(","):
        if not address.upper().startswith("%2F"):  # a socket directory can contain any character
            split_address(address)
    try:
        parameters = conninfo_to_dict(f"postgresql://{addresses}")
    except ProgrammingError:
        raise ValueError(f"the host or port is malformed; {ENCODING_ADVICE}") from None
    return str(parameters.get("host", "")), str(parameters.get("port", ""))
