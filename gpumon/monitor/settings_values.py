"""From the JSON of the settings file to settings. A bad value costs only its own key."""

import json
import math
from collections.abc import Iterator
from dataclasses import fields
from typing import Any, NamedTuple

from gpumon.model.settings import OPTIONS, Settings, Thresholds
from gpumon.model.units import shortened

_MOST_TOLD = 5
_KINDS = {bool: "true or false", str: "text", tuple: "a list of texts"}
_THRESHOLDS = [each.name for each in fields(Thresholds)]
_OTHERS = ["version", *(each.name for each in fields(Settings))]


def _highest(name: str) -> int:
    return int(max(OPTIONS[name].limits or ()))


AFTER_A_LOSS = Settings(history_days=_highest("history_days"), history_mb=_highest("history_mb"))
"""The lost limits may have been wider than the defaults, which would then delete runs."""


class Parsed(NamedTuple):
    settings: Settings
    refused: list[str]
    complaints: str


def parse(stored: dict[str, Any], tells_of_unknown_keys: bool) -> Parsed:
    """A complaint never quotes a value, which may be a token."""
    settings, refused, complaints = Settings(), [], []
    thresholds = stored.get("thresholds", {})
    if not isinstance(thresholds, dict):
        thresholds = {}
        complaints.append("thresholds has to be an object, so gpumon is using their defaults.")
    for name in OPTIONS:
        source = thresholds if name in _THRESHOLDS else stored
        if name not in source:
            continue
        try:
            value = _checked(name, source[name])
        except ValueError as wanted:
            value = AFTER_A_LOSS.value_of(name)
            refused.append(name)
            complaints.append(
                f"{key_of(name)} has to be {wanted}, so gpumon is using {json.dumps(value)}."
            )
        settings = settings.with_value(name, value)
    for key, meant in _unknown_keys(stored, thresholds) if tells_of_unknown_keys else ():
        guess = f" Did you mean {key_of(meant)}?" if meant else ""
        complaints.append(f"“{shortened(key, 40)}” is no setting, and is ignored.{guess}")
        if meant in ("history_days", "history_mb") and meant not in stored:
            settings = settings.with_value(meant, AFTER_A_LOSS.value_of(meant))
    if more := len(complaints[_MOST_TOLD:]):
        complaints[_MOST_TOLD:] = [f"{more} more cannot be used."]
    return Parsed(settings, refused, " ".join(complaints))


def key_of(name: str) -> str:
    return f"thresholds.{name}" if name in _THRESHOLDS else name


def _unknown_keys(stored: dict[str, Any], thresholds: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each with the setting that was probably meant, if any."""
    unknown = [("", key) for key in stored if key not in _OTHERS]
    unknown += [("thresholds.", key) for key in thresholds if key not in _THRESHOLDS]
    for prefix, key in unknown:
        import difflib  # Only now, as most files have no such key.

        near = difflib.get_close_matches(key[:60].lower(), [*_OTHERS, *_THRESHOLDS], 1, 0.75)
        yield prefix + key, "".join(near)


def _checked(name: str, value: Any) -> Any:
    """Raises ValueError, with what the value has to be."""
    default, option = Settings().value_of(name), OPTIONS[name]
    typed = _like(default, value)
    if typed is None or not option.allows(typed):
        raise ValueError(option.allowed or _KINDS.get(type(default), "a number"))
    return typed


def _like(default: object, value: Any) -> Any:
    """None if it is of another kind."""
    match default, value:
        case tuple(), list() if all(isinstance(item, str) for item in value):
            return tuple(value)
        case (bool(), bool()) | (str(), str()):
            return value
        case (bool(), _) | (_, bool()):
            pass
        case int() | float(), int() | float() if abs(value) < 1e18 and math.isfinite(value):
            return type(default)(value)
    return None
