"""Validation of documents' dates (ISO 8601) and of times' values (TIMEX3)."""

import re
from datetime import date, datetime

_ISO_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d(?:[T ]\d\d:\d\d\S*)?)?")
_CALENDAR_PREFIX = re.compile(r"(\d{4}|X{4})-(?:W(\d\d)|(\d\d)(?:-(\d\d))?)(?!\d)")
_CLOCK_TIME = re.compile(r"T(\d\d)(?::(\d\d))?")
_TIMEX_VALUE = re.compile(r"[\dA-Z][\dA-Z_:.+-]{0,63}")
_LEAP_YEAR_WITH_53_WEEKS = 2020


def looks_like_date(text: object) -> bool:
    """Return whether `text` has the form of an ISO 8601 month, date or date and time, even an impossible one."""
    return isinstance(text, str) and bool(_ISO_DATE.fullmatch(text))


def validate_document_date(text: str) -> str:
    """Return `text`, or raise a ValueError unless it is a real month, date, or date and time in ISO 8601."""
    if not looks_like_date(text):
        raise ValueError("a date has the form 2024-06-14")
    try:
        datetime.fromisoformat(f"{text}-01" if text.count("-") == 1 else text)
    except ValueError as error:
        raise ValueError(f"there is no such date: {error}") from None
    return text


def validate_time_value(text: str) -> str:
    """Return `text`, or raise a ValueError if it is no TIMEX3 value, or names an impossible date or time."""
    if not _TIMEX_VALUE.fullmatch(text):
        raise ValueError("a value is written as in TIMEX3, such as 2024-06, 2024-W24, 2024-06-11T15:00 or P3D")
    try:
        if calendar_match := _CALENDAR_PREFIX.match(text):
            year_text, week, month, day = calendar_match.groups()
            year = int(year_text) if year_text.isdecimal() else _LEAP_YEAR_WITH_53_WEEKS
            date.fromisocalendar(year, int(week), 1) if week else date(year, int(month), int(day or 1))
    except ValueError as error:
        raise ValueError(f"there is no such date: {error}") from None
    clock_match = None if text.startswith("P") else _CLOCK_TIME.search(text)
    if clock_match and (int(clock_match[1]) > 24 or int(clock_match[2] or 0) > 59):
        raise ValueError("there is no such time of day")
    return text
