"""The agent's main loop sends samples at the configured pace, and answers each request."""

import contextlib
import os
import queue
import signal
import sys
import threading
import time
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Callable, Optional, Union, get_args

from gpumon.agent.jobs.origins import origin_of
from gpumon.agent.sampler import Sampler
from gpumon.agent.selftest.changes.companion_updates import update_companions
from gpumon.agent.system import this_system
from gpumon.children import ParentLink, release_free_memory
from gpumon.model.errors import UserError
from gpumon.model.readings.exits import ExitReport, Status
from gpumon.model.readings.origins import Origin
from gpumon.model.readings.samples import Sample
from gpumon.model.selftest.changes import Done
from gpumon.model.wire import codec
from gpumon.model.wire.protocol import (
    SLOW_SAMPLE_EVERY_S,
    AgentLeft,
    Answer,
    Cancel,
    Configure,
    EndProcess,
    Failure,
    ProcessList,
    ProfileJob,
    Progress,
    ProgressUpdate,
    ReadExit,
    ReadOrigin,
    ReadOutputEnd,
    ReadPosition,
    ReadStacks,
    Reply,
    Request,
    RunQuestion,
    SetUpQuestion,
    ToAgent,
)
from gpumon.model.wire.rows import RowWriter

if TYPE_CHECKING:
    from gpumon.agent.control.runs import Runs
    from gpumon.agent.selftest.handlers import SelfTestHandlers
    from gpumon.agent.stacks.job_reader import JobReader

_Task = Union[Configure, Request, AgentLeft, None]
_LOOK_FOR_USERS_EVERY_S = 5
"""An agent in WSL leaves after two such checks have found no other user of the distribution."""


