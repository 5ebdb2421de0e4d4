"""These functions write quantities the same way everywhere."""

from collections.abc import Sequence
from typing import Optional

MIB = 1024 * 1024


def percent(value: float) -> str:
    return "under 1 %" if 0 < value < 0.5 else f"{value:.0f} %"


def cores(value: float) -> str:
    return f"{value:.1f} cores"


def memory(mib: float) -> str:
    """Write an amount as Task Manager and the card's box do, with 1024 MB to 1 GB."""
    return f"{mib:.0f} MB" if mib < 1000 else f"{mib / 1024:.1f} GB"


def memory_of(used_mib: float, total_mib: float) -> str:
    return f"{used_mib / 1024:.1f} of {memory(total_mib)}"


def duration(seconds: float) -> str:
    whole = round(seconds)
    if whole < 90:
        return f"{whole} s"
    hours, minutes = divmod(round(whole / 60), 60)
    if not hours:
        return f"{minutes} min"
    return f"{hours} h {minutes} min" if minutes else f"{hours} h"


def interval(seconds: float) -> str:
    """Write a timing, which may be anything from a fraction of a millisecond to hours."""
    if seconds >= 10:
        return duration(seconds)
    if seconds >= 1:
        return f"{seconds:.1f} s"
    decimals = 0 if seconds >= 0.01 else 2
    return f"{seconds * 1000:.{decimals}f} ms"


def cudnn_version(value: int) -> str:
    major, rest = divmod(value, 10_000 if value >= 90_000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def capability(value: int) -> str:
    return f"{value // 10}.{value % 10}"


def elapsed(seconds: float) -> str:
    """Write a time for an axis, such as 4:05 or 1:04:05."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def shortened(text: str, most: int = 40) -> str:
    if len(text) <= most:
        return text
    tail = most // 3
    return f"{text[: most - tail - 1]}…{text[-tail:]}"


def about(seconds: float) -> str:
    """Write an estimate of a duration, rounded so that it does not look exact."""
    minutes = seconds / 60
    if minutes < 1.5:
        return "about a minute"
    if minutes < 90:
        return f"about {round(minutes) if minutes < 20 else 5 * round(minutes / 5)} minutes"
    hours = minutes / 60
    if hours < 48:
        return f"about {round(hours * 2) / 2 if hours < 5 else round(hours):g} hours"
    return f"about {round(hours / 24)} days"


def rate(value: float) -> str:
    if value >= 20:
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 0.95 else f"{value:.2f}"


def number(value: float) -> str:
    return f"{value:.4g}"


def metric(value: Optional[float]) -> str:
    """Write a metric's value, such as 0.913, 91.27 or 0.00412."""
    if value is None:
        return "NaN"
    return f"{value:.3f}" if 0.1 <= abs(value) < 10 else f"{value:.{3 if abs(value) < 1 else 4}g}"


def place(value: float) -> str:
    """Write an epoch or a step. An evaluation within an epoch has a fraction."""
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def factor(value: float) -> str:
    return f"{value:.0f}" if value >= 5 else f"{round(value, 1):g}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
