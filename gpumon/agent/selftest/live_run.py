"""Runs the live test, and holds each stage to its time limit."""

import contextlib
import queue
import threading
import time
from dataclasses import replace
from typing import Callable, Optional, Union

from gpumon.agent.selftest.bounded import Bounded
from gpumon.agent.selftest.cards import LoadWatch
from gpumon.agent.selftest.environments.launch import Launch
from gpumon.agent.selftest.environments.probing import start_probe
from gpumon.agent.selftest.environments.variables import changed
from gpumon.agent.system.interface import System
from gpumon.children import describe_exit
from gpumon.model.selftest.live import Ending, LiveRun, Overdue, Stage, StageBegan, StageResult
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import ProgressUpdate, RunLive

_LIMIT_S = 120.0
_LIMITS_S = {Stage.DEVICES: 60.0, Stage.FIRST_KERNEL: 90.0, Stage.FIT: 240.0}
# A driver that had to compile for the first kernel has to for cuDNN's too.
_AFTER_A_SLOW_START = 15
_FLOOD_BYTES = 32 << 20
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
        self._heard: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._results: list[StageResult] = []
        self._stage: Optional[Stage] = request.stages[0]
        self._began = clock()
        self._overdue: Optional[Stage] = None

    def run(self, launch: Launch, system: System) -> LiveRun:
        request = self._request
        launch = replace(launch, variables=changed(launch.variables, request.variables))
        argument = {
            "framework": request.framework,
            "stages": request.stages,
            "timed": request.timed,
        }
        with contextlib.closing(LoadWatch(system, request.card_uuid)) as load:
            with start_probe(launch, "live", argument, self._heard.put) as probe:
                code = ending = None
                while code is None and ending is None:
                    load.phase = _PHASES.get(self._stage) if self._stage else None
                    code = probe.wait(0.2)
                    self._catch_up()
                    ending = self._reason_to_stop(probe) if code is None else None
            self._catch_up()
        self._note_the_end(code, ending)
        output = probe.transcript.text
        return LiveRun(tuple(self._results), output, load.mean("before"), load.peak("during"))

    def _catch_up(self) -> None:
        while not self._heard.empty():
            with contextlib.suppress(codec.WireError):
                update = codec.decode(self._heard.get(), Union[StageBegan, StageResult])
                self._stage = update.stage if isinstance(update, StageBegan) else None
                self._began = self._clock()
                if isinstance(update, StageResult):
                    self._results.append(update)
                self._tell(update)

    def _reason_to_stop(self, probe: Bounded) -> Optional[Ending]:
        if self._cancelled.is_set():
            return Ending.TIMED_OUT if self._is_overdue else Ending.CANCELLED
        if probe.transcript.size > _FLOOD_BYTES:
            return Ending.FLOODED
        limit = self._request.limit_s or _LIMITS_S.get(self._stage or Stage.IMPORT, _LIMIT_S)
        limit *= _AFTER_A_SLOW_START if self._overdue else 1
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

    def _note_the_end(self, code: Optional[int], ending: Optional[Ending]) -> None:
        """Between two stages, what goes wrong is laid to the one before."""
        if self._stage is None and not (ending or code):
            return
        stage = self._stage or self._results.pop().stage
        error = "" if code is None else describe_exit(code)
        result = StageResult(stage, ending or Ending.CRASHED, self._clock() - self._began, error)
        self._results.append(result)
        self._tell(result)