class Server:
    """The sampler belongs to the main thread. Slow answers are worked out on other threads."""

    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[_Task] = queue.SimpleQueue()
        self._link = ParentLink(self._hear)
        self._system = this_system()
        self._sampler = Sampler(self._system)
        self._configuration = Configure()
        self._rows = RowWriter()
        self._unused_s = 0
        self._has_left = self._is_sample_due = False
        self._reader: Optional[JobReader] = None
        self._reader_lock = threading.Lock()
        self._cancels: dict[int, threading.Event] = {}
        self._profiles: set[int] = set()
        """These requests for a profile are under way."""

    def run(self) -> None:
        if self._sampler.allocation:
            self._leave_when_slurm_says()
        self._link.listen()
        release_free_memory()
        ticked_at, planned_s = time.monotonic() - 1, 1
        while not self._has_left:
            tick_s = SLOW_SAMPLE_EVERY_S if self._is_slow else 1
            planned_s = max(planned_s, tick_s)  # A slow wait may be cut short.
            wait_s = ticked_at + tick_s - time.monotonic()
            if self._is_sample_due:
                self._is_sample_due, ticked_at, wait_s = False, time.monotonic() - tick_s, 0
            if wait_s > 0:
                with contextlib.suppress(queue.Empty):
                    self._handle(self._inbox.get(timeout=wait_s))
                continue
            # With no job, every other tick only looks for one.
            may_skip = self._is_slow and planned_s == tick_s
            if may_skip and not self._sampler.finds_a_job(self._configuration):
                planned_s += tick_s
            else:
                self._sample(planned_s)
                planned_s = 1
            # A late tick may catch up a little, but not after the machine has slept.
            ticked_at, now = ticked_at + tick_s, time.monotonic()
            ticked_at = ticked_at if now - ticked_at < 0.75 else now

    def _leave_when_slurm_says(self) -> None:
        if sys.platform == "win32":
            raise NotImplementedError
        signal.signal(signal.SIGTERM, lambda *_: self._inbox.put(AgentLeft()))
        # Slurm sends a job's warning signals to all of its steps.
        for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)

    def _leave(self, farewell: AgentLeft) -> None:
        """Report on the jobs as they stand, since any wait would hold a Slurm job open."""
        jobs = self._sampler.exits.followed() if self._sampler.allocation else ()
        exits = tuple(self._exit_report(ReadExit(*job)) for job in jobs)
        self._link.send(codec.encode(replace(farewell, exits=exits)))
        self._has_left = True

    @property
    def _is_slow(self) -> bool:
        # A profile is set against the load of the same seconds, so it needs each of them.
        may_slow_down = self._configuration.may_slow_down and not self._profiles
        return may_slow_down and self._sampler.can_slow_down

    def _sample(self, planned_s: int) -> None:
        sample = self._sampler.sample(self._configuration, bool(self._profiles), planned_s)
        if self._reader:
            sample = replace(sample, jobs=self._reader.amended(sample.jobs))
        self._link.send(self._rows.encode(sample))
        if self._configuration.leave_when_alone and self._has_long_been_unused(sample):
            self._leave(AgentLeft())
        elif self._sampler.allocation and self._sampler.allocation.is_short_of_ram:
            self._leave(AgentLeft(made_room=True))

    def _has_long_been_unused(self, sample: Sample) -> bool:
        from gpumon.agent.system.linux_users import has_other_users

        before = self._unused_s
        self._unused_s = 0 if sample.jobs or self._cancels else before + round(sample.interval)
        is_due = self._unused_s // _LOOK_FOR_USERS_EVERY_S > before // _LOOK_FOR_USERS_EVERY_S
        if is_due and has_other_users():
            self._unused_s = 0
        return is_due and self._unused_s > before >= _LOOK_FOR_USERS_EVERY_S

    def _hear(self, line: str) -> None:
        """Take a message on the listening thread, so that it never waits for a sample."""
        try:
            message = codec.decode(line, ToAgent)
        except codec.WireError as error:
            self._reply(0, Failure(f"The agent did not understand a request: {error}"))
            return
        if isinstance(message, Cancel):
            self._cancels.get(message.id, threading.Event()).set()
        elif isinstance(message, Request) and isinstance(message.question, get_args(SetUpQuestion)):
            self._start_set_up_question(message.id, message.question)
        elif isinstance(message, Request) and isinstance(message.question, ProfileJob):
            self._start_profile(message.id, message.question)
            self._inbox.put(None)  # This wakes the main loop, which may have to speed up.
        else:
            self._inbox.put(message)

    def _handle(self, message: _Task) -> None:
        if message is None:
            return
        if isinstance(message, Configure):
            is_watching_more = set(message.watched) - set(self._configuration.watched)
            self._configuration = message
            self._is_sample_due |= bool(is_watching_more)  # The process may be about to end.
        elif isinstance(message, AgentLeft):
            self._leave(message)
        elif isinstance(message.question, ReadStacks):
            pids = self._sampler.stack_targets(message.question.job_id)
            self._answer_later(message.id, lambda: self._job_reader().stacks(pids))
        elif isinstance(message.question, ReadPosition):
            pids = self._sampler.stack_targets(message.question.job_id)
            self._answer_later(message.id, lambda: self._job_reader().position(pids))
        elif isinstance(message.question, ReadExit):
            self._answer_later(message.id, partial(self._exit_report, message.question))
        elif isinstance(message.question, ReadOrigin):
            self._answer_later(message.id, partial(self._origin, message.question))
        elif isinstance(message.question, ReadOutputEnd):
            job = message.question
            self._answer_later(
                message.id, partial(self._sampler.exits.output_end, job.pid, job.started)
            )
        elif isinstance(message.question, EndProcess):
            self._answer_later(message.id, partial(self._end, message.question))
        elif isinstance(message.question, get_args(RunQuestion)):
            self._answer_later(message.id, partial(self._runs.answer, message.question))
        else:
            self._reply(message.id, ProcessList(self._sampler.python_processes()))

    def _exit_report(self, job: ReadExit) -> ExitReport:
        noted = self._sampler.exits.noted_results(job.pid, job.started)
        report = self._sampler.exits.report(job.pid, job.started)
        if report.is_alive or not (self._reader or noted.objects):
            return report
        has_succeeded = report.main.status == Status(0)
        results = self._job_reader().results.last_news(job.pid, noted, has_succeeded)
        return replace(report, results=results)

    def _origin(self, job: ReadOrigin) -> Origin:
        code = self._reader.results.code_of_cell(job.pid, job.cell) if self._reader else ""
        return origin_of(job.pid, job.started, code, self._system)

    def _end(self, job: EndProcess) -> Done:
        from gpumon.agent.control.ending import end_process

        with self._sampler.exits.ended_by_user(job.pid, job.gently):
            return Done(end_process(job.pid, job.started, job.gently, self._system))

    @cached_property
    def _runs(self) -> "Runs":
        from gpumon.agent.control.runs import Runs

        return Runs(self._system)

    @cached_property
    def _self_test_handlers(self) -> "SelfTestHandlers":
        from gpumon.agent.selftest.handlers import SelfTestHandlers  # Most runs never pay for it.

        return SelfTestHandlers(self._system)

    def _start_set_up_question(self, request_id: int, question: SetUpQuestion) -> None:
        handlers = self._self_test_handlers
        cancelled = self._cancels[request_id] = threading.Event()

        def tell(update: ProgressUpdate) -> None:
            self._link.send(codec.encode(Progress(request_id, update)))

        self._answer_later(request_id, lambda: handlers.run(question, tell, cancelled))

    def _start_profile(self, request_id: int, request: ProfileJob) -> None:
        cancelled = self._cancels[request_id] = threading.Event()
        self._profiles.add(request_id)
        self._answer_later(request_id, lambda: self._job_reader().profile(request, cancelled))

    def _job_reader(self) -> "JobReader":
        from gpumon.agent.stacks.job_reader import JobReader  # Only once there is a job.

        with self._reader_lock:
            if self._reader is None:
                self._reader = JobReader(self._system)
                release_free_memory()
            return self._reader

    def _answer_later(self, request_id: int, work: Callable[[], Answer]) -> None:
        def answer() -> None:
            try:
                self._reply(request_id, work())
            except UserError as error:
                self._reply(request_id, Failure(str(error)))
            except Exception as error:  # The app is waiting, so even a bug gets an answer.
                self._reply(request_id, Failure(f"{type(error).__name__}: {error}"))
            self._cancels.pop(request_id, None)
            self._profiles.discard(request_id)

        threading.Thread(target=answer, daemon=True).start()

    def _reply(self, request_id: int, answer: Answer) -> None:
        self._link.send(codec.encode(Reply(request_id, answer)))


def main() -> None:
    update_companions()
    Server().run()
    os._exit(0)  # A thread still waits on standard input, which would hold up a normal exit.
