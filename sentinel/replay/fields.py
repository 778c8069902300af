"""Parses the fields that all log formats have."""

import re
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache

type LogEntry = tuple[float, str, str, str, str, str]  # time, peer, X-Forwarded-For, method, request target, status

# The nginx variables that provide each field, in order of preference.
VARIABLES_BY_FIELD = {
    "time": ("msec", "time_iso8601", "time_local"),
    "peer": ("remote_addr",),
    "forwarded_for": ("http_x_forwarded_for", "proxy_add_x_forwarded_for"),
    "request": ("request",),
    "method": ("request_method",),
    "target": ("request_uri", "uri", "document_uri", "argos_logged_path"),
    "status": ("status",),
}

# From 1973 to 2286. A number outside this range is a duration, or is not in seconds.
MIN_UNIX_TIME, MAX_UNIX_TIME = 1e8, 1e10

_STATUS_PATTERN = re.compile(r"[0-9]{1,3}")


def build_entry(fields: Mapping[str, str]) -> LogEntry | None:
    """Return None if a required field is missing or invalid. The keys are those of VARIABLES_BY_FIELD."""
    at, status = parse_time(fields.get("time", "")), fields.get("status", "")
    if at is None or not _STATUS_PATTERN.fullmatch(status):
        return None
    if "request" in fields and " " in fields["request"]:
        method, target, *_ = fields["request"].split(" ", 2)
    elif "method" in fields and "target" in fields:
        method, target = fields["method"], fields["target"]
    elif "request" in fields:  # a malformed request line
        method, target = fields["request"], ""
    else:
        return None
    peer, forwarded_for = fields.get("peer"), fields.get("forwarded_for", "")
    if peer is None:  # the last entry is the closest logged hop
        forwarded_for, _, peer = forwarded_for.rpartition(",")
    return at, peer, forwarded_for, method, target, status


@lru_cache(maxsize=16_384)
def extract_path(target: str) -> str:
    """Return the path of a request target that may have a scheme, a host and a query."""
    path = target.partition("?")[0]
    return path if path.startswith("/") else "/" + path.split("://", 1)[-1].partition("/")[2]


@lru_cache(maxsize=4096)
def parse_time(text: str) -> float | None:
    """Parse the common log format's time, ISO 8601 with an offset, or Unix seconds. Return Unix seconds."""
    try:
        if text[2:3] == "/":
            at = _parse_minute(text[:17] + text[20:]) + int(text[18:20])
        elif text[4:5] == "-":
            timestamp = datetime.fromisoformat(text)
            if timestamp.tzinfo is None:
                return None
            at = timestamp.timestamp()
        else:
            at = float(text)
    except ValueError:
        return None
    return at if MIN_UNIX_TIME <= at < MAX_UNIX_TIME else None


@lru_cache(maxsize=4096)
def _parse_minute(text: str) -> float:
    """Cached separately from the seconds, because strptime is slow."""
    return datetime.strptime(text, "%d/%b/%Y:%H:%M %z").timestamp()
