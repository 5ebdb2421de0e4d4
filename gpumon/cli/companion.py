"""`gpumon companion` adds, removes and lists the companion in Python environments."""

import contextlib
import json
import textwrap
from enum import Enum
from typing import Annotated, Any

import typer

from gpumon.cli.options import HostOption, JsonFlag, VersionFlag
from gpumon.cli.session import Session
from gpumon.cli.terminal import say, show, warn
from gpumon.hosts.kinds import LOCAL
from gpumon.model.errors import UserError
from gpumon.model.hosts import Host
from gpumon.model.selftest.changes import COMPANION, AddCompanion
from gpumon.model.selftest.environments import Environment, Target
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.selftest.environments import WHAT_IT_ALLOWS, find_companions
from gpumon.monitor.settings.store import SettingsFile

_NONE_HAS_IT = "No environment has the companion."


class Action(Enum):
    ADD = "add"
    REMOVE = "remove"
    LIST = "list"


def companion(
    action: Annotated[
        Action, typer.Argument(help="Add or remove the companion, or list its environments.")
    ],
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="Use this Python, or this environment.")
    ] = None,
    host: HostOption = LOCAL,
    everywhere: Annotated[
        bool,
        typer.Option("--all", help="Remove it everywhere: here, in WSL and on added machines."),
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Agree without being asked.")] = False,
    as_json: JsonFlag = False,
    _version: VersionFlag = False,
) -> None:
    """Let gpumon look into an environment's jobs, which Ubuntu and WSL otherwise refuse."""
    if python == "":
        raise UserError("--python is empty.")
    if everywhere and (action is not Action.REMOVE or python or not host.is_local or as_json):
        raise UserError("--all goes with remove only, and takes no --python, --host or --json.")
    with contextlib.closing(Monitor(SettingsFile())) as monitor:
        if everywhere:
            raise typer.Exit(0 if _remove_everywhere(monitor, yes) else 1)
        session = _CompanionSession(monitor, host, yes)
        if action is Action.LIST:
            found = session.find(python)
            if as_json:
                show([json.dumps([_fields(host, each.python, [each]) for each in found])])
            else:
                show([each.python for each in found] or [_NONE_HAS_IT])
            return
        python = python or session.likeliest_target().python or ""
        is_done = session.add(python) if action is Action.ADD else session.remove(python)
        if as_json:
            show([json.dumps(_fields(host, python, session.find(python)))])
    raise typer.Exit(0 if is_done else 1)


class _CompanionSession(Session):
    def find(self, python: str | None) -> list[Environment]:
        answers: list[list[Environment] | str] = []
        find_companions(self._monitor.link(self._host), python, answers.append)
        found = self._wait(answers)
        if isinstance(found, str):
            raise UserError(found)
        return found

    def add(self, python: str) -> bool:
        preview = self._preview(Target(python), AddCompanion())
        if preview.refusal:
            raise UserError(f"The companion cannot be added. {preview.refusal}")
        say("\n".join([*preview.steps, textwrap.fill(WHAT_IT_ALLOWS, 100)]))
        return self._offer_change(Target(python), AddCompanion())

    def remove(self, python: str) -> bool:
        found = self.find(python)
        if not found:
            say("That environment does not have the companion.")
            return True
        return self._offer_undo(Target(python), COMPANION, found[0].companion_files)


def _remove_everywhere(monitor: Monitor, agreed: bool) -> bool:
    """Return whether every companion was removed. An unreachable host does not stop the others."""
    outcomes = []
    for host in monitor.machines.all_hosts():
        session = _CompanionSession(monitor, host, agreed)
        try:
            outcomes += [session.remove(each.python) for each in session.find(None)]
        except UserError as error:
            warn(f"{host.label}: {error}")
            outcomes.append(False)
        monitor.remove_host(host)
    if not outcomes:
        say(_NONE_HAS_IT)
    return all(outcomes)


def _fields(host: Host, python: str, found: list[Environment]) -> dict[str, Any]:
    files = [file for environment in found for file in environment.companion_files]
    return {"host": host, "python": python, "added": bool(files), "files": files}
