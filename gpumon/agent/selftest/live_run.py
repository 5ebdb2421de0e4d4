"""This module runs the live test, and holds each stage to its time limit."""

import contextlib
import queue
import threading
import time
from dataclasses import replace
from statistics import fmean
from typing import Callable, Optional, Union

from gpumon.agent.gpu.supervisor import GpuSupervisor
from gpumon.agent.selftest.environments.launch import Launch
from gpumon.agent.selftest.environments.probing import start_probe
from gpumon.agent.selftest.environments.variables import changed
from gpumon.agent.selftest.subprocesses import BoundedProcess
from gpumon.agent.system.interface import System
from gpumon.children import describe_exit
from gpumon.model.selftest.live import Ending, LiveRun, Overdue, Stage, StageBegan, StageResult
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import ProgressUpdate, RunLive

# These limits only have to catch a hang, so they are generous.
_DEFAULT_LIMIT_S = 120.0
_LIMITS_S = {Stage.DEVICES: 60.0, Stage.FIRST_KERNEL: 90.0, Stage.FIT: 240.0}
_FLOOD_BYTES = 32 << 20
_SLOW_START_FACTOR = 15
"""After a slow first kernel the driver compiles cuDNN's kernels too, so allow half an hour."""
_WATCH_EVERY_S = 0.25
_PHASES = {Stage.IMPORT: "before", Stage.DEVICES: "before", Stage.LOAD: "during"}


class LiveTest:
    def __init__(
        self,
        request: RunLive,
        tell: Callable[[ProgressUpdate], None],
        cancelled: threading.Event,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._request, self._tell, self._cancelled, self._clock = request, tell, cancelled, clock
        self._reports: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._results: list[StageResult] = []
        self._stage: Optional[Stage] = request.stages[0]
        self._began = clock()
        self._overdue: Optional[Stage] = None

    def run(self, launch: Launch, system: System) -> LiveRun:
        request = self._request
        launch = replace(launch, variables=changed(launch.variables, request.variables))
        task = {"framework": request.framework, "stages": request.stages, "timed": request.timed}
        with contextlib.closing(_LoadWatch(system, request.card_uuid)) as load:
            with start_probe(launch, "live", task, self._reports.put) as probe:
                code = ending = None
                while code is None and ending is None:
                    load.phase = _PHASES.get(self._stage) if self._stage else None
                    code = probe.wait(0.2)
                    self._read_reports()
                    ending = self._reason_to_stop(probe) if code is None else None
            self._read_reports()
        self._record_early_end(code, ending)
        output = probe.transcript.text
        return LiveRun(tuple(self._results), output, load.mean("before"), load.peak("during"))

    def _read_reports(self) -> None:
        while not self._reports.empty():
            with contextlib.suppress(codec.WireError):
                update = codec.decode(self._reports.get(), Union[StageBegan, StageResult])
                self._stage = update.stage if isinstance(update, StageBegan) else None
                self._began = self._clock()
                if isinstance(update, StageResult):
                    self._results.append(update)
                self._tell(update)

    def _reason_to_stop(self, probe: BoundedProcess) -> Optional[Ending]:
        if self._cancelled.is_set():
            return Ending.TIMED_OUT if self._is_overdue else Ending.CANCELLED
        if probe.transcript.size > _FLOOD_BYTES:
            return Ending.FLOODED
        limit = self._request.limit_s or _LIMITS_S.get(
            self._stage or Stage.IMPORT, _DEFAULT_LIMIT_S
        )
        if self._overdue:
            limit *= _SLOW_START_FACTOR
        if self._is_overdue or self._clock() - self._began < limit:
            return None
        if self._stage is Stage.FIRST_KERNEL and self._request.patient:
            self._overdue = self._stage
            self._tell(Overdue(self._stage))
            return None
        return Ending.TIMED_OUT

    @property
    def _is_overdue(self) -> bool:
        return self._stage is not None and self._stage is self._overdue

    def _record_early_end(self, code: Optional[int], ending: Optional[Ending]) -> None:
        """Record a crash or a stop. One between two stages counts against the earlier stage."""
        if self._stage is None and not (ending or code):
            return
        stage = self._stage or self._results.pop().stage
        error = "" if code is None else describe_exit(code)
        result = StageResult(stage, ending or Ending.CRASHED, self._clock() - self._began, error)
        self._results.append(result)
        self._tell(result)


class _LoadWatch:
    """This class reads a card's load in the background, and groups the readings by `phase`."""

    def __init__(self, system: System, uuid: Optional[str]) -> None:
        self.phase: Optional[str] = None
        self._loads: dict[Optional[str], list[float]] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, args=(system, uuid), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def mean(self, phase: str) -> Optional[float]:
        return fmean(self._loads[phase]) if phase in self._loads else None

    def peak(self, phase: str) -> Optional[float]:
        return max(self._loads.get(phase, ()), default=None)

    def _watch(self, system: System, uuid: Optional[str]) -> None:
        with contextlib.closing(GpuSupervisor(system)) as supervisor:
            while uuid and not self._stopping.wait(_WATCH_EVERY_S):
                phase = self.phase
                for gpu in supervisor.read(_WATCH_EVERY_S).gpus:
                    if gpu.uuid == uuid and gpu.load_percent is not None and phase == self.phase:
                        self._loads.setdefault(phase, []).append(gpu.load_percent)
