import re

MAX_SECONDS = 10 * 365 * 86_400
_UNITS = {"d": ("day", 86_400), "h": ("hour", 3600), "m": ("minute", 60), "s": ("second", 1)}


def parse_duration(text: str) -> int:
    """Convert text such as 90, 90s, 10m, 2h or 7d to seconds."""
    match = re.fullmatch(r"([0-9]+)([dhms]?)", text.strip().lower())
    if not match or not 0 < (seconds := int(match[1]) * _UNITS[match[2] or "s"][1]) <= MAX_SECONDS:
        raise ValueError(f"expected a duration from 1s to 3650d, such as 90s, 10m or 2h, got {text!r}")
    return seconds


def format_duration(seconds: int) -> str:
    unit, unit_seconds = next(
        (unit, unit_seconds) for unit, unit_seconds in _UNITS.values() if seconds % unit_seconds == 0
    )
    return f"{seconds // unit_seconds} {unit}{'' if seconds == unit_seconds else 's'}"
