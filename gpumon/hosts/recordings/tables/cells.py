"""These functions parse the numbers and times in a table's cells, or raise ValueError."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import pairwise
from statistics import median

_NO_READING = re.compile(r"|#?n/?a|nan|null|none|-+|err!|\[.*\]", re.IGNORECASE)
_UNIT = re.compile(r"\s*(%|Mi?B)$")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*(?:(?!\1)[.,]\d+)?$")
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$", re.ASCII)
_CLOCK = re.compile(r"(\d\d?):(\d\d?):(\d\d?(?:[.,]\d+)?)$")
_COMPACT = re.compile(r"^((?:19|20)\d{6})(\d{6})$")
_DAY_FIRST = re.compile(r"(\d\d?)\.(\d\d?)\.(\d{4})$")
_SERIAL_DAY_0 = datetime(1899, 12, 30)
_SERIAL_DATES = range(32_874, 73_051)
"""Excel gives these numbers to the days from 1990 to 2100."""
_YEAR_2001_MS = 10**12
_YEAR_3000 = 32_503_680_000


@lru_cache(maxsize=8192)
def quantity(text: str, column: str, most: float, decimal_comma: bool) -> float:
    """Parse a reading. An empty cell gives NaN, as it is a missing reading and not a zero."""
    text = text.strip()
    if _NO_READING.fullmatch(text):
        return math.nan
    value = _number(_UNIT.sub("", text), column.endswith("_mib") and not decimal_comma)
    if value is None:
        raise ValueError(f"{column} is {text[:40]!r}, which is not a number")
    if not 0 <= value <= most:
        limit = "negative" if value < 0 else f"above {most:g}"
        raise ValueError(f"{column} is {text[:40]}, but it cannot be {limit}")
    return value


def unix_time(text: str, is_local: bool) -> float:
    """Parse Unix seconds, milliseconds or ISO 8601. With no zone, it is UTC unless `is_local`."""
    text = text.strip()
    if not text:
        raise ValueError("time is empty")
    text = _COMPACT.sub(r"\1T\2", text)  # 20260131140500 would pass for milliseconds.
    seconds = None if ":" in text else _number(text)
    if seconds is None:
        try:
            parsed = datetime.fromisoformat(text.replace("/", "-", 2))
            return (parsed if parsed.tzinfo or is_local else parsed.replace(tzinfo=UTC)).timestamp()
        except (ValueError, OSError, OverflowError):
            raise ValueError(
                f"time is {text[:40]!r}, which is neither Unix seconds nor an ISO time "
                "such as 2026-01-31 14:05:00"
            ) from None
    if _YEAR_2001_MS <= seconds < _YEAR_3000 * 1000:
        return seconds / 1000
    if not 0 <= seconds < _YEAR_3000:
        raise ValueError(f"time is {text[:40]}, which is out of range for Unix seconds")
    return seconds


def are_spreadsheet_times(texts: Sequence[str]) -> bool:
    """Return whether a column's first times count days, as Excel's do, and not seconds.

    As Unix seconds, such times would be implausibly close together, or all on 1 January 1970.
    """
    numbers = [number for number in map(_number, map(str.strip, texts)) if number is not None]
    if len(numbers) < 2 or not all(0 <= number < _SERIAL_DATES.stop for number in numbers):
        return False
    steps = [abs(later - earlier) for earlier, later in pairwise(numbers) if later != earlier]
    are_dates = min(numbers) >= _SERIAL_DATES.start
    longest_step_days = 0.05 if are_dates else 0.005
    counts_days = median(steps) < longest_step_days if steps else are_dates
    if not counts_days:
        return False
    # A second is 0.0000116 days.
    if all(round(number, 4) == number for number in numbers):
        raise ValueError(
            f"time is {texts[0].strip()[:40]}, which is a spreadsheet's date with too few digits "
            "to show seconds; format that column as yyyy-mm-dd hh:mm:ss and save it again"
        )
    return True


def spreadsheet_seconds(text: str) -> float:
    """Return a spreadsheet's count of days in seconds, rounded as its digits allow."""
    days = _number(text.strip())
    if days is None or not 0 <= days < _SERIAL_DATES.stop:
        raise ValueError(
            f"time is {text.strip()[:40]!r}, which is not a date like the others in its column"
        )
    # Five decimals are accurate to half a second, and a spreadsheet omits trailing zeros.
    return round(days * 86_400, 0 if round(days, 5) == days else 1)


def spreadsheet_unix_time(seconds: float, is_local: bool) -> float:
    """Return the Unix time of a moment that is given in seconds from Excel's day 0."""
    parsed = _SERIAL_DAY_0 + timedelta(seconds=seconds)
    return (parsed if is_local else parsed.replace(tzinfo=UTC)).timestamp()


def time_of_day(text: str) -> float | None:
    """Parse a time of day into seconds, or return None for anything else, such as a date."""
    found = _CLOCK.match(text.strip())
    if found is None:
        return None
    return int(found[1]) * 3600 + int(found[2]) * 60 + float(found[3].replace(",", "."))


@lru_cache(maxsize=16)
def midnight(text: str) -> float:
    """Return the local start of a day that is written like 20260131, 2026/01/31 or 31.1.2026."""
    text = text.strip()
    try:
        if found := _DAY_FIRST.match(text):
            day = date(int(found[3]), int(found[2]), int(found[1]))
        else:
            day = date.fromisoformat(text.replace("/", "-"))
        return datetime.combine(day, time()).timestamp()
    except (ValueError, OSError, OverflowError):
        raise ValueError(f"date is {text[:40]!r}, which is not a day such as 2026-01-31") from None


def _number(text: str, comma_may_group: bool = False) -> float | None:
    if not _PLAIN.match(text):
        text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", text)
        if grouped := _GROUPED.match(text):
            # One separator alone, as in "1,250", is a decimal mark unless the caller knows better.
            several = len(re.findall("[.,]", text)) > 1
            if several or (comma_may_group and grouped[1] == ","):
                text = text.replace(grouped[1], "")
        text = text.replace(",", ".")
        if not _PLAIN.match(text):
            return None
    value = float(text)
    return value if math.isfinite(value) else None
