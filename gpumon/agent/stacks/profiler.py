"""Samples a job's stacks for some seconds, across its threads and workers."""

import contextlib
import itertools
import os
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Optional

import psutil

from gpumon.agent.stacks.job_processes import JobProcesses
from gpumon.agent.stacks.process_reader import ProcessReader
from gpumon.agent.system.interface import System
from gpumon.model.errors import UserError
from gpumon.model.readings.profiles import Barrier, Profile, Refusal, Source, ThreadTrace
from gpumon.model.readings.stacks import Frame, ThreadStack

_LEADER_RATE, _HELPER_RATE = 20, 8
_MOST_HELPERS_RECORDED = 3
_SHORTEST_RECORDING_S = 2
_DUMP_EVERY_S, _DUMP_BESIDE_A_RECORDING_EVERY_S = 0.1, 1.25
_LOOK_AT_USE_EVERY_S = 0.5
_TRIES_AT_THE_HOT_LINE = 3
_MOST_SOURCES = 40
_HOT_LINES = 4
_OFTEN = 0.2
"""Of a process's reads. A cache around a line that takes less time than this changes little."""


def take_profile(
    processes: JobProcesses,
    seconds: float,
    system: System,
    cancelled: Optional[threading.Event] = None,
) -> Profile:
    """If the stacks cannot be read, it still measures the job's CPU and disk."""
    cancelled = cancelled or threading.Event()
    known: dict[psutil.Process, ProcessReader] = {}
    script = processes.name().script
    looked_at = time.monotonic()
    ends_at = looked_at + seconds
    with contextlib.ExitStack() as stack:
        for turn in itertools.count():
            now = time.monotonic()
            if now - looked_at >= _LOOK_AT_USE_EVERY_S:
                looked_at = now
                processes.update()
            for process in processes.pythons:
                if process not in known:
                    known[process] = ProcessReader(process, system, script)
                    stack.callback(known[process].close)
            readers = list(known.values())
            rest_s = _take_turn(readers, turn, ends_at - now)
            if now >= ends_at and not any(reader.is_recording for reader in readers):
                break
            if cancelled.wait(max(0.0, now + rest_s - time.monotonic())):
                raise UserError("The reading was stopped.")
            if not processes.is_alive:
                raise UserError("The job ended while it was being read.")
        processes.update()
        _finish(readers)
        return _assemble(processes, readers, system)


def _take_turn(readers: list[ProcessReader], turn: int, left_s: float) -> float:
    """Dumps one process, has it recorded if it is new, and gives the time until the next turn."""
    if left_s <= 0:
        return _DUMP_EVERY_S  # The recordings end a little sooner or later.
    readable = [each for each in readers if not each.is_unreadable and each.process.is_running()]
    leader = _leader(readable)
    helpers = [each for each in readable if each is not leader]
    may_record = left_s >= _SHORTEST_RECORDING_S
    recorded = sum(each.has_tried_recording for each in readers if each is not leader)
    has_room = may_record and recorded < _MOST_HELPERS_RECORDED
    awaited = [each for each in helpers if has_room and not each.has_tried_recording]
    # The one that runs the loop gets two turns in three, and its helpers share the rest.
    if leader and not awaited and (turn % 3 or not helpers):
        reader: Optional[ProcessReader] = leader
    else:
        reader = min(awaited or helpers, key=lambda each: each.tries, default=None)
    if reader is None:
        return min(_DUMP_BESIDE_A_RECORDING_EVERY_S, left_s)
    reader.read()
    if may_record and reader.reads and not reader.has_tried_recording:
        if reader is _leader(readable):
            reader.start_recording(round(left_s), _LEADER_RATE)
        elif has_room:
            reader.start_recording(int(left_s), _HELPER_RATE)
    is_covered = not awaited and (leader or reader).is_recording
    every_s = _DUMP_BESIDE_A_RECORDING_EVERY_S if is_covered else _DUMP_EVERY_S
    # Uneven, so that the dumps cannot fall into step with the job's own rhythm.
    return min(every_s * random.uniform(0.5, 1.5), left_s)


def _leader(readers: list[ProcessReader]) -> Optional[ProcessReader]:
    return next((reader for reader in readers if reader.leads), None)


