"""This module turns the settings file into settings. A bad value affects only its own setting.

If the file is not valid JSON, `salvage` reads what it can.
"""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from gpumon.model.settings import OPTIONS, Settings, Thresholds
from gpumon.model.units import shortened

_MOST_COMPLAINTS = 5
_KINDS = {bool: "true or false", str: "text", tuple: "a list of texts"}
_THRESHOLDS = [each.name for each in fields(Thresholds)]
_TOP_LEVEL_KEYS = ["version", *(each.name for each in fields(Settings))]
FORMAT_VERSION = 2
_OLD_DEFAULT_DAYS = 180
_STRING = r'("(?:\\.|[^"\\\n])*")'
_COMMENT = re.compile(rf"{_STRING}|/\*.*?(?:\*/|\Z)|(?://|#)[^\n]*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
_HISTORY_LIMITS = ("history_days", "history_mb")
_AFTER_A_VALUE = re.compile(r'[\s,]*(["}]|\Z)')
_LONGEST_BYTES = 1_000_000

CAUTIOUS = Settings(
    read_stacks=False,
    keep_history=False,
    send_alerts=False,
    send_failures=False,
    send_finishes=False,
    history_mb=int(max(OPTIONS["history_mb"].limits or ())),
)
"""These replace unreadable values. They turn optional features off, and delete no history."""


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Migrate a file's JSON to the current format. Version 1 stored its defaults as if chosen."""
    version = stored.get("version")
    if isinstance(version, int) and version >= FORMAT_VERSION:
        return stored
    is_the_old_default = stored.get("history_days") == _OLD_DEFAULT_DAYS
    days = {"history_days": Settings().history_days} if is_the_old_default else {}
    return {**stored, **days, "version": FORMAT_VERSION}


def parse(stored: dict[str, Any]) -> tuple[Settings, str]:
    """Return the settings and any complaints. These never quote a value, which may be a token."""
    settings, complaints = Settings(), []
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
            value = CAUTIOUS.value_of(name)
            complaints.append(
                f"{key_of(name)} has to be {wanted}, so gpumon is using {json.dumps(value)}."
            )
        settings = settings.with_value(name, value)
    is_newer = stored.get("version", FORMAT_VERSION) > FORMAT_VERSION
    for key, meant in () if is_newer else _unknown_keys(stored, thresholds):
        guess = f" Did you mean {key_of(meant)}?" if meant else ""
        source = thresholds if meant in _THRESHOLDS else stored
        is_unset = meant in OPTIONS and meant not in source
        is_an_opt_in = {**stored, **thresholds}.get(key.removeprefix("thresholds.")) is True
        if is_unset and not is_an_opt_in and _has_a_cautious_value(meant):
            settings = settings.with_value(meant, CAUTIOUS.value_of(meant))
            guess += f" To be safe, gpumon is using {json.dumps(CAUTIOUS.value_of(meant))} for it."
        complaints.append(f"“{shortened(key, 40)}” is not a setting.{guess}")
    if len(complaints) > _MOST_COMPLAINTS:
        complaints[_MOST_COMPLAINTS:] = ["The file has more such problems."]
    return settings, " ".join(complaints)


def with_value(stored: dict[str, Any], name: str, value: object) -> dict[str, Any]:
    """Return a file's JSON with one setting changed."""
    if name not in _THRESHOLDS:
        return {**stored, name: value}
    others = stored.get("thresholds")
    return {**stored, "thresholds": {**(others if isinstance(others, dict) else {}), name: value}}


def key_of(name: str) -> str:
    return f"thresholds.{name}" if name in _THRESHOLDS else name


def _has_a_cautious_value(name: str) -> bool:
    return bool(CAUTIOUS.value_of(name) != Settings().value_of(name))


def _unknown_keys(stored: dict[str, Any], thresholds: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each unknown key, with the setting that was probably meant, or "" if none."""
    unknown = [("", key) for key in stored if key not in _TOP_LEVEL_KEYS]
    unknown += [("thresholds.", key) for key in thresholds if key not in _THRESHOLDS]
    for prefix, key in unknown:
        import difflib  # Most files have no unknown key, and so never need this.

        near = difflib.get_close_matches(
            key[:60].lower(), [*_TOP_LEVEL_KEYS, *_THRESHOLDS], 1, 0.75
        )
        yield prefix + key, "".join(near)


def _checked(name: str, value: Any) -> Any:
    """Return a setting's value, or raise ValueError with what the value has to be."""
    default, option = Settings().value_of(name), OPTIONS[name]
    typed = _converted(default, value)
    if typed is None or not option.allows(typed):
        raise ValueError(option.allowed or _KINDS.get(type(default), "a number"))
    return typed


def _converted(default: object, value: Any) -> Any:
    """Convert a JSON value to the type of `default`, or return None if it is of another kind."""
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


def salvage(content: bytes, known: Settings) -> dict[str, Any]:
    """Return each setting whose value can be read, and a cautious value for each that is in doubt.

    A setting is in doubt if the file names it, or if the file's end is missing. If it has no
    cautious value, it keeps its `known` one. The history's limits are never taken from such a file,
    as a misread limit would delete runs.
    """
    text = content[:_LONGEST_BYTES].decode(json.detect_encoding(content), errors="replace")
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(lambda found: found[1] or "", text)
    is_whole = text.rstrip(", \t\r\n").endswith("}") and text.count("{") == text.count("}")
    stored: dict[str, Any] = {}
    for name in OPTIONS:
        value = _value_of(name, text)
        if name in _HISTORY_LIMITS:
            value = CAUTIOUS.value_of(name)
        elif value is None and (name in text or not is_whole):
            value = (CAUTIOUS if _has_a_cautious_value(name) else known).value_of(name)
        if value is not None:
            stored = with_value(stored, name, list(value) if isinstance(value, tuple) else value)
    return stored


def _value_of(name: str, text: str) -> Any:
    """Return the last value that is given for a key, as JSON does, or None if it is unreadable."""
    for found in list(re.finditer(rf'"{name}"\s*:\s*', text))[-1:]:
        with contextlib.suppress(ValueError, RecursionError):
            value, end = json.JSONDecoder().raw_decode(text, found.end())
            return value if _AFTER_A_VALUE.match(text, end) else None  # "1,000" is not 1.
    return None


def describe_json_error(error: Exception) -> str:
    """Return where the mistake is and what it is, without quoting the file, which holds tokens."""
    if isinstance(error, UnicodeDecodeError):
        line = error.object[: error.start].count(b"\n") + 1
        return f"in line {line}: a character is not UTF-8, so save the file as UTF-8"
    if not isinstance(error, json.JSONDecodeError):
        return "in line 1: it has to hold one JSON object, between { and }"
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if re.match(r",\s*[\]}]", rest) or (before.endswith(",") and rest.startswith(("]", "}"))):
        line = error.lineno if rest.startswith(",") else before.count("\n") + 1
        return f"in line {line}: JSON allows no comma after the last item"
    if rest.startswith(("//", "/*", "#")):
        return f"in line {error.lineno}: JSON allows no comments"
    what = error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")
    return f"in line {error.lineno}, column {error.colno}: {what}"
