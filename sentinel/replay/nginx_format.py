"""Compiles an nginx `log_format` to a line parser."""

import re
from collections.abc import Callable

from argos_site.core.errors import InvalidInputError
from sentinel.replay.fields import VARIABLES_BY_FIELD, LogEntry, build_entry

_HEADER_PATTERN = re.compile(r"(?:log_format\s++\S++\s++|[\w-]++\s++(?=escape=|'))?+(?:escape=(\w++)\s++)?+")
_TOKEN_PATTERN = re.compile(
    r"""'(?P<single>(?:[^'\\]|\\.)*+)'|"(?P<double>(?:[^"\\]|\\.)*+)"|#[^\n]*+|(?P<bare>[^\s;'"]++)|(?P<unclosed>['"])""",
    re.DOTALL,
)
_ESCAPE_PATTERN = re.compile(r"""\\(["'\\t])""")
_VARIABLE_PATTERN = re.compile(r"\$(\w++|\{\w++\})")

# Each has a maximum length, so that trying it at every index of a line takes linear time.
_BOUNDED_PATTERNS = {
    "remote_addr": r"[\w.:%\[\]-]{1,64}",
    "remote_port": r"[0-9]{1,5}+",
    "status": r"[0-9]{3}",
    "msec": r"[0-9]{9,10}+(?:\.[0-9]{1,9}+)?+",
    "time_local": r"[0-9]{2}/\w{3}/[0-9:]{13} [+-][0-9]{4}",
    "time_iso8601": r"[0-9-]{10}T[0-9:.]{8,18}+(?:Z|[+-][0-9:]{4,5}+)",
    "server_protocol": r"(?:HTTP/[0-9.]{1,3}+|-|)",
}
# The prefix of docker compose, `kubectl logs --prefix` or syslog. It is tried only if the line does not match without.
_OPTIONAL_PREFIX = r'(?:|(?>[^"{]*?[|\]:] ))'


def compile_log_format(text: str) -> Callable[[str], LogEntry | None]:
    """Return a parser for `text`, which is a `log_format` directive, its quoted strings, or the bare format."""
    template, is_escaped = _parse_directive(text.strip())
    parts = _VARIABLE_PATTERN.split(template)
    literals, variables = parts[::2], [name.strip("{}").lower() for name in parts[1::2]]
    pattern = re.compile(_build_pattern(literals, variables, _select_fields(variables), is_escaped))

    def parse_line(line: str) -> LogEntry | None:
        match = pattern.match(line)
        return build_entry(match.groupdict()) if match else None

    return parse_line


def _parse_directive(text: str) -> tuple[str, bool]:
    """Return the format with its strings joined, and whether nginx escapes quotes in the values."""
    header = _HEADER_PATTERN.match(text)
    assert header  # every part of the pattern is optional
    if header[1] not in (None, "default", "json", "none"):
        raise InvalidInputError(f"--log-format has escape={header[1]}. Expected default, json or none.")
    body = text[header.end() :]
    # A bare format can start with a double quote too.
    if header[0] or body.startswith("'") or (body.startswith('"') and ('\\"' in body or body.endswith(";"))):
        tokens = list(_TOKEN_PATTERN.finditer(body))
        if any(token["unclosed"] for token in tokens):
            raise InvalidInputError("--log-format has a string with no closing quote.")
        body = "".join(token["single"] or token["double"] or token["bare"] or "" for token in tokens)
    return _ESCAPE_PATTERN.sub(lambda match: match[1].replace("t", "\t"), body), header[1] != "none"


def _select_fields(variables: list[str]) -> dict[int, str]:
    """Return the field names by the index of the variable that provides each."""
    indexes = {
        field: variables.index(present[0])
        for field, names in VARIABLES_BY_FIELD.items()
        if (present := [name for name in names if name in variables])
    }
    requirements = {
        "$remote_addr or $http_x_forwarded_for": "peer" in indexes or "forwarded_for" in indexes,
        "$time_local, $time_iso8601 or $msec": "time" in indexes,
        "$request, or $request_method with $request_uri or $uri": (
            "request" in indexes or indexes.keys() >= {"method", "target"}
        ),
        "$status": "status" in indexes,
    }
    if missing := [description for description, is_met in requirements.items() if not is_met]:
        hint = "" if variables else " Put the format in single quotes, so that the shell does not expand it."
        raise InvalidInputError(f"--log-format lacks a required variable: {'; '.join(missing)}.{hint}")
    return {index: field for field, index in indexes.items()}


def _build_pattern(literals: list[str], variables: list[str], fields: dict[int, str], is_escaped: bool) -> str:
    """Each unbounded variable starts an atomic group, as in `fnmatch.translate`, so that matching takes linear time."""
    is_bounded = [name in _BOUNDED_PATTERNS and variables.index(name) == index for index, name in enumerate(variables)]
    pattern, field = f"{_OPTIONAL_PREFIX}(?>{re.escape(literals[0])}", None
    for index, (name, next_literal) in enumerate(zip(variables, literals[1:], strict=True)):
        field = field or fields.get(index)
        if is_bounded[index]:
            value_pattern = _BOUNDED_PATTERNS[name]
        elif not next_literal and is_bounded[index + 1 : index + 2] == [False]:
            continue  # adjacent variables, such as `$uri$is_args$args`, are captured as one value
        else:
            pattern += ")(?>"
            value_pattern = _build_value_pattern(name, next_literal, is_escaped)
        pattern += (f"(?P<{field}>{value_pattern})" if field else value_pattern) + re.escape(next_literal)
        field = None
    return pattern + " {0,8}+$)"


def _build_value_pattern(name: str, next_literal: str, is_escaped: bool) -> str:
    if is_escaped and next_literal.startswith('"'):
        return r'[^"\\]*+(?:\\.[^"\\]*+)*+'
    pattern = r'(?:[^"\\]|\\.)*?' if is_escaped else ".*?"
    if next_literal.startswith((" ", ",")):  # the value may contain its own delimiter
        if name == "request":
            return rf"(?:-|{pattern} HTTP/[0-9.]{{1,3}}+)"
        if name.endswith("forwarded_for") or name.startswith("upstream_"):
            return rf"{pattern}(?<!,)(?<! :)(?! : )" + ("" if next_literal.startswith(", ") else "(?!, )")
    return pattern
