"""This module samples a job's stacks for some seconds, across its threads and workers."""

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

from gpumon.agent.stacks import py_spy
from gpumon.agent.stacks.job_processes import JobProcesses
from gpumon.agent.stacks.pickled_code import restore_pickled_files
from gpumon.agent.stacks.process_reader import ProcessReader
from gpumon.agent.stacks.ranks import Rank
from gpumon.agent.system.interface import System
from gpumon.model.errors import UserError
from gpumon.model.readings.profiles import (
    Barrier,
    Frame,
    Profile,
    Refusal,
    Source,
    ThreadStack,
    ThreadTrace,
)

_LEADER_RATE_HZ, _HELPER_RATE_HZ = 20, 8
"""A share is within 10 points after 100 stacks, and its main cause shows after 30."""
_MAX_RECORDED_HELPERS = 3
"""Each recording costs 2 to 4 % of a core, and a rank's data workers all run the same code."""
_MAX_RECORDINGS = 16
"""This bounds the cost on a large machine, and still covers eight ranks and a worker of each."""
_MAX_LATE_READS = 64
"""A short profile reads this many further processes once, which takes up to 2 s of CPU time."""
_MIN_RECORDING_S = 2
"""py-spy records for whole seconds. Dumps are judged to be enough for anything shorter."""
_DUMP_EVERY_S, _DUMP_WHILE_RECORDING_EVERY_S = 0.1, 1.25
"""A dump costs up to 26 ms of CPU. A recording needs only a few, for variables and states."""
_READ_USAGE_EVERY_S = 0.5
"""The processes are listed this often, to find a new worker early in a profile (heuristic)."""
_MAX_SOURCE_LINES, _MAX_HOT_LINES = 40, 4
"""These heuristic limits keep a profile small, and rarer lines take little time."""
_MIN_CACHED_SHARE = 0.2
"""A cache around a line that takes less than this share of the time is judged to change little."""


def take_profile(
    processes: JobProcesses,
    seconds: float,
    system: System,
    cancelled: Optional[threading.Event] = None,
) -> Profile:
    """Return the job's profile. CPU and disk are measured even if no stack can be read."""
    cancelled = cancelled or threading.Event()
    known: dict[psutil.Process, ProcessReader] = {}
    script = processes.name().script
    usage_read_at = time.monotonic()
    ends_at = usage_read_at + seconds
    with contextlib.ExitStack() as stack:
        for turn in itertools.count():
            now = time.monotonic()
            if now - usage_read_at >= _READ_USAGE_EVERY_S:
                usage_read_at = now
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
        restore_pickled_files(readers)
        return _assemble(processes, readers, system)


def _take_turn(readers: list[ProcessReader], turn: int, left_s: float) -> float:
    """Dump one process, start recording it if it is new, and return the seconds to wait."""
    if left_s <= 0:
        return _DUMP_EVERY_S  # Wait for the recordings, which end at about this time.
    readable = [each for each in readers if not each.is_unreadable and each.process.is_running()]
    leader = _leader(readable)
    helpers = [each for each in readable if each is not leader]
    may_record = left_s >= _MIN_RECORDING_S
    awaited = _still_to_record(helpers) if may_record else []
    # The leader, which runs the loop, gets two turns in three, and its helpers share the rest.
    if leader and not awaited and (turn % 3 or not helpers):
        reader: Optional[ProcessReader] = leader
    else:
        reader = min(awaited or helpers, key=lambda each: each.tries, default=None)
    if reader is None:
        return min(_DUMP_WHILE_RECORDING_EVERY_S, left_s)
    reader.read()
    if may_record and reader.reads and not reader.has_tried_recording:
        if reader is _leader(readable) or (reader in awaited and reader in _ranks(readable)):
            reader.start_recording(round(left_s), _LEADER_RATE_HZ)
        elif reader in awaited:
            reader.start_recording(int(left_s), _HELPER_RATE_HZ)
    is_covered = not awaited and (leader or reader).is_recording
    every_s = _DUMP_WHILE_RECORDING_EVERY_S if is_covered else _DUMP_EVERY_S
    # The interval varies, so that the dumps cannot fall into step with the job's loop.
    return min(every_s * random.uniform(0.5, 1.5), left_s)


def _still_to_record(helpers: list[ProcessReader]) -> list[ProcessReader]:
    """Return the helpers that there is room for, with each parent's first child before the rest."""
    recorded = [each for each in helpers if each.has_tried_recording]
    if len(recorded) >= _MAX_RECORDINGS:
        return []
    ranks = _ranks(helpers)
    siblings = Counter(each.parent_pid for each in recorded if each not in ranks)
    waiting = (each for each in helpers if not each.has_tried_recording)
    with_room = (each for each in waiting if siblings[each.parent_pid] < _MAX_RECORDED_HELPERS)
    return sorted(with_room, key=lambda each: siblings[each.parent_pid])


def _leader(readers: list[ProcessReader]) -> Optional[ProcessReader]:
    """Return the process whose counters are followed. Ranks may be started by a user's script."""
    return next(iter(_ranks(readers) or (each for each in readers if each.can_lead)), None)


def _ranks(readers: list[ProcessReader]) -> dict[ProcessReader, Rank]:
    """Return the processes that are ranks. A parent is listed before the children that mimic it."""
    first: dict[int, tuple[ProcessReader, Rank]] = {}
    for reader in readers:
        if reader.rank:
            first.setdefault(reader.rank.number, (reader, reader.rank))
    return dict(first.values())


