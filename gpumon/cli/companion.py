"""`gpumon companion`."""

import contextlib
import json
import textwrap
from enum import Enum
from functools import partial
from typing import Annotated, Any

import typer

from gpumon.cli.options import HostOption, VersionFlag
from gpumon.cli.session import Session, say
from gpumon.cli.terminal import show, warn
from gpumon.hosts.kinds import LOCAL, host_named
from gpumon.model.errors import UserError
from gpumon.model.selftest.changes import COMPANION, AddCompanion, Preview
from gpumon.model.selftest.environments import Environment, Target
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.selftest.companions import WHAT_IT_ALLOWS, find_companions
from gpumon.monitor.settings.store import SettingsFile


class Action(Enum):
    ADD = "add"
    REMOVE = "remove"
    LIST = "list"


def companion(
    action: Annotated[Action, typer.Argument(help="What to do.")],
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="The environment's Python, or its folder.")
    ] = None,
    host: HostOption = LOCAL,
    everywhere: Annotated[
        bool,
        typer.Option("--all", help="Remove it everywhere: here, in WSL and on added machines."),
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Agree without being asked.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    _version: VersionFlag = False,
) -> None:
    """Let gpumon look into an environment's jobs, where Ubuntu or WSL would refuse that."""
    if python == "":
        raise UserError("--python is empty.")
    if everywhere and (
        action is not Action.REMOVE or python or not host_named(host).is_local or as_json
    ):
        raise UserError("--all goes with remove, and takes no --python, --host or --json.")
    with contextlib.closing(Monitor(SettingsFile())) as monitor:
        if everywhere:
            raise typer.Exit(0 if _remove_everywhere(monitor, yes) else 1)
        session = _CompanionSession(monitor, host, yes)
        if action is Action.LIST:
            _print_list(session.find(python), host, as_json)
            return
        python = python or session.likeliest().python or ""
        is_done = session.add(python) if action is Action.ADD else session.remove(python)
        if as_json:
            files = [file for each in session.find(python) for file in each.companion_files]
            fields = {"host": host, "python": python, "added": bool(files), "files": files}
            show([json.dumps(fields)])
    raise typer.Exit(0 if is_done else 1)


class _CompanionSession(Session):
    def find(self, python: str | None) -> list[Environment]:
        answers: list[list[Environment] | str] = []
        find_companions(self._monitor.link(self._host), python, answers.append)
        found = self.wait(answers)
        if isinstance(found, str):
            raise UserError(found)
        return found

    def add(self, python: str) -> bool:
        fixes, previews = self.fixes_for(Target(python)), list[Preview]()
        fixes.preview(AddCompanion(), previews.append)
        preview = self.wait(previews)
        if preview.refusal:
            raise UserError(f"The companion cannot be added. {preview.refusal}")
        say("\n".join([*preview.steps, textwrap.fill(WHAT_IT_ALLOWS, 100)]))
        return self.carry_out(partial(fixes.apply, AddCompanion(), say))

    def remove(self, python: str) -> bool:
        found = self.find(python)
        if not found:
            say("That environment does not have the companion.")
            return True
        say("\n".join(f"Remove {file}" for file in found[0].companion_files))
        return self.carry_out(partial(self.fixes_for(Target(python)).undo, COMPANION))


def _remove_everywhere(monitor: Monitor, agreed: bool) -> bool:
    """Return whether none is left. A machine that cannot be reached holds up no other."""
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
        say("No environment has the companion.")
    return all(outcomes)


def _print_list(environments: list[Environment], host: str, as_json: bool) -> None:
    if as_json:
        show([json.dumps([_fields(each, host) for each in environments])])
    else:
        show([each.python for each in environments] or ["No environment has the companion."])


def _fields(environment: Environment, host: str) -> dict[str, Any]:
    files = list(environment.companion_files)
    return {"host": host, "python": environment.python, "added": True, "files": files}
