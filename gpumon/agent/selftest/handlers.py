"""Answers the self-test's questions. Each runs on a thread of its own."""

import threading
from typing import Callable

from gpumon.agent.selftest.cards import end_process
from gpumon.agent.selftest.changes import additions, installs
from gpumon.agent.selftest.environments.discovery import find_environments
from gpumon.agent.selftest.environments.launch import Launcher
from gpumon.agent.selftest.environments.survey import take_survey
from gpumon.agent.selftest.inspection import inspect
from gpumon.agent.selftest.job_log import read_job_log
from gpumon.agent.selftest.live_run import LiveTest
from gpumon.agent.system.interface import System
from gpumon.model.selftest.changes import Done, Install
from gpumon.model.selftest.environments import EnvironmentList
from gpumon.model.wire.protocol import (
    Answer,
    EndProcess,
    FindEnvironments,
    FindGpuResets,
    GpuResets,
    Inspect,
    PreviewChange,
    ProgressUpdate,
    ReadJobLog,
    RunLive,
    SetUpQuestion,
    UndoChange,
)


class SelfTestHandlers:
    def __init__(self, system: System) -> None:
        self._system = system
        self._launcher = Launcher(system)

    def run(
        self,
        question: SetUpQuestion,
        tell: Callable[[ProgressUpdate], None],
        cancelled: threading.Event,
    ) -> Answer:
        """Raises UserError."""
        system = self._system
        if isinstance(question, FindEnvironments):
            return EnvironmentList(find_environments(question.remembered))
        if isinstance(question, FindGpuResets):
            return GpuResets(system.gpu_resets(question.within_s))
        if isinstance(question, EndProcess):
            return Done(end_process(question.pid, question.started))
        if isinstance(question, ReadJobLog):
            return read_job_log(question.pid, question.started, system)
        launch = self._launcher.resolve(question.target)
        if isinstance(question, Inspect):
            return inspect(launch, question.target.framework, system)
        if isinstance(question, RunLive):
            return LiveTest(question, tell, cancelled).run(launch, system)
        survey = take_survey(launch)
        if isinstance(question, UndoChange):
            return Done(additions.undo(question.name, survey))
        change = question.change
        if isinstance(question, PreviewChange):
            if isinstance(change, Install):
                return installs.preview(change, launch, survey, system, cancelled, tell)
            return additions.preview(change, survey)
        if isinstance(change, Install):
            return Done(installs.apply(change, launch, survey, system, tell))
        return Done(additions.apply(change, survey))
