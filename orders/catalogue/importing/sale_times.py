"""Parses the start and the end of a sale, as shops export them and as spreadsheets save them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache

from django.utils import timezone

_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"),
)
_TIME_FORMATS = (
    "%H:%M:%S",
    "%H:%M",
    "%I:%M:%S %p",
    "%I:%M %p",
    "%H:%M:%S%z",
    "%H:%M:%S %z",
    "%H:%M:%S.%f%z",
    "%H:%M%z",
)
_TIME_SEPARATOR = re.compile(r"(?:T|,? )(?=[0-9]{1,2}:)")
_UTC_OFFSET = re.compile(r":[0-9.]+ ?(?:Z|[-+][0-9:]+)$")
_YEARS = range(1900, 9999)
_MAX_LENGTH = 40


def parse_sale_time(text: str, time_zone: tzinfo, *, is_end: bool) -> datetime:
    """Return a time in UTC. Raise ValueError, with a message for the import report, if it is invalid or ambiguous."""
    description = f"its sale {'end' if is_end else 'start'} {text[:_MAX_LENGTH]!r}"
    candidates = _parse_candidates(text, time_zone, is_end) if len(text) <= _MAX_LENGTH else set()
    if not candidates:
        raise ValueError(f"{description} is not a date: write it as 2027-12-31 or 2027-12-31 22:00")
    # The order of day and month cannot affect the price if both times are in the past.
    if len(candidates) > 1 and max(candidates) > timezone.now():
        raise ValueError(f"{description} is ambiguous: write the year first, as in 2027-12-31")
    return max(candidates)


def has_utc_offset(text: str) -> bool:
    return bool(_UTC_OFFSET.search(text))


@lru_cache(maxsize=1024)
def _parse_candidates(text: str, time_zone: tzinfo, is_end: bool) -> set[datetime]:
    """Return every time that `text` can denote. An end without a time of day includes that day."""
    date_text, time_text, *_ = [*_TIME_SEPARATOR.split(" ".join(text.split()), maxsplit=1), ""]
    times = _parse_with_formats(time.strptime, time_text or "0:00", _TIME_FORMATS)
    offset = timedelta(days=1 if is_end and not time_text else 0)
    return {
        (datetime.combine(day, time_of_day, time_of_day.tzinfo or time_zone) + offset).astimezone(UTC)
        for day in _parse_with_formats(date.strptime, date_text, _DATE_FORMATS)
        for time_of_day in times
        if day.year in _YEARS
    }


def _parse_with_formats[T](parse: Callable[[str, str], T], text: str, formats: tuple[str, ...]) -> list[T]:
    values = []
    for format_string in formats:
        with suppress(ValueError):
            values.append(parse(text, format_string))
    return values
