"""This module has the agent preview, apply and undo the changes that the user approves."""

from collections.abc import Callable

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

OnOutcome = Callable[[bool, str], None]
"""This callback takes whether the change worked, and a sentence that says what happened."""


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
