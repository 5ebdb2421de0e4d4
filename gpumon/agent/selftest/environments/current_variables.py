"""The variables that a terminal opened now would have. gpumon's own may be days old, or fewer."""

import os
import sys
from collections.abc import Mapping

from gpumon.agent.selftest.bounded import Bounded
from gpumon.agent.system.interface import System

_SHELL_LIMIT_S = 10
_MARK = "@gpumon-variables"


def current_variables(system: System, for_a_new_terminal: bool) -> dict[str, str]:
    """Where gpumon was started from a shell, the user may have set some by hand, and those stay."""
    variables = dict(os.environ)
    if sys.platform == "win32":
        before, now = system.stored_variables()
        if for_a_new_terminal:  # The agent may be younger than the variables it inherited.
            before = {name: value for name, value in before.items() if name in variables}
            before["PATH"] = os.pathsep.join(_in_both_paths(before, variables))
        return with_changes(variables, before, now, os.pathsep) if now else variables
    is_remote = variables.pop("GPUMON_IS_REMOTE", None) is not None
    has_had_no_shell = for_a_new_terminal and variables.get("SHLVL", "0") == "0"
    return _after_the_shell(variables, is_remote) if is_remote or has_had_no_shell else variables


def with_changes(
    variables: Mapping[str, str], before: Mapping[str, str], now: Mapping[str, str], separator: str
) -> dict[str, str]:
    """Makes the same changes as lead from `before` to `now`. PATH is changed entry by entry."""
    result = {n: value for n, value in variables.items() if n in now or n not in before}
    result.update({name: value for name, value in now.items() if before.get(name) != value})
    if before.get("PATH") != now.get("PATH"):
        own, old, new = (each.get("PATH", "").split(separator) for each in (variables, before, now))
        added_by_hand = [entry for entry in own if entry not in old and entry not in new]
        result["PATH"] = separator.join(filter(None, [*added_by_hand, *new]))
    return result


def _in_both_paths(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    others = other.get("PATH", "").split(os.pathsep)
    return [entry for entry in one.get("PATH", "").split(os.pathsep) if entry in others]


def _after_the_shell(variables: dict[str, str], logs_in: bool) -> dict[str, str]:
    """Ubuntu's .bashrc returns at once unless the shell is interactive."""
    flags = ["-l", "-i", "-c"] if logs_in else ["-i", "-c"]
    command = [variables.get("SHELL") or "/bin/bash", *flags, f"echo {_MARK}; /usr/bin/env -0"]
    chunks: list[bytes] = []
    try:
        with Bounded(command, variables, on_line=chunks.append) as shell:
            shell.wait(_SHELL_LIMIT_S)
    except OSError:
        return variables
    printed = os.fsdecode(b"".join(chunks)).partition(f"{_MARK}\n")[2]
    after = dict(entry.split("=", 1) for entry in printed.split("\0")[:-1] if "=" in entry)
    return after if "PATH" in after else variables
