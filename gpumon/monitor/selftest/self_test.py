"""This module runs one self-test, and applies the fixes that the user approves."""

from collections.abc import Callable, Generator
from dataclasses import replace
from enum import Enum, auto

from gpumon.analysis.logs.reader import read_log
from gpumon.analysis.selftest import report as reports
from gpumon.analysis.selftest import stages
from gpumon.analysis.selftest.report import compare as side_by_side
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.results.findings import Finding
from gpumon.model.results.self_tests import Check, SelfTestReport
from gpumon.model.selftest.changes import Change, Done, Output, Preview
from gpumon.model.selftest.environments import Target
from gpumon.model.selftest.facts import Facts, Holder
from gpumon.model.selftest.live import LiveRun, Overdue, Stage, StageBegan, StageResult, stages_of
from gpumon.model.wire.protocol import (
    Answer,
    ApplyChange,
    EndProcess,
    Failure,
    Inspect,
    PreviewChange,
    ProgressUpdate,
    Question,
    RunLive,
    UndoChange,
)
from gpumon.monitor.connections.link import Link
from gpumon.monitor.knowledge import knowledge
from gpumon.reports.markdown import self_test_as_markdown as forum_post

# The window and the command line may not import `reports` or `analysis` themselves.
__all__ = ["Phase", "SelfTest", "forum_post", "side_by_side"]

_Steps = Generator[Question | None, Answer | None, None]
"""A step yields a question for the agent, or None to wait for the user."""
OnOutcome = Callable[[bool, str], None]
"""This callback takes whether the change worked, and a sentence that says what happened."""


class Phase(Enum):
    CHECKING = auto()
    ASKING_TO_SHARE = auto()
    """A job is on the card, so the test waits for `share_card`."""
    RUNNING = auto()
    OVERDUE = auto()
    """The first kernel is past its limit, so the test waits for `keep_waiting` or `cancel`."""
    TRYING_A_FIX = auto()
    DONE = auto()


