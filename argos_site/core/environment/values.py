"""Parsers for numbers, choices, lists and paths."""

import fnmatch
import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path


def parse_boolean(text: str) -> bool:
    return make_choice_parser("true", "false", "1", "0", "yes", "no", "on", "off")(text) in ("true", "1", "yes", "on")


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"expected a positive integer, got {text!r}")
    return int(text)


def parse_currency(text: str) -> str:
    if not re.fullmatch("[A-Za-z]{3}", text):
        raise ValueError(f"expected a currency code such as EUR, got {text!r}")
    return text.upper()


def parse_list(text: str) -> list[str]:
    return text.replace(",", " ").split()


def parse_app_list(text: str) -> list[str]:
    app_names = parse_list(text)
    for index, app_name in enumerate(app_names, start=1):
        package_name = app_name.partition(".")[0]
        if not package_name.isidentifier() or find_spec(package_name) is None:
            raise ValueError(f"item {index} cannot be imported; install it, or add its parent directory to PYTHONPATH")
    return app_names


def parse_path_list(text: str) -> list[str]:
    """Split at commas only, because a path can contain a space. Return absolute paths."""
    return [str(Path(path).expanduser().absolute()) for path in map(str.strip, text.split(",")) if path]


def parse_path_patterns(text: str) -> re.Pattern[str]:
    """Compile comma-separated globs into one case-insensitive pattern, for paths without a trailing slash."""
    globs = [glob.strip() for glob in text.split(",")]
    for index, glob in enumerate(globs, start=1):
        if not glob.startswith(("/", "*")):
            raise ValueError(f"expected a path pattern that starts with / or *, such as /buy/*, in item {index}")
    return re.compile("|".join(fnmatch.translate(glob.rstrip("/")) for glob in globs), re.IGNORECASE)


def parse_origins(text: str) -> frozenset[str]:
    """Return each origin as a browser sends it: in lower case, without a default port or a trailing slash."""
    origins = set()
    for index, item in enumerate(parse_list(text.lower()), start=1):
        match = re.fullmatch(r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::([1-9][0-9]*))?/?", item)
        if not match or int(match[3] or 0) > 65_535:
            raise ValueError(
                f"expected an origin such as https://shop.example.com, without a path or *, in item {index}"
            )
        scheme, host, port = match.groups()
        has_default_port = port in (None, "443" if scheme == "https" else "80")
        origins.add(f"{scheme}://{host}" if has_default_port else f"{scheme}://{host}:{port}")
    return frozenset(origins)


def make_choice_parser(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}, got {text!r}")
        return text.lower()

    return parse


def make_prefix_parser(*prefixes: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not text.startswith(prefixes):
            raise ValueError(f"expected a value that starts with {' or '.join(prefixes)}")  # `text` is a secret
        if re.search(r"\s", text):
            raise ValueError("expected a value without spaces")
        return text

    return parse
