"""This module decides which processes are jobs, and which ones work for a job."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from gpumon.agent.jobs.process_table import Entry, ProcessTable
from gpumon.model.readings.gpus import Gpu

_SMALLEST_WITH_A_FRAMEWORK_MIB = 150
"""An elevated Python this large may hold a framework. A bare one takes some 20 MiB."""


class Group(NamedTuple):
    root: Entry
    members: list[Entry]
    """The root comes first."""


class Grouper:
    def __init__(self, table: ProcessTable, forks: bool) -> None:
        self._table = table
        self._forks = forks
        self._gpu_users: set[str] = set()
        self._were_other_tasks: set[Entry] = set()

    def groups(self, gpus: Sequence[Gpu], watched: Collection[str]) -> list[Group]:
        pythons = [e for e in self._table.pythons if e.command and not e.command.is_never_a_job]
        computing = computing_pids(gpus)
        # Remembered, so that such a job stays in view while the driver is failing or asleep.
        self._gpu_users = {e.id for e in pythons if e.pid in computing or e.id in self._gpu_users}
        roots = {
            entry if entry.id in watched else self._root_of(entry)
            for entry in pythons
            if self._may_train(entry) or entry.id in self._gpu_users or entry.id in watched
        }
        tasks = self._other_tasks(roots, pythons)
        roots = (roots - self._were_other_tasks) | tasks.keys()
        return [
            Group(root, self._members([root, *tasks.get(root, ())], roots))
            for root in sorted(roots, key=lambda entry: (entry.started, entry.pid))
            if root.command and not root.command.is_never_a_job
        ]

    def _other_tasks(self, roots: set[Entry], pythons: list[Entry]) -> dict[Entry, list[Entry]]:
        """Return the tasks that srun has started beside each first task, as they are one job."""
        found: dict[Entry, list[Entry]] = {}
        self._were_other_tasks &= roots  # They stay so when the first task has ended before them.
        for root in sorted(roots, key=lambda entry: entry.pid):
            if root.task and root.task.number_here:
                task = root.task._replace(number_here=0)
                firsts = (each for each in pythons if each.argv == root.argv and each.task == task)
                for first in sorted(firsts, key=lambda entry: (entry.started, entry.pid))[:1]:
                    found.setdefault(first, []).append(root)
                    self._were_other_tasks.add(root)
        return found

    def _may_train(self, entry: Entry) -> bool:
        """Return whether a Python has a framework, or may have one that Windows hides."""
        if entry.is_protected and not self._forks:
            return entry.ram_mib >= _SMALLEST_WITH_A_FRAMEWORK_MIB
        return bool(entry.loaded.package_folders)

    def _root_of(self, entry: Entry) -> Entry:
        seen, parent = {entry}, self._table.parent(entry)
        while parent and parent not in seen and works_for(entry, parent, self._forks):
            seen.add(parent)
            entry, parent = parent, self._table.parent(parent)
        return entry

    def _members(self, members: list[Entry], roots: Collection[Entry]) -> list[Entry]:
        for member in members:  # Grows as it goes.
            members.extend(
                child
                for child in self._table.children(member)
                if child not in roots and not (child.command and child.command.is_never_a_job)
            )
        return members


def works_for(entry: Entry, parent: Entry, forks: bool) -> bool:
    """Return whether a process is its parent's worker. A script that it merely started is not."""
    if entry.command is None or parent.command is None:
        return False
    # Without fork, a parent with the same command line is a venv's launcher.
    was_forked = forks and entry.argv == parent.argv
    hides_its_command = entry.is_protected and parent.is_protected and len(entry.argv) == 1
    if was_forked or hides_its_command or entry.command.is_worker:
        return True
    return bool(parent.loaded.package_folders) and entry.is_distributed_rank


def computing_pids(gpus: Sequence[Gpu]) -> set[int]:
    return {process.pid for gpu in gpus for process in gpu.processes or () if process.compute}
