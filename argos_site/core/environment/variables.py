"""Reads variables by name, and rejects the names that nothing reads."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches

from django.core.exceptions import ImproperlyConfigured

MIN_MISSPELLING_SIMILARITY = 0.85  # STRIPE_SECRET has 0.87 with STRIPE_SECRET_KEY, and REDIS_USER 0.84 with REDIS_URL

_EVENT_API_VARIABLE = re.compile(r"(?P<prefix>(\w+_)?EVENT_API_)(?P<suffix>\w+)")
_EVENT_API_SUFFIXES = [
    *(f"RABBITMQ_{part}" for part in ("URL", "HOST", "PORT", "USERNAME", "PASSWORD")),
    *(f"JWT_{part}" for part in ("PRIVATE_KEY", "PUBLIC_KEY", "ALGORITHM", "ISSUER", "AUDIENCE", "SUBJECT")),
    *(f"JWT_{claim}_LEEWAY" for claim in ("DEFAULT", "EXPIRATION", "NOT_BEFORE", "ISSUED_AT")),
]
# Kubernetes and Docker links inject these for a service named argos or argos-something. Matches NAME=value.
_SERVICE_LINK = re.compile(
    r"ARGOS(_\w+)?_(SERVICE_(HOST|PORT)\w*=|PORT_\d+_(TCP|UDP|SCTP)\w*=|PORT=(tcp|udp|sctp)://|NAME=/)"
)

_known_names = {"ARGOS_ENV_FILE"}


def read_setting[T](name: str, parse: Callable[[str], T], default: T) -> T:
    _known_names.add(name)
    text = os.environ.get(name, "").strip()
    try:
        return parse(text) if text else default
    except (ValueError, KeyError, OSError) as error:
        raise ImproperlyConfigured(f"{name} is not valid: {error}") from None


def read_event_api_variables() -> dict[str, str]:
    """Return the non-blank variables. The Ruby services write blank as `~`."""
    variables = {name: value.strip() for name, value in os.environ.items() if _EVENT_API_VARIABLE.fullmatch(name)}
    return {name: value for name, value in variables.items() if value not in ("", "~")}


def reject_unknown_variables(*, file_locations: Mapping[str, str], extra_apps: Sequence[str]) -> None:
    """Reject any unknown ARGOS_ name, and a misspelling of another name in the file. Call it after every read."""
    app_prefixes = tuple(f"ARGOS_{part.upper()}_" for app in extra_apps for part in app.split("."))
    for name in sorted(os.environ.keys() - _known_names):
        if name.startswith(app_prefixes) or _is_service_link(name):
            continue
        if intended_name := _find_intended_name(name, is_in_file=name in file_locations):
            location = f"{file_locations[name]}: " if name in file_locations else ""
            raise ImproperlyConfigured(f"{location}{name} is not a setting; the nearest known name is {intended_name}")


def _find_intended_name(name: str, *, is_in_file: bool) -> str | None:
    """Return the setting that `name` misspells, or None if `name` is valid or can belong to another program."""
    nearest_name = None
    if match := _EVENT_API_VARIABLE.fullmatch(name):
        suffixes = get_close_matches(match["suffix"], _EVENT_API_SUFFIXES, n=1, cutoff=MIN_MISSPELLING_SIMILARITY)
        nearest_name = match["prefix"] + suffixes[0] if suffixes else None
    elif name.upper().startswith("ARGOS_"):
        return _find_nearest_name(name.upper().removeprefix("ARGOS_"), min_similarity=0)
    elif is_in_file:
        nearest_name = _find_nearest_name(name.upper(), min_similarity=MIN_MISSPELLING_SIMILARITY)
    return None if nearest_name and nearest_name in os.environ else nearest_name


def _find_nearest_name(name: str, *, min_similarity: float) -> str | None:
    names_by_spelling = {
        spelling: known_name
        for known_name in _known_names
        for spelling in (known_name, known_name.removeprefix("ARGOS_"))
    }
    matches = get_close_matches(name, names_by_spelling, n=1, cutoff=min_similarity)
    return names_by_spelling[matches[0]] if matches else None


def _is_service_link(name: str) -> bool:
    alias, separator, _ = name.partition("_ENV_")  # a Docker link also copies the linked container's environment
    if separator:
        name = f"{alias}_NAME"
    return bool(_SERVICE_LINK.match(f"{name}={os.environ.get(name)}"))