def _finish(readers: list[ProcessReader]) -> None:
    """Takes the last count, and the variables of a hot line that the dumps have all missed."""
    leader = _leader(readers)
    if leader:
        leader.dump()
    for reader in readers:
        reader.take_recording()
        for frame in _users_frames(reader)[0][:1]:
            for _ in range(_TRIES_AT_THE_HOT_LINE):
                if not any(each.has_variables_of(frame) for each in readers):
                    reader.dump()


def _assemble(processes: JobProcesses, readers: list[ProcessReader], system: System) -> Profile:
    profile = processes.use({reader.process.pid: reader.reads for reader in readers})
    loaded = dict.fromkeys(name for reader in readers for name in reader.frameworks)
    profile = replace(profile, frameworks=tuple(loaded))
    if not any(reader.reads for reader in readers):
        denied = next((reader for reader in readers if reader.failure.denied), None)
        if denied:
            return replace(profile, refusal=system.why_refused(denied.process))
        return replace(profile, refusal=Refusal(Barrier.UNREADABLE, readers[0].failure.complaint))
    numbers: dict[ThreadStack, int] = {}
    threads = [
        ThreadTrace(
            reader.process.pid,
            tuple(numbers.setdefault(_placed(each, reader), len(numbers)) for each in stacks),
        )
        for reader in readers
        for stacks in reader.whole_stacks()
    ]
    leader = _leader(readers) or readers[0]
    return replace(
        profile,
        stacks=tuple(numbers),
        threads=tuple(threads),
        sources=tuple(_sources(readers)),
        pace=leader.counters.pace(),
        launch_blocking=leader.has_launch_blocking,
        debug_lines=tuple(_debug_lines(leader)),
        precision_evidence=leader.counters.precision_evidence,
        cache_evidence=next(_signs_of_a_cache(readers), None),
    )


def _sources(readers: list[ProcessReader]) -> Iterator[Source]:
    described = set()
    by_heat = [(reader, *_users_frames(reader)) for reader in readers]
    for is_hot in (True, False):  # A worker's hot line may also be a cold one of its parent.
        for reader, hot, everywhere in by_heat:
            for frame in hot if is_hot else everywhere:
                if (frame.file, frame.line) not in described:
                    described.add((frame.file, frame.line))
                    able = (each for each in (reader, *readers) if each.has_variables_of(frame))
                    source = reader.sources.describe(frame, next(able, reader).variables, is_hot)
                    yield replace(source, file=_absolute(frame, reader).file)


def _debug_lines(reader: ProcessReader) -> Iterator[Source]:
    _, everywhere = _users_frames(reader)
    for frame in {frame.file: frame for frame in everywhere}.values():
        for source in itertools.islice(
            reader.sources.debug_lines(frame.file, reader.variables), _HOT_LINES
        ):
            yield replace(source, file=_absolute(frame, reader).file)


def _signs_of_a_cache(readers: list[ProcessReader]) -> Iterator[str]:
    for reader in readers:
        if reader.counters.has_cached_pipeline:
            yield "Its tf.data pipeline has a cache."
        stacks = itertools.chain.from_iterable(reader.threads.values())
        seen = Counter(frame for stack in stacks for frame in set(stack.frames) if frame.is_users)
        for frame in (each for each in seen if seen[each] >= _OFTEN * reader.reads):
            if line := reader.sources.file(frame.file, reader.variables).memoised_at(frame.line):
                yield f"{frame.name} keeps its results, at line {line}."


def _users_frames(reader: ProcessReader) -> tuple[list[Frame], list[Frame]]:
    """Those most often innermost, and those most often anywhere in a stack."""
    own = [
        frames
        for stacks in reader.threads.values()
        for stack in stacks
        if (frames := [frame for frame in stack.frames if frame.is_users])
    ]
    innermost = Counter(frames[0] for frames in own).most_common(_HOT_LINES)
    anywhere = Counter(frame for frames in own for frame in frames).most_common(_MOST_SOURCES)
    return [frame for frame, _ in innermost], [frame for frame, _ in anywhere]


def _placed(stack: ThreadStack, reader: ProcessReader) -> ThreadStack:
    return replace(stack, frames=tuple(_absolute(frame, reader) for frame in stack.frames))


def _absolute(frame: Frame, reader: ProcessReader) -> Frame:
    """Up to Python 3.8, the script is named as it was typed."""
    if not frame.is_users or frame.file.startswith("<") or os.path.isabs(frame.file):
        return frame
    path = os.path.normpath(os.path.join(reader.folder, frame.file))
    return replace(frame, file=path.replace("\\", "/"))
