"""What the user can do about a self-test's findings."""

from collections.abc import Callable

from gpumon.analysis.selftest.comparison import compare
from gpumon.model.results.self_tests import ComparedRow, SelfTestReport
from gpumon.model.selftest.changes import Change, Done, Output, Preview
from gpumon.model.selftest.environments import Target
from gpumon.model.wire.protocol import (
    Answer,
    ApplyChange,
    EndProcess,
    Failure,
    PreviewChange,
    ProgressUpdate,
    UndoChange,
)
from gpumon.monitor.connections.link import Link
from gpumon.reports.markdown import self_test_as_markdown

Outcome = Callable[[bool, str], None]
"""Takes whether it worked, and a sentence that says what happened."""


class Fixes:
    def __init__(self, link: Link, target: Target) -> None:
        self._link = link
        self._target = target

    def preview(
        self,
        change: Change,
        done: Callable[[Preview], None],
        printed: Callable[[str], None] = lambda _: None,
    ) -> Callable[[], None]:
        """Gives the way to stop a dry run."""

        def answered(answer: Answer) -> None:
            done(answer if isinstance(answer, Preview) else Preview(refusal=_said(answer)))

        request = self._link.ask(
            PreviewChange(self._target, change), answered, _relaying_to(printed)
        )
        return lambda: self._link.cancel(request)

    def apply(self, change: Change, printed: Callable[[str], None], done: Outcome) -> None:
        self._link.ask(
            ApplyChange(self._target, change), _reporting_to(done), _relaying_to(printed)
        )

    def undo(self, name: str, done: Outcome) -> None:
        self._link.ask(UndoChange(self._target, name), _reporting_to(done))

    def end(self, pid: int, started: float | None, done: Outcome) -> None:
        self._link.ask(EndProcess(pid, started or 0.0), _reporting_to(done))


def forum_post(report: SelfTestReport) -> str:
    return self_test_as_markdown(report)


def side_by_side(left: SelfTestReport, right: SelfTestReport) -> list[ComparedRow]:
    return compare(left, right)


def _relaying_to(printed: Callable[[str], None]) -> Callable[[ProgressUpdate], None]:
    return lambda update: printed(update.text) if isinstance(update, Output) else None


def _reporting_to(done: Outcome) -> Callable[[Answer], None]:
    return lambda answer: done(isinstance(answer, Done), _said(answer))


def _said(answer: Answer) -> str:
    if isinstance(answer, Failure):
        return answer.reason
    return answer.summary if isinstance(answer, Done) else ""
