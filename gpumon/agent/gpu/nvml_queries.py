"""This module asks NVML about one card, and tells a missing reading from a failed card."""

import time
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

    def ask_any(self, names: tuple[str, ...], *arguments: Any) -> Any:
        """Return the first answer, as drivers differ in which name of a query they know."""
        for name in names:
            answer = self.ask(name, *arguments)
            if answer is not None:
                return answer
        return None


class BufferCursor:
    """The driver keeps timed samples in a buffer, and this remembers how far they were read."""

    def __init__(self) -> None:
        self.newest_us = 0

    def since_us(self, span_s: int) -> int:
        """Return where to go on reading, but no more than a second before the wanted span."""
        now_us = time.time_ns() // 1000
        return min(max(self.newest_us, now_us - (span_s + 1) * 1_000_000), now_us)
