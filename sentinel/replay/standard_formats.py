"""Parses the formats that need no option: common and combined, JSON from nginx and Caddy, and AWS ALB."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from argos_site.core.addresses import PRIVATE_NETWORKS, parse_address
from sentinel.replay.fields import VARIABLES_BY_FIELD, LogEntry, build_entry, parse_time

# The first alternative is several times faster, and applies unless a backslash precedes the next quote.
_QUOTED_TEXT = r'(?>[^"]*+(?<!\\)|[^"\\]*+(?:\\.[^"\\]*+)*+)'
_REQUEST_LINE = rf'"([^ "\\]*+) ?+([^ "\\]*+(?:\\.[^ "\\]*+)*+){_QUOTED_TEXT}"'  # it may be malformed
# Captures time, method, target, status, and the text after the referrer and the user agent.
_COMMON_PATTERN = re.compile(
    rf'\[([^\]]{{20,35}}+)\] {_REQUEST_LINE} ([0-9]{{3}})\b(?:[^"]*+"{_QUOTED_TEXT}" "{_QUOTED_TEXT}")?+(.*)'
)
# Captures time, peer without its port, status, method and target.
_ALB_PATTERN = re.compile(
    rf"(?<!\S)(?:https?|h2|grpcs|wss?) (\S++) \S++ (\S+):[0-9]++ (?:\S++ ){{4}}([0-9]{{3}}|-) (?:\S++ ){{3}}"
    rf"{_REQUEST_LINE}"
)
# Prefixes that no space separates from the address: colour codes, NUL bytes, a BOM, and grep's `FILE:`.
_ATTACHED_PREFIX_PATTERN = re.compile(r"\x1b\[[0-9;]*+m|[\0\ufeff]++|^(?=[^:, ]*?[g-zG-Z])[^:, ]*+:")
_TRAILING_FIELD_PATTERN = re.compile(rf'"({_QUOTED_TEXT})(?:"|$)|((?:[^\s",=]++|, ?+)++)')
_PORT_PATTERN = re.compile(r"[^:]*+:[0-9]++|\[.*\]:[0-9]++")

_JSON_ALIASES_BY_FIELD = {
    "time": ("time", "timestamp", "@timestamp"),
    "forwarded_for": ("x_forwarded_for", "forwarded_for", "xff"),
    "method": ("method",),
    "target": ("path",),
}
_JSON_MEMBERS_BY_FIELD = {
    field: (*variables, *_JSON_ALIASES_BY_FIELD.get(field, ())) for field, variables in VARIABLES_BY_FIELD.items()
}


def parse_standard_line(line: str) -> LogEntry | None:
    """Return None if `line` is in none of the formats. Each format may follow another program's prefix."""
    return _parse_common_line(line) or _parse_alb_line(line) or _parse_json_line(line)


def _parse_common_line(line: str) -> LogEntry | None:
    if not (match := _COMMON_PATTERN.search(line)):
        return None
    time_text, method, target, status, trailing_text = match.groups()
    at, hops = parse_time(time_text), _find_client_field(line[: match.start()])
    if at is None or hops is None:
        return None
    forwarded_for, peer = hops
    if trailing_text and not forwarded_for:
        forwarded_for = _find_forwarded_for(trailing_text)
    return at, peer, forwarded_for, method, target, status


@lru_cache(maxsize=16_384)
def _find_client_field(text: str) -> tuple[str, str] | None:
    """Return X-Forwarded-For and the peer from `[PREFIX] CLIENT IDENT USER`, or None if CLIENT is ambiguous.

    CLIENT may be a list. PREFIX may contain addresses, and so may USER, which the client chooses.
    """
    words = _ATTACHED_PREFIX_PATTERN.sub(" ", text).replace(" ,", ",").replace(", ", ",").split()
    client_index = len(words) - 3
    candidate_indexes = [
        index
        for index, word in enumerate(words)
        if (index == client_index or words[index + 1 : index + 2] == ["-"] or len(words) == 1)
        and parse_address(word.rpartition(",")[2])
    ]
    if len(candidate_indexes) != 1 or (words[-2:] == ["-", "-"] and candidate_indexes != [client_index]):
        return None
    forwarded_for, _, peer = words[candidate_indexes[0]].rpartition(",")
    return forwarded_for, peer


@lru_cache(maxsize=16_384)
def _find_forwarded_for(trailing_text: str) -> str:
    """Return the first field that ends with an address and is not `$upstream_addr`."""
    for quoted, unquoted in _TRAILING_FIELD_PATTERN.findall(trailing_text):
        entries = (field := quoted or unquoted).split(",")
        if parse_address(entries[-1]) and not all(map(_is_upstream_address, entries)):
            return field
    return ""


def _is_upstream_address(text: str) -> bool:
    address = parse_address(text)
    return address is not None and address in PRIVATE_NETWORKS and bool(_PORT_PATTERN.fullmatch(text.strip()))


def _parse_alb_line(line: str) -> LogEntry | None:
    if " app/" not in line or not (match := _ALB_PATTERN.search(line)):
        return None
    time_text, peer, status, method, target = match.groups()
    at = parse_time(time_text)
    return None if at is None else (at, peer, "", method, target, "000" if status == "-" else status)


def _parse_json_line(line: str) -> LogEntry | None:
    # Without `escape=json`, nginx writes \xHH, which JSON lacks. An escaped backslash before an x stays valid.
    text = line[line.find("{") :].replace("\\x", "\\u00")
    try:
        members = msgspec.json.decode(text, type=dict)
    except msgspec.DecodeError, RecursionError:
        return None
    return _parse_caddy_members(members) if isinstance(members.get("request"), dict) else _parse_nginx_members(members)


def _parse_nginx_members(members: dict[str, Any]) -> LogEntry | None:
    fields = {}
    for field, names in _JSON_MEMBERS_BY_FIELD.items():
        for name in names:
            if isinstance(value := members.get(name), str | int | float):
                fields[field] = str(value)
                break
    return build_entry(fields)


class _CaddyRequest(msgspec.Struct):
    method: str
    uri: str
    remote_ip: str = ""
    remote_addr: str = ""  # older releases log this instead of `remote_ip`
    client_ip: str = ""
    headers: dict[str, list[str]] = {}


class _CaddyEntry(msgspec.Struct):
    ts: float | str
    request: _CaddyRequest
    status: int
    logger: str = "http.log.access"


def _parse_caddy_members(members: dict[str, Any]) -> LogEntry | None:
    try:
        entry = msgspec.convert(members, _CaddyEntry)
    except msgspec.ValidationError:
        return None
    at, request = parse_time(str(entry.ts)), entry.request
    if at is None or not entry.logger.startswith("http.log.access"):  # `http.log.error` repeats failed requests
        return None
    peer = request.remote_ip or request.remote_addr or request.client_ip
    forwarded_for = ",".join(request.headers.get("X-Forwarded-For", ())) or request.client_ip
    return at, peer, forwarded_for, request.method, request.uri, str(entry.status)
