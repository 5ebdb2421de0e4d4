"""This module gathers one process's stacks for a profile, from a recording and a few dumps."""

import contextlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Optional

import psutil

from gpumon.agent.jobs.process_table import UNREADABLE
from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.fingerprints import Fingerprint, fingerprint_of
from gpumon.agent.stacks.pace import PaceCounter
from gpumon.agent.stacks.process_view import ProcessView
from gpumon.agent.stacks.progress.values import Scope
from gpumon.agent.system.interface import System, Usage
from gpumon.model.readings.profiles import Frame, ThreadStack

_MAX_FAILED_DUMPS = 8
"""Up to a third of dumps fail by chance, so eight in a row do so about once in 6,500 times."""
_MIN_STACKS_FOR_A_BASE = 6
"""About one stack in nine is cut off, so among this many the commonest base is the true one."""
_WAITS_FOR_A_CHILD = re.compile(
    r"/(subprocess|multiprocessing/spawn|elastic/agent/server/api)\.py$"
)


class ProcessReader(ProcessView):
    """A recording is cheaper, but only a dump shows variables and whether a thread is asleep."""

    def __init__(self, process: psutil.Process, system: System, script: str) -> None:
        super().__init__(process, system, script)
        self.counter = PaceCounter()
        self.threads: dict[int, list[ThreadStack]] = defaultdict(list)
        self.tries = self.reads = 0
        self.failure = py_spy.Dump()
        self.has_tried_recording = False
        self._recording: Optional[py_spy.Recording] = None
        self._latest: list[py_spy.Thread] = []
        self._usage_at_latest: Optional[Usage] = None
        self._dumped_functions: set[tuple[str, str]] = set()
        self._fingerprints: dict[tuple[Frame, ...], set[Fingerprint]] = defaultdict(set)
        self.parent_pid = 0
        with contextlib.suppress(*UNREADABLE):
            self.parent_pid = process.ppid()

    @property
    def is_unreadable(self) -> bool:
        most = py_spy.RACING_DUMP_TRIES if self.failure.lost_a_race else _MAX_FAILED_DUMPS
        return not self.reads and (self.failure.is_refused or self.tries >= most)

    @property
    def can_lead(self) -> bool:
        """Return whether the process runs user code or a framework, and is no mere launcher."""
        stacks = [thread.stack.frames for thread in self._latest]
        waits = any(
            _WAITS_FOR_A_CHILD.search(frame.file) for frames in stacks for frame in frames[:6]
        )
        runs_user_code = any(frame.is_users for frames in stacks for frame in frames)
        return bool(stacks) and not waits and (runs_user_code or bool(self.frameworks))

    @property
    def is_recording(self) -> bool:
        return self._recording is not None and not self._recording.is_over

    @property
    def has_launch_blocking(self) -> bool:
        return self.environment_variable("CUDA_LAUNCH_BLOCKING") == "1"

    @property
    def is_being_debugged(self) -> bool:
        """Return whether pdb's prompt is open, and has had a command that does not leave it."""
        for thread in self._latest:
            for frame, names in zip(thread.stack.frames, thread.variables):
                if frame.name == "cmdloop":
                    command = Scope(frame, names, self.variables).value("self").at("lastcmd").text
                    return command not in (None, "", "c", "cont", "continue")
        return False

    def fingerprints_at(self, stacks: Iterable[ThreadStack]) -> set[Fingerprint]:
        """Return the fingerprints that were dumped with any of a thread's stacks."""
        return set().union(*(self._fingerprints.get(stack.frames, ()) for stack in set(stacks)))

    def has_variables_of(self, frame: Frame) -> bool:
        return (frame.file, frame.function) in self._dumped_functions

    def read(self) -> None:
        """Add one stack for each thread. The last dump is reused if no CPU has been used since."""
        usage = None
        with contextlib.suppress(*UNREADABLE):
            usage = self._system.usage(self.process)
        self.tries += 1
        if usage is None or usage != self._usage_at_latest:
            if not self.dump():
                return
            self._usage_at_latest = usage
        self.reads += 1
        for thread in self._latest:
            self.threads[thread.id].append(thread.stack)

    def dump(self) -> bool:
        """Read the process's stacks, counters and variables, and return whether that worked."""
        dump = py_spy.dump(self.process.pid, with_variables=True)
        threads = [thread for thread in dump.threads if _is_valid(thread.stack)]
        if not threads:
            self.failure = dump
            return False
        self._latest = threads
        self.counter.add(self.position(dump._replace(threads=tuple(threads))))
        for thread in threads:
            found = fingerprint_of(thread, self.variables, self.sources)
            self._fingerprints[thread.stack.frames].add(found)
        self.variables.remember_locals(threads)
        self._dumped_functions |= {(f.file, f.function) for t in threads for f in t.stack.frames}
        return True

    def start_recording(self, seconds: int, rate: int) -> None:
        self.has_tried_recording = True
        with contextlib.suppress(OSError):  # If the disk is full, say, the dumps are used.
            self._recording = py_spy.Recording(self.process.pid, seconds, rate)

    def take_recording(self) -> None:
        """Replace the dumped stacks with those of a finished recording, if it has more."""
        if self._recording is None or not self._recording.is_over:
            return
        with contextlib.closing(self._recording) as recording:
            self._recording = None
            valid = [list(filter(_is_valid, stacks)) for stacks in recording.threads()]
        reads = max(map(len, valid), default=0)
        if reads > self.reads:
            dumped = [stack for stacks in self.threads.values() for stack in stacks]
            recorded = with_states([stacks for stacks in valid if stacks], dumped)
            self.threads, self.reads = defaultdict(list, enumerate(recorded)), reads

    def whole_stacks(self) -> Iterator[list[ThreadStack]]:
        """Yield each thread's stacks, without those that a racing read has cut off."""
        for stacks in self.threads.values():
            bases = Counter(_base(stack) for stack in stacks)
            usual = bases.most_common(1)[0][0]
            known = len(stacks) >= _MIN_STACKS_FOR_A_BASE
            yield [stack for stack in stacks if not known or _base(stack) == usual]

    def close(self) -> None:
        if self._recording:
            self._recording.close()
        super().close()


def with_states(
    recorded: list[list[ThreadStack]], dumped: list[ThreadStack]
) -> list[list[ThreadStack]]:
    """Mark recorded stacks as awake or asleep, in the ratio that the dumps found at each line."""
    seen = defaultdict(list)
    for stack in dumped:
        seen[stack.frames[0]].append(stack.active)
    # A single dump says too little about a line.
    states = {line: itertools.cycle(each) for line, each in seen.items() if len(each) > 1}
    unknown = itertools.repeat(None)
    return [
        [ThreadStack(each.frames, next(states.get(each.frames[0], unknown))) for each in stacks]
        for stacks in recorded
    ]


def _base(stack: ThreadStack) -> tuple[str, str]:
    return stack.frames[-1].file, stack.frames[-1].function


def _is_valid(stack: ThreadStack) -> bool:
    return bool(stack.frames) and all(
        frame.function.isprintable() and frame.function and frame.file and 0 <= frame.line < 10**6
        for frame in stack.frames
    )
