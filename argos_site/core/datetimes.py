"""Datetimes from user input. A value without a time zone is in UTC."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError


def convert_to_utc(value: datetime) -> datetime:
    if not 1 < value.year < 9999:  # converting the first or last year can overflow
        raise ValueError("the year is out of range")
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def parse_utc_datetime(text: str) -> datetime:
    return convert_to_utc(datetime.fromisoformat(text))


def parse_time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, OSError:
        raise ValueError(f"unknown time zone: {name}") from None
