"""What the commands that change an environment share: waiting for answers, and asking the user."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import typer

from gpumon.cli.terminal import inert, warn
from gpumon.hosts.kinds import host_named
from gpumon.model.errors import UserError
from gpumon.model.selftest.environments import Environment, Target
from gpumon.monitor.monitor import Monitor

if TYPE_CHECKING:
    from gpumon.monitor.selftest.fixes import Fixes

_T = TypeVar("_T")


class Session:
    def __init__(self, monitor: Monitor, host: str, agreed: bool) -> None:
        self._monitor, self._host, self._agreed = monitor, host, agreed
        self._attended = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))

    def likeliest(self) -> Target:
        answers: list[list[Environment] | str] = []
        self._monitor.environments.find(host_named(self._host), answers.append)
        found = self.wait(answers)
        if isinstance(found, str) or not found:
            raise UserError(f"No Python was found. {found or 'Name one with --python.'}")
        return found[0].target

    def fixes_for(self, target: Target) -> "Fixes":
        from gpumon.monitor.selftest.fixes import (
            Fixes,  # Only now, as it brings the self-test with it.
        )

        return Fixes(self._monitor.link(self._host), target)

    def carry_out(self, start: Callable[[Callable[[bool, str], None]], None]) -> bool:
        """False if the user does not agree."""
        if not self.confirm("Go ahead?"):
            warn("Nothing was changed." + " Add --yes to agree." * (not self._attended))
            return False
        outcomes: list[tuple[bool, str]] = []
        start(lambda worked, said: outcomes.append((worked, said)))
        worked, said = self.wait(outcomes)
        if not worked:
            raise UserError(said)
        say(said)
        return True

    def confirm(self, question: str) -> bool:
        return self._agreed or (self._attended and typer.confirm(question, err=True))

    def wait(self, answers: list[_T]) -> _T:
        self.wait_until(lambda: bool(answers))
        return answers[0]

    def wait_until(self, is_over: Callable[[], bool]) -> None:
        while not is_over():
            self._monitor.poll(wait_s=0.2)


def say(text: str) -> None:
    print(inert(text.rstrip("\n")), file=sys.stderr, flush=True)
