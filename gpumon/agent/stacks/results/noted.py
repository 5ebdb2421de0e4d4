"""This module reads the objects that the companion has noted as if they were still in memory."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Optional

from gpumon.agent.companion.gpumon_companion import ADDRESS, CLASS, NOT_FINITE


class Noted:
    """This is a `LiveValue`. The companion's `_plain` describes the form of its data."""

    is_referenced = True

    def __init__(self, data: Any = None) -> None:
        self._data = data
        self.address: int = data.get(ADDRESS, 0) if isinstance(data, dict) else 0

    def __bool__(self) -> bool:
        return self._data is not None

    def at(self, path: str) -> "Noted":
        value = self
        for name in path.split("."):
            if name.lstrip("-").isdecimal():
                value = next(iter(value.members(int(name))), Noted())
            else:
                value = value.parts.get(name, Noted())
        return value

    def is_a(self, class_name: str) -> bool:
        return class_name == self.class_name

    @property
    def class_name(self) -> str:
        if isinstance(self._data, dict):
            return str(self._data.get(CLASS, ""))
        return "dict" if isinstance(self._data, list) else ""

    @property
    def count(self) -> Optional[int]:
        return int(self._data) if isinstance(self._data, int) and self._data >= 0 else None

    @property
    def real(self) -> Optional[float]:
        if self._data == NOT_FINITE:
            return math.nan
        return self._data if isinstance(self._data, float) else None

    moment = real

    @property
    def text(self) -> Optional[str]:
        return self._data if isinstance(self._data, str) else None

    @property
    def as_word(self) -> str:
        return "?" if isinstance(self._data, (dict, list, tuple, bytes)) else str(self._data)[:100]

    @property
    def parts(self) -> Mapping[str, "Noted"]:
        pairs = self._data.items() if isinstance(self._data, dict) else self._pairs
        return {key: Noted(value) for key, value in pairs if isinstance(key, str)}

    @property
    def length(self) -> Optional[int]:
        if isinstance(self._data, tuple):
            return int(self._data[0])
        return len(self._data) if isinstance(self._data, list) else None

    def members(self, start: int = 0) -> Sequence["Noted"]:
        if not isinstance(self._data, tuple):
            return [Noted(value) for _, value in self._pairs[start:]]
        length, first, last = self._data
        left_out = [None] * (length - len(first) - len(last))
        return list(map(Noted, [*first, *left_out, *last][start:]))

    def dict_keys(self) -> Sequence["Noted"]:
        return [Noted(key) for key, _ in self._pairs]

    @property
    def _pairs(self) -> list[tuple[Any, Any]]:
        return self._data if isinstance(self._data, list) else []
