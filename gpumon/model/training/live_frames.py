"""A trainer's file reads a running job through these interfaces, which the agent implements."""

from collections.abc import Iterable, Mapping
from typing import Optional, Protocol

from gpumon.model.readings.stacks import Frame


class LiveValue(Protocol):
    """An object that is None, missing or unreadable is false, and all its readings are None."""

    address: int

    def at(self, path: str) -> "LiveValue":
        """Follow attributes, keys and indices, as in "state.log_history.-1". No property runs."""

    def is_a(self, class_name: str) -> bool: ...
    @property
    def class_name(self) -> str: ...
    @property
    def count(self) -> Optional[int]: ...
    @property
    def real(self) -> Optional[float]: ...
    @property
    def text(self) -> Optional[str]: ...
    @property
    def length(self) -> Optional[int]: ...
    @property
    def parts(self) -> Mapping[str, "LiveValue"]: ...


class LiveFrame(Protocol):
    frame: Frame

    def value(self, name: str) -> LiveValue: ...
    def module(self, name: str) -> LiveValue: ...
    def count(self, name: str) -> Optional[int]:
        """Return a local integer. This is safer than `value(name).count` for a fast counter."""


def first_known(counts: Iterable[Optional[int]]) -> Optional[int]:
    return next((count for count in counts if count is not None), None)
