"""The driver reader is the only process that loads NVML. It answers each line with a report."""

import contextlib
import queue
import sys
from functools import cached_property
from typing import Optional

import pynvml as nvml

from gpumon.agent.gpu.counters import GpuCounters, with_counters
from gpumon.agent.gpu.nvml_card import NvmlCard
from gpumon.agent.gpu.report import Fault, Report, Wanted
from gpumon.children import ParentLink, crash_quietly, release_free_memory
from gpumon.model.wire import codec

_NOTE_THROTTLING_EVERY_S = 1
"""Not every driver adds up its throttling, so a slow wait reads the flags at the usual pace."""


class Reader:
    def __init__(self) -> None:
        self._open = False
        self._version: Optional[str] = None
        self._cuda_ceiling: Optional[int] = None
        self._cards: dict[int, NvmlCard] = {}

    def read(self, wanted: Wanted) -> Report:
        try:
            if not self._open:
                self._initialise()
            count = nvml.nvmlDeviceGetCount()
        except nvml.NVMLError as error:
            xids = tuple(xid for index in list(self._cards) for xid in self._drop(index))
            return Report(faults=(Fault(error.value, xids=xids),))
        gpus, faults = [], []
        for index in range(count):
            try:
                if index not in self._cards:
                    self._cards[index] = NvmlCard(index)
                gpus.append(self._cards[index].read(wanted))
            except nvml.NVMLError as error:
                faults.append(Fault(error.value, index if count > 1 else None, self._drop(index)))
        by_process = wanted.by_process or wanted.in_detail
        counters = self._counters if by_process and any(gpu.wddm for gpu in gpus) else None
        filled = with_counters(gpus, counters) if counters else tuple(gpus)
        has_buffers = all(card.has_buffer for card in self._cards.values())
        return Report(self._version, filled, tuple(faults), self._cuda_ceiling, has_buffers)

    def next_question(self, asked: "queue.SimpleQueue[str]") -> Wanted:
        """Wait for the agent's next line, and meanwhile watch the loaded cards for throttling."""
        loaded = [card for card in self._cards.values() if card.is_loaded]
        while True:
            try:
                line = asked.get(timeout=_NOTE_THROTTLING_EVERY_S if loaded else None)
            except queue.Empty:
                for card in loaded:
                    with contextlib.suppress(nvml.NVMLError):  # The next report will name it.
                        card.note_throttling()
            else:
                wanted: Wanted = codec.decode(line, Wanted)
                return wanted

    def _drop(self, index: int) -> tuple[int, ...]:
        """Forget a card that has failed, and return its last Xid codes."""
        card = self._cards.pop(index, None)
        return card.close() if card else ()

    @cached_property
    def _counters(self) -> Optional[GpuCounters]:
        if sys.platform == "win32":
            from gpumon.agent.system.windows_counters import PerformanceCounters

            with contextlib.suppress(OSError):
                return PerformanceCounters()
        return None

    def _initialise(self) -> None:
        nvml.nvmlInit()
        self._open = True
        with contextlib.suppress(nvml.NVMLError):
            self._version = nvml.nvmlSystemGetDriverVersion()
            self._cuda_ceiling = nvml.nvmlSystemGetCudaDriverVersion()


def main() -> None:
    crash_quietly()
    release_free_memory()
    asked: queue.SimpleQueue[str] = queue.SimpleQueue()
    link = ParentLink(asked.put)
    link.listen()
    reader = Reader()
    while True:
        link.send(codec.encode_row(reader.read(reader.next_question(asked))))