def _finish(readers: list[ProcessReader]) -> None:
    """Read the last count, collect the recordings, and get the variables of the hottest line."""
    # A hang can be in any rank or worker, so none may be left out.
    unread = (each for each in readers if not (each.reads or each.is_unreadable))
    for reader in itertools.islice(unread, _MAX_LATE_READS):
        reader.read()
    leader = _leader(readers)
    for reader in readers:  # A recording alone cannot show that the variables have changed.
        if reader is leader or reader.has_tried_recording:
            reader.dump()
    for reader in readers:
        reader.take_recording()
        for frame in _user_frames(reader)[0][:1]:
            for _ in range(py_spy.DUMP_TRIES):
                if not any(each.has_variables_of(frame) for each in readers):
                    reader.dump()


def _assemble(processes: JobProcesses, readers: list[ProcessReader], system: System) -> Profile:
    profile = processes.usage_profile({reader.process.pid: reader.reads for reader in readers})
    loaded = dict.fromkeys(name for reader in readers for name in reader.frameworks)
    ranks = {reader.process.pid: rank for reader, rank in _ranks(readers).items()}
    debugged = {reader.process.pid for reader in readers if reader.is_being_debugged}
    uses = (
        replace(
            use,
            rank=ranks[use.pid].number if use.pid in ranks else None,
            is_being_debugged=use.pid in debugged,
        )
        for use in profile.processes
    )
    profile = replace(profile, processes=tuple(uses), frameworks=tuple(loaded))
    for rank in list(ranks.values())[:1]:
        profile = replace(profile, ranks=rank.total, ranks_started=rank.total_here)
    if not any(reader.reads for reader in readers):
        denied = next((reader for reader in readers if reader.failure.denied), None)
        if denied:
            return replace(profile, refusal=system.why_refused(denied.process))
        return replace(profile, refusal=Refusal(Barrier.UNREADABLE, readers[0].failure.complaint))
    numbers: dict[ThreadStack, int] = {}
    threads = [
        _trace(stacks, reader, numbers) for reader in readers for stacks in reader.whole_stacks()
    ]
    leader = _leader(readers) or readers[0]
    return replace(
        profile,
        stacks=tuple(numbers),
        threads=tuple(threads),
        sources=tuple(_sources(readers)),
        pace=leader.counter.pace(),
        launch_blocking=leader.has_launch_blocking,
        debug_lines=tuple(_debug_lines(leader)),
        precision_evidence=leader.counter.precision_evidence,
        cache_evidence=next(_signs_of_a_cache(readers), None),
    )


def _trace(
    stacks: list[ThreadStack], reader: ProcessReader, numbers: dict[ThreadStack, int]
) -> ThreadTrace:
    """Return one thread's trace, and add its new stacks to `numbers`."""
    whole = (_with_absolute_paths(each, reader) for each in stacks)
    samples = tuple(numbers.setdefault(each, len(numbers)) for each in whole)
    found = reader.fingerprints_at(stacks)
    checksums = sorted({each.checksum for each in found if each.checksum is not None})
    polls = bool(found) and all(each.polls for each in found)
    return ThreadTrace(reader.process.pid, samples, tuple(checksums), polls)


def _sources(readers: list[ProcessReader]) -> Iterator[Source]:
    described = set()
    by_heat = [(reader, *_user_frames(reader)) for reader in readers]
    for is_hot in (True, False):  # A worker's hot line may also be a cold one of its parent.
        for reader, hot, everywhere in by_heat:
            for frame in hot if is_hot else everywhere:
                if (frame.file, frame.line) not in described:
                    described.add((frame.file, frame.line))
                    able = (each for each in (reader, *readers) if each.has_variables_of(frame))
                    source = reader.sources.describe(frame, next(able, reader).variables, is_hot)
                    yield replace(source, file=_absolute(frame, reader).file)


def _debug_lines(reader: ProcessReader) -> Iterator[Source]:
    _, everywhere = _user_frames(reader)
    for frame in {frame.file: frame for frame in everywhere}.values():
        lines = reader.sources.debug_lines(frame.file, reader.variables)
        for source in itertools.islice(lines, _MAX_HOT_LINES):
            yield replace(source, file=_absolute(frame, reader).file)


def _signs_of_a_cache(readers: list[ProcessReader]) -> Iterator[str]:
    for reader in readers:
        if reader.counter.has_cached_pipeline:
            yield "Its tf.data pipeline has a cache."
        stacks = itertools.chain.from_iterable(reader.threads.values())
        seen = Counter(frame for stack in stacks for frame in set(stack.frames) if frame.is_users)
        for frame in (each for each in seen if seen[each] >= _MIN_CACHED_SHARE * reader.reads):
            line = reader.sources.file(frame.file, reader.variables).memoised_at(frame.line)
            if line:
                yield f"{frame.name} keeps its results, at line {line}."


def _user_frames(reader: ProcessReader) -> tuple[list[Frame], list[Frame]]:
    """Return the user's frames that are most often innermost, and those most often in a stack."""
    stacks = itertools.chain.from_iterable(reader.threads.values())
    own = [[frame for frame in stack.frames if frame.is_users] for stack in stacks]
    innermost = Counter(frames[0] for frames in own if frames).most_common(_MAX_HOT_LINES)
    anywhere = Counter(frame for frames in own for frame in frames).most_common(_MAX_SOURCE_LINES)
    return [frame for frame, _ in innermost], [frame for frame, _ in anywhere]


def _with_absolute_paths(stack: ThreadStack, reader: ProcessReader) -> ThreadStack:
    return replace(stack, frames=tuple(_absolute(frame, reader) for frame in stack.frames))


def _absolute(frame: Frame, reader: ProcessReader) -> Frame:
    """Make a frame's path absolute. Up to Python 3.8, a script is named as it was typed."""
    if not frame.is_users or frame.file.startswith("<") or os.path.isabs(frame.file):
        return frame
    path = os.path.normpath(os.path.join(reader.folder, frame.file))
    return replace(frame, file=path.replace("\\", "/"))