class SelfTest:
    """A test runs on the monitor's thread, and calls `changed` whenever there is more to show."""

    def __init__(
        self,
        link: Link,
        target: Target,
        changed: Callable[[], None] = lambda: None,
        *,
        quick: bool = False,
        attended: bool = True,
        limit_s: float | None = None,
    ) -> None:
        self.target = target
        self.quick = quick
        self.phase = Phase.CHECKING
        self.report: SelfTestReport | None = None
        self.failure: str | None = None
        """This says why the test could not finish."""
        self.cancelled = False
        self.jobs_on_card: list[Holder] = []
        self.planned: tuple[Stage, ...] = ()
        self.stage: Stage | None = None
        self.finished: list[Check] = []
        self.trying: Finding | None = None
        self.link, self._changed = link, changed
        self._attended, self._limit_s = attended, limit_s
        self._may_share = False
        self._request = 0
        self._steps = self._run()
        self._advance(None)

    def share_card(self, allowed: bool) -> None:
        if self.phase is Phase.ASKING_TO_SHARE:
            self._may_share = allowed
            self._resume(None)

    def keep_waiting(self) -> None:
        if self.phase is Phase.OVERDUE:
            self.phase = Phase.TRYING_A_FIX if self.trying else Phase.RUNNING
            self._changed()

    def cancel(self) -> None:
        self.cancelled = self.phase is not Phase.DONE
        self.link.cancel(self._request)
        self.share_card(False)

    def _run(self) -> _Steps:
        facts = yield Inspect(self.target)
        assert isinstance(facts, Facts)
        self.report = reports.quick_report(facts, knowledge())
        if self.quick or self.cancelled or facts.build is None:
            return
        name = facts.build.framework.name
        gpu, self.jobs_on_card = reports.card_under_test(facts, knowledge())
        self.planned = stages_of(name)
        if self.jobs_on_card and facts.build.framework.cuda_build is not False:
            self.phase = Phase.ASKING_TO_SHARE
            yield None
            if not self._may_share:  # JAX cannot list a card without opening it.
                self.planned = self.planned[: 1 if name is FrameworkName.JAX else 2]
        if self.cancelled:
            return
        shared = bool(self.jobs_on_card) or reports.is_busy(gpu.load_percent if gpu else None)
        request = RunLive(self.target, name, self.planned, (), gpu.uuid if gpu else None)
        timed = not shared or self.report.lists_gpu is False
        request = replace(request, timed=timed, patient=self._attended, limit_s=self._limit_s)
        self.phase = Phase.RUNNING
        run = yield request
        assert isinstance(run, LiveRun)
        errors = "\n".join(result.error for result in run.results)
        logged = read_log([run.output, errors], knowledge()).findings
        faults = [finding for finding in logged if finding.severity.is_fault]
        self.report = reports.live_report(self.report, run, faults, knowledge(), shared)
        failures = stages.failures(run)
        if failures:
            yield from self._try_fixes(request, failures[0].stage)

    def _try_fixes(self, request: RunLive, failed: Stage) -> _Steps:
        assert self.report
        needed = (Stage.IMPORT, Stage.DEVICES, Stage.FIRST_KERNEL)
        order = list(Stage)
        self.planned = (*(s for s in needed if order.index(s) < order.index(failed)), failed)
        for finding in reports.worth_trying(self.report, failed):
            if self.cancelled or finding.fix is None:
                return
            self.phase, self.trying, self.finished = Phase.TRYING_A_FIX, finding, []
            trial = finding.fix.trial
            run = yield replace(request, stages=self.planned, variables=trial, timed=False)
            assert isinstance(run, LiveRun)
            self.report = reports.with_trial(self.report, finding, failed, run)

    def _advance(self, answer: Answer | None) -> None:
        if isinstance(answer, Failure):
            self.phase, self.failure = Phase.DONE, answer.reason
            return
        try:
            question = self._steps.send(answer)
        except StopIteration:
            self.phase = Phase.DONE
        else:
            if question is not None:
                self._request = self.link.ask(question, self._resume, self._take_progress)

    def _resume(self, answer: Answer | None) -> None:
        self.stage = None
        self._advance(answer)
        self._changed()

    def _take_progress(self, update: ProgressUpdate) -> None:
        if isinstance(update, StageBegan):
            self.stage = update.stage
        elif isinstance(update, Overdue):
            self.phase = Phase.OVERDUE
        elif isinstance(update, StageResult):
            self.finished.append(stages.as_check(update))
            self.keep_waiting()
        self._changed()


class Fixes:
    def __init__(self, link: Link, target: Target) -> None:
        self._link = link
        self._target = target

    def preview(
        self,
        change: Change,
        done: Callable[[Preview], None],
        on_output: Callable[[str], None] = lambda _: None,
    ) -> Callable[[], None]:
        """Ask what the change would do, and return a function that cancels the dry run."""

        def answered(answer: Answer) -> None:
            done(answer if isinstance(answer, Preview) else Preview(refusal=_message(answer)))

        request = self._link.ask(
            PreviewChange(self._target, change), answered, _relaying_to(on_output)
        )
        return lambda: self._link.cancel(request)

    def apply(self, change: Change, on_output: Callable[[str], None], done: OnOutcome) -> None:
        self._link.ask(
            ApplyChange(self._target, change), _reporting_to(done), _relaying_to(on_output)
        )

    def undo(self, name: str, done: OnOutcome) -> None:
        self._link.ask(UndoChange(self._target, name), _reporting_to(done))

    def end(self, pid: int, started: float | None, done: OnOutcome) -> None:
        self._link.ask(EndProcess(pid, started or 0.0), _reporting_to(done))


def _relaying_to(on_output: Callable[[str], None]) -> Callable[[ProgressUpdate], None]:
    return lambda update: on_output(update.text) if isinstance(update, Output) else None


def _reporting_to(done: OnOutcome) -> Callable[[Answer], None]:
    return lambda answer: done(isinstance(answer, Done), _message(answer))


def _message(answer: Answer) -> str:
    if isinstance(answer, Failure):
        return answer.reason
    return answer.summary if isinstance(answer, Done) else ""
