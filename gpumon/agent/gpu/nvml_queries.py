"""This module asks NVML about one card, and tells a missing reading from a failed card."""

import time
from collections.abc import Iterable
from typing import Any, Callable, Optional

import pynvml as nvml

from gpumon.model.readings.gpus import NvmlError

FATAL = frozenset(
    {
        NvmlError.UNINITIALIZED,
        NvmlError.DRIVER_NOT_LOADED,
        NvmlError.GPU_IS_LOST,
        NvmlError.RESET_REQUIRED,
        NvmlError.VERSION_MISMATCH,
    }
)
_UNIX_TIME_FROM_US = 10**15
"""A later timestamp is Unix time. One that counts from boot would need 31 years to get here."""


class Queries:
    def __init__(self, index: int) -> None:
        self.handle = nvml.nvmlDeviceGetHandleByIndex(index)

    def ask(self, name: str, *arguments: Any, fatal: frozenset[int] = FATAL) -> Any:
        """Return the answer of `nvmlDeviceGet<name>` or None, or raise NVMLError if it is fatal."""
        query: Optional[Callable[..., Any]] = getattr(nvml, f"nvmlDeviceGet{name}", None)
        if query is None:
            return None
        for _attempt in range(3):
            try:
                return query(self.handle, *arguments)
            except nvml.NVMLError as error:
                if error.value in fatal:
                    raise
                # A list can grow between the call that sizes it and the call that fills it.
                if error.value != nvml.NVML_ERROR_INSUFFICIENT_SIZE:
                    break
            except (nvml.NVMLLibraryMismatchError, UnicodeDecodeError):
                break
        return None

    def is_unsupported(self, name: str) -> bool:
        """Return whether the card has no such reading at all, as against a query that fails."""
        try:
            self.ask(name, fatal=frozenset({nvml.NVML_ERROR_NOT_SUPPORTED}))
        except nvml.NVMLError:
            return True
        return False

    def ask_any(self, names: tuple[str, ...], *arguments: Any) -> Any:
        """Return the first answer, as drivers differ in which name of a query they know."""
        for name in names:
            answer = self.ask(name, *arguments)
            if answer is not None:
                return answer
        return None


class BufferCursor:
    """The driver keeps timed samples in a buffer, and this remembers how far they were read.

    Most drivers give Unix time, but some count from boot. The first sample shows which.
    """

    def __init__(self) -> None:
        self.newest_us = 0
        self._newest_seen_at = 0.0

    def since_us(self, span_s: int) -> int:
        """Return where to go on reading, but no more than a second before the wanted span."""
        if not self.newest_us:
            return 0
        now_us = self._now_us()
        return min(max(self.newest_us, now_us - (span_s + 1) * 1_000_000), now_us)

    def take(self, samples: Iterable[Any], since_us: int, span_s: int) -> list[Any]:
        """Return those that are new and within the span, and go on from the newest next time."""
        new = [sample for sample in samples if sample.timeStamp > since_us]
        if new:
            self.newest_us = max(sample.timeStamp for sample in new)
            self._newest_seen_at = time.monotonic()
        oldest_us = since_us or self._now_us() - (span_s + 1) * 1_000_000
        return [sample for sample in new if sample.timeStamp > oldest_us]

    def _now_us(self) -> int:
        if self.newest_us >= _UNIX_TIME_FROM_US:
            return time.time_ns() // 1000
        return self.newest_us + int((time.monotonic() - self._newest_seen_at) * 1_000_000)
