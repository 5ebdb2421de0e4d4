"""A session lets a command wait for one host's answers, and ask the user before any change."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import typer

from gpumon.cli.terminal import say, warn
from gpumon.model.errors import UserError
from gpumon.model.hosts import Host
from gpumon.model.selftest.changes import Change, Preview
from gpumon.model.selftest.environments import Environment, Target
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.selftest.self_test import Fixes, OnOutcome

_T = TypeVar("_T")


class Session:
    def __init__(self, monitor: Monitor, host: Host, agreed: bool) -> None:
        if host.is_scheduled:
            raise UserError("This command does not work through Slurm. Run it inside a job there.")
        self._monitor, self._host, self._agreed = monitor, host, agreed
        self._attended = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))

    def likeliest_target(self) -> Target:
        answers: list[list[Environment] | str] = []
        self._monitor.environments.find(self._host, answers.append)
        found = self._wait(answers)
        if isinstance(found, str) or not found:
            raise UserError(f"No Python was found. {found or 'Name one with --python.'}")
        return found[0].target

    def _fixes(self, target: Target) -> Fixes:
        return Fixes(self._monitor.link(self._host), target)

    def _preview(self, target: Target, change: Change) -> Preview:
        previews: list[Preview] = []
        self._fixes(target).preview(change, previews.append)
        return self._wait(previews)

    def _offer_change(self, target: Target, change: Change) -> bool:
        return self._offer(partial(self._fixes(target).apply, change, say))

    def _offer_undo(self, target: Target, name: str, files: tuple[str, ...]) -> bool:
        say("\n".join(f"Remove {file}" for file in files))
        return self._offer(partial(self._fixes(target).undo, name))

    def _offer(self, start: Callable[[OnOutcome], None]) -> bool:
        """Make a change if the user agrees, and return whether they did."""
        if not self._confirm("Go ahead?"):
            hint = "" if self._attended else " Add --yes to agree."
            warn(f"Nothing was changed.{hint}")
            return False
        outcomes: list[tuple[bool, str]] = []
        start(lambda worked, message: outcomes.append((worked, message)))
        worked, message = self._wait(outcomes)
        if not worked:
            raise UserError(message)
        say(message)
        return True

    def _confirm(self, question: str) -> bool:
        return self._agreed or (self._attended and typer.confirm(question, err=True))

    def _wait(self, answers: list[_T]) -> _T:
        while not answers:
            self._monitor.poll(wait_s=0.2)
        return answers[0]
