"""This module answers the self-test's requests, each of which runs on a thread of its own."""

import os
import threading
from dataclasses import replace
from typing import Callable, Optional

import psutil

from gpumon.agent.jobs.identity import find_process
from gpumon.agent.selftest.changes import additions, installs
from gpumon.agent.selftest.environments.discovery import find_environments
from gpumon.agent.selftest.environments.launch import Launcher
from gpumon.agent.selftest.environments.probing import take_survey
from gpumon.agent.selftest.inspection import inspect
from gpumon.agent.selftest.live_run import LiveTest
from gpumon.agent.system.interface import System
from gpumon.model.errors import UserError
from gpumon.model.selftest.changes import Done, Install, Output
from gpumon.model.selftest.environments import EnvironmentList
from gpumon.model.wire import protocol

_LOG_BYTES_AT_EACH_END = 256 * 1024


class SelfTestHandlers:
    def __init__(self, system: System) -> None:
        self._system = system
        self._launcher = Launcher(system)

    def run(
        self,
        question: protocol.SetUpQuestion,
        tell: Callable[[protocol.ProgressUpdate], None],
        cancelled: threading.Event,
    ) -> protocol.Answer:
        """Return the answer to one question, or raise UserError."""
        system = self._system
        if isinstance(question, protocol.FindEnvironments):
            is_needed = system.in_wsl or system.restricts_reading
            found = find_environments(question.remembered)
            return EnvironmentList(tuple(replace(e, needs_the_companion=is_needed) for e in found))
        if isinstance(question, protocol.FindGpuResets):
            return protocol.GpuResets(system.gpu_resets(question.within_s))
        if isinstance(question, protocol.ReadJobLog):
            return _read_job_log(question.pid, question.started, system)
        launch = self._launcher.resolve(question.target)
        if isinstance(question, protocol.Inspect):
            return inspect(launch, question.target.framework, system)
        if isinstance(question, protocol.RunLive):
            return LiveTest(question, tell, cancelled).run(launch, system)
        survey = take_survey(launch)
        if isinstance(question, protocol.UndoChange):
            return Done(additions.undo(question.name, survey))
        change = question.change
        if isinstance(question, protocol.PreviewChange):
            if isinstance(change, Install):
                return installs.preview(change, launch, survey, system, cancelled, tell)
            return additions.preview(change, survey)
        if isinstance(change, Install):
            return Done(installs.apply(change, launch, survey, system, tell))
        return Done(additions.apply(change, survey))


def _read_job_log(pid: int, started: Optional[float], system: System) -> Output:
    """Return the start of a job's log, where the GPU is set up, and its end, where it fails."""
    try:
        process = find_process(pid, started)
        path = system.error_log(process)
        if path is None:
            raise UserError("The job's messages do not go to a file. Paste them here instead.")
        with path.open("rb") as file:
            start = file.read(_LOG_BYTES_AT_EACH_END)
            rest_from = max(len(start), file.seek(0, os.SEEK_END) - _LOG_BYTES_AT_EACH_END)
            file.seek(rest_from)
            gap = b"\n[...]\n" if rest_from > len(start) else b""
            text = (start + gap + file.read(_LOG_BYTES_AT_EACH_END)).decode(errors="replace")
        return Output(text, os.readlink(path) if path.is_symlink() else str(path))
    except (psutil.Error, ValueError, OverflowError):
        raise UserError("The job has ended. Open its log file instead.") from None
    except OSError as error:
        raise UserError(f"The job's log cannot be read: {error.strerror}.") from error
