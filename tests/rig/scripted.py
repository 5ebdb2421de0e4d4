"""A host whose readings the test writes."""

from dataclasses import replace

from PySide6.QtWidgets import QApplication

from gpumon.hosts.kinds import LOCAL
from gpumon.model.readings.progress import Position
from gpumon.model.wire.protocol import (
    ApplyChange,
    Configure,
    Failure,
    FindEnvironments,
    FindGpuResets,
    GpuResets,
    Inspect,
    ListProcesses,
    PreviewChange,
    ProcessList,
    ProfileJob,
    Progress,
    ReadExit,
    ReadJobLog,
    ReadOutputEnd,
    ReadPosition,
    Reply,
    Request,
    RunLive,
    UndoChange,
)
from tests.rig.simulation import EPOCH, JOB, TENSORFLOW, TRAINING, make_sample


class ScriptedHost:
    """Feeds the app samples on the test's clock, and answers as an agent would."""

    host = LOCAL

    def __init__(self):
        self.clock = EPOCH
        self.configuration = Configure()
        self.processes = ()
        self.profile = Failure("It cannot be read.")
        self.stacks = TRAINING
        self.resets = GpuResets(())
        self.exit_report = Failure("It was not scripted.")
        self.position = lambda _clock: Position()
        self.log = Failure("It has no log.")
        self.output = Failure("Its output goes to no file.")
        self.environments = Failure("The disk did not answer.")
        self.asked = []

    def start(self, deliver):
        self.deliver = deliver

    def stop(self):
        pass

    def send(self, message):
        if isinstance(message, Request):
            self.asked.append(message.question)
            answers = {
                FindEnvironments: self.environments,
                ListProcesses: ProcessList(self.processes),
                ProfileJob: self.profile,
                FindGpuResets: self.resets,
                ReadPosition: self.position(self.clock),
                ReadJobLog: self.log,
                ReadOutputEnd: self.output,
                ReadExit: self.exit_report,
            }
            self.deliver(Reply(message.id, answers.get(type(message.question), self.stacks)))
        elif isinstance(message, Configure):
            self.configuration = message

    def run(self, seconds, **readings):
        for _ in range(seconds):
            self.clock += 1
            self.deliver(make_sample(self.clock, **readings))
            QApplication.processEvents()


class HalfRealHost(ScriptedHost):
    """Its samples are scripted, and a real agent runs its self-tests and changes."""

    def start(self, deliver):
        super().start(deliver)
        self._agent = LOCAL.connect()
        self._agent.start(lambda said: isinstance(said, Reply | Progress) and deliver(said))

    def stop(self):
        self._agent.stop()

    def send(self, message):
        question = getattr(message, "question", None)
        is_real = isinstance(
            question,
            FindEnvironments | Inspect | RunLive | PreviewChange | ApplyChange | UndoChange,
        )
        (self._agent if is_real else super()).send(message)


def job_in(miniature):
    """The simulated job, as if it ran in that environment. No process can have its pid."""
    install = replace(TENSORFLOW, environment=str(miniature.prefix))
    return replace(JOB, pid=2**22 + 1, frameworks=(install,))
