"""Loads the .env file. An error gives a line's number and never its text, which can contain a secret."""

import logging
import os
import re
from collections.abc import Iterator
from io import StringIO
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from dotenv import dotenv_values

_ASSIGNMENT = re.compile(r"""\s*(?:export\s+)?(?P<name>[\w.-]+)\s*=\s*(?P<quote>["']?)""")
_SETTING_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?[A-Z]+(?:_[A-Z0-9]+)+\s*=")  # matches no line of a PEM block

logging.getLogger("dotenv").setLevel(logging.ERROR)  # it numbers lines from the start of each statement


def load_env_file() -> dict[str, str]:
    """Add the file's variables to the environment, which takes precedence. Return each name's file and line."""
    configured_path = os.environ.get("ARGOS_ENV_FILE")
    path = Path(configured_path or ".env")
    if not configured_path and (path.is_dir() or not path.exists()):  # .env can be a virtual environment's directory
        return {}
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot read {path} (see ARGOS_ENV_FILE): {error.strerror}") from None
    values: dict[str, str] = {}
    locations: dict[str, str] = {}
    for location, name, value in _parse_statements(path, lines):
        if values.get(name) and values[name] != value:  # a blank value is a template's placeholder
            raise ImproperlyConfigured(f"{location}: {name} already has a different value ({locations[name]})")
        values[name], locations[name] = value, location
    for name, value in values.items():
        try:
            os.environ.setdefault(name, value)
        except UnicodeEncodeError:
            raise ImproperlyConfigured(f"{locations[name]}: the locale cannot encode it; set PYTHONUTF8=1") from None
    return locations


def _parse_statements(path: Path, lines: list[str]) -> Iterator[tuple[str, str, str]]:
    """Yield each location, name and value. Given a whole file, python-dotenv skips invalid and repeated statements."""
    numbered_lines = enumerate(lines, start=1)
    for line_number, statement in numbered_lines:
        if not statement.strip() or statement.lstrip().startswith("#"):
            continue
        location = f"{path}, line {line_number}"
        if re.search("[\0\N{REPLACEMENT CHARACTER}]", statement):
            raise ImproperlyConfigured(f"{location}: the text is not UTF-8; save the file with that encoding")
        if not (assignment := _ASSIGNMENT.match(statement)):
            raise ImproperlyConfigured(f"{location}: expected NAME=value, or a comment that starts with #")
        while (value := _parse_value(statement, assignment["name"], assignment["quote"])) is None:
            _, next_line = next(numbered_lines, (None, None))
            if next_line is None or _SETTING_ASSIGNMENT.match(next_line) or "\0" in next_line:
                raise ImproperlyConfigured(f"{location}: the closing quote is missing, or text follows it")
            statement += f"\n{next_line}"
        yield location, assignment["name"], value


def _parse_value(statement: str, name: str, quote: str) -> str | None:
    """Return None if `statement` is incomplete or invalid.

    python-dotenv decodes escapes as Python does, which would alter a secret. They are first rewritten to follow the
    rules in docs/reference/settings.md.
    """
    if quote == "'":
        statement = statement.replace("\\", r"\\")
    elif quote == '"':
        escapes = {"\\": r"\\", '"': r"\"", "n": r"\\n", "r": r"\\r", "t": r"\\t"}
        statement = re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), statement)
    return dotenv_values(stream=StringIO(statement), interpolate=False).get(name)
