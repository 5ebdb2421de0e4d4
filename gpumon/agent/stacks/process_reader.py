"""Gathers the stacks of one process for a profile: many from a recording, and a few dumps."""

import contextlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Optional

import psutil

from gpumon.agent.jobs.process_table import UNREADABLE
from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.counters import Counters
from gpumon.agent.stacks.process_view import ProcessView
from gpumon.agent.system.interface import System, Usage
from gpumon.model.readings.stacks import Frame, ThreadStack

_FAILURES_THAT_MEAN_UNREADABLE = 8
_ENOUGH_TO_KNOW_A_THREAD = 6
_ENOUGH_TO_KNOW_A_STATE = 2
_MERELY_WAITS = re.compile(r"/(subprocess|multiprocessing/spawn|elastic/agent/server/api)\.py$")


class ProcessReader(ProcessView):
    """Only a dump shows variables, and whether a thread is asleep."""

    def __init__(self, process: psutil.Process, system: System, script: str) -> None:
        super().__init__(process, system, script)
        self.counters = Counters()
        self.threads: dict[int, list[ThreadStack]] = defaultdict(list)
        self.tries = self.reads = 0
        self.failure = py_spy.Dump()
        self.has_tried_recording = False
        self._recording: Optional[py_spy.Recording] = None
        self._latest: list[py_spy.Thread] = []
        self._usage_at_latest: Optional[Usage] = None
        self._dumped_functions: set[tuple[str, str]] = set()

    @property
    def is_unreadable(self) -> bool:
        gave_up = self.failure.denied or self.failure.hopeless
        return not self.reads and (gave_up or self.tries >= _FAILURES_THAT_MEAN_UNREADABLE)

    @property
    def leads(self) -> bool:
        """It runs the user's code or a framework, and does not only wait for those that do."""
        stacks = [thread.stack.frames for thread in self._latest]
        waits = any(_MERELY_WAITS.search(frame.file) for frames in stacks for frame in frames[:6])
        is_the_users = any(frame.is_users for frames in stacks for frame in frames)
        return bool(stacks) and not waits and (is_the_users or bool(self.frameworks))

    @property
    def is_recording(self) -> bool:
        return self._recording is not None and not self._recording.is_over

    @property
    def has_launch_blocking(self) -> bool:
        name = "CUDA_LAUNCH_BLOCKING"
        value = self.variables.environment_variable(name)
        with contextlib.suppress(*UNREADABLE):
            value = value or self.process.environ().get(name)
        return value == "1"

    def has_variables_of(self, frame: Frame) -> bool:
        return (frame.file, frame.function) in self._dumped_functions

    def read(self) -> None:
        """A process that has used no CPU since its last dump is still where it was."""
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
        """Notes its counters and variables, and says whether that worked."""
        dump = py_spy.dump(self.process.pid, with_variables=True)
        threads = [thread for thread in dump.threads if _is_sound(thread.stack)]
        if not threads:
            self.failure = dump
            return False
        self._latest = threads
        self.counters.note(self.position(dump._replace(threads=tuple(threads))))
        self.variables.note(threads)
        self._dumped_functions |= {(f.file, f.function) for t in threads for f in t.stack.frames}
        return True

    def start_recording(self, seconds: int, rate: int) -> None:
        self.has_tried_recording = True
        with contextlib.suppress(OSError):  # A full disk, say. The dumps then have to do.
            self._recording = py_spy.Recording(self.process.pid, seconds, rate)

    def take_recording(self) -> None:
        """Once it is over, and in place of the dumps, if it holds more."""
        if self._recording is None or not self._recording.is_over:
            return
        with contextlib.closing(self._recording) as recording:
            self._recording = None
            sound = [list(filter(_is_sound, stacks)) for stacks in recording.threads()]
        reads = max(map(len, sound), default=0)
        if reads > self.reads:
            dumped = [stack for stacks in self.threads.values() for stack in stacks]
            recorded = with_states([stacks for stacks in sound if stacks], dumped)
            self.threads, self.reads = defaultdict(list, enumerate(recorded)), reads

    def whole_stacks(self) -> Iterator[list[ThreadStack]]:
        """A read that raced with the job can lack its outer frames, and pass for a success."""
        for stacks in self.threads.values():
            bases = Counter(_base(stack) for stack in stacks)
            usual = bases.most_common(1)[0][0]
            known = len(stacks) >= _ENOUGH_TO_KNOW_A_THREAD
            yield [stack for stack in stacks if not known or _base(stack) == usual]

    def close(self) -> None:
        if self._recording:
            self._recording.close()
        super().close()


def with_states(
    recorded: list[list[ThreadStack]], dumped: list[ThreadStack]
) -> list[list[ThreadStack]]:
    """At each line, a recorded thread is awake as often as the dumps found threads awake there."""
    seen = defaultdict(list)
    for stack in dumped:
        seen[stack.frames[0]].append(stack.active)
    states = {
        line: itertools.cycle(each)
        for line, each in seen.items()
        if len(each) >= _ENOUGH_TO_KNOW_A_STATE
    }
    unknown = itertools.repeat(None)
    return [
        [ThreadStack(each.frames, next(states.get(each.frames[0], unknown))) for each in stacks]
        for stacks in recorded
    ]


def _base(stack: ThreadStack) -> tuple[str, str]:
    return stack.frames[-1].file, stack.frames[-1].function


def _is_sound(stack: ThreadStack) -> bool:
    return bool(stack.frames) and all(
        frame.function.isprintable() and frame.function and frame.file and 0 <= frame.line < 10**6
        for frame in stack.frames
    )
