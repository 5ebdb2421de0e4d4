"""This module reads what it can of a settings file with invalid JSON, and finds the mistake."""

import contextlib
import json
import re
from typing import Any

from gpumon.model.settings import OPTIONS, Settings
from gpumon.monitor.settings.values import CAUTIOUS, with_value

_STRING = r'("(?:\\.|[^"\\\n])*")'
_COMMENT = re.compile(rf"{_STRING}|/\*.*?(?:\*/|\Z)|(?://|#)[^\n]*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
_HISTORY_LIMITS = ("history_days", "history_mb")
_AFTER_A_VALUE = re.compile(r'[\s,]*(["}]|\Z)')
_LONGEST_BYTES = 1_000_000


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
            has_a_safe_side = CAUTIOUS.value_of(name) != Settings().value_of(name)
            value = (CAUTIOUS if has_a_safe_side else known).value_of(name)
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


def place_of(error: Exception) -> str:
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
