"""This module reads what py-spy leaves out: a frame's stack of values, and paused generators.

A `for` loop keeps its iterator on that stack, and nowhere else.
"""

import contextlib
import struct
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Optional

from gpumon.agent.stacks.cpython.layouts import FRAME_LAYOUTS, Field
from gpumon.agent.stacks.cpython.line_tables import line_spans
from gpumon.agent.stacks.cpython.objects import Objects, UnreadableError

_MAX_THREADS, _MAX_FRAMES, _MAX_SLOTS = 2000, 1000, 64
"""These heuristic limits keep a garbled pointer or size from causing endless reads."""
_WALKS = 8
"""The innermost frames come and go during a walk, so it is tried this many times (heuristic)."""
_TAG_BITS, _INTEGER_TAG = 3, 3
"""From 3.14 on, the lowest bits of a slot say what kind of reference or number it holds."""
_GENERATOR_STATE = -5
"""A generator's state lies this far from its frame."""
_EXIT_METHODS = ("method", "builtin_function_or_method", "function", "method_descriptor")


class Iteration(NamedTuple):
    """This is what a running `for` loop, or a `yield from`, has on the stack."""

    address: int
    taken: Optional[int] = None
    """From 3.15 on, a sequence is walked with no iterator. It has then given this many items."""


class Code:
    def __init__(self, objects: Objects, address: int) -> None:
        objects.expect(address, "code")
        self._objects, self.address = objects, address
        self._at = FRAME_LAYOUTS[objects.layout.minor]
        file, name = objects.unpack("<QQ", address, self._at.file)
        self.file, self.name = objects.text(file).replace("\\", "/"), objects.text(name)
        self.first_line: int = objects.unpack("<i", address, self._at.first_line)[0]

    @cached_property
    def variables(self) -> list[int]:
        """Return the addresses of the names of a frame's variables, in their slots' order."""
        objects = self._objects
        own, free, cells = objects.unpack("<QQQ", self.address, self._at.names)
        groups = (own,) if objects.layout.minor >= 11 else (own, cells, free)
        return [name for group in groups for name in objects.items(group)]

    def line_at(self, instruction: int) -> Optional[int]:
        """Return the line of an instruction, given as a frame holds it."""
        minor = self._objects.layout.minor
        if minor >= 11:  # It is an address, and the instructions follow the code's fixed part.
            offset = instruction - self._first_instruction
        else:
            offset = (instruction & 0xFFFFFFFF) * (2 if minor == 10 else 1)
        ends, lines = self._lines
        index = bisect_right(ends, offset)
        return lines[index] if offset >= 0 and index < len(lines) else None

    @cached_property
    def _first_instruction(self) -> int:
        kind = self._objects.field(self.address, Field.OB_TYPE)
        return self.address + self._objects.field(kind, Field.TP_BASICSIZE)

    @cached_property
    def _lines(self) -> tuple[list[int], list[Optional[int]]]:
        table = self._objects.raw_bytes(self._objects.field(self.address, self._at.line_table))
        spans = list(line_spans(table, self.first_line, self._objects.layout.minor))
        return [end for end, _ in spans], [line for _, line in spans]

    @property
    def stack_size(self) -> int:
        return min(self._objects.unpack("<i", self.address, self._at.stack_size)[0], _MAX_SLOTS)


def code_and_globals(objects: Objects, function: int) -> tuple[Code, int]:
    objects.expect(function, "function")
    at = FRAME_LAYOUTS[objects.layout.minor]
    code = Code(objects, objects.field(function, at.function_code))
    return code, objects.field(function, at.function_globals)


class RawFrame:
    """This is a frame in the job's memory, which may return at any moment."""

    def __init__(self, objects: Objects, address: int) -> None:
        at = FRAME_LAYOUTS[objects.layout.minor]
        self._objects, self._at, self.address = objects, at, address
        self._slots = address + at.slots
        self.code = Code(objects, self._code_address)

    @property
    def _code_address(self) -> int:
        return self._objects.word(self.address + self._at.code) & ~_TAG_BITS

    @property
    def line(self) -> Optional[int]:
        """Return the line that runs now, or None if that has none or the frame is another's."""
        instruction = self._objects.word(self.address + self._at.instruction)
        return self.code.line_at(instruction) if self.has_its_code else None

    @property
    def has_its_code(self) -> bool:
        """Return False once another call has taken the frame's place in memory."""
        return self._code_address == self.code.address

    def variables(self) -> dict[str, int]:
        objects, names = self._objects, self.code.variables
        slots = (slot & ~_TAG_BITS for slot in objects.words(self._slots, len(names)))
        return {objects.text(name): slot for name, slot in zip(names, slots) if slot}

    def iterations(self, count: int) -> list[Iteration]:
        """Return the first iterations on the stack, outermost first.

        The stack's height is not kept in memory while the frame runs. So the caller must know how
        many loops are running, as the slots above them hold what is left of earlier values.
        """
        objects, found = self._objects, list[Iteration]()
        slots = objects.words(self._slots + 8 * len(self.code.variables), self.code.stack_size)
        waiting = iter(zip(slots, [*slots[1:], 0]))
        for slot, following in waiting:
            address = slot & ~_TAG_BITS
            if len(found) == count or not address or slot & _TAG_BITS == _INTEGER_TAG:
                continue
            if objects.field(objects.field(address, Field.OB_TYPE), Field.TP_ITERNEXT):
                found.append(Iteration(address))
            elif objects.layout.minor >= 15 and following & _TAG_BITS == _INTEGER_TAG:
                found.append(Iteration(address, following >> 2))
            elif objects.class_name(address) not in _EXIT_METHODS:
                break
            elif objects.layout.minor >= 14:
                next(waiting, None)  # `with` keeps its object too, and a file is an iterator.
        return found


def frame_of_generator(objects: Objects, generator: int) -> RawFrame:
    """Return the frame of a generator that has not ended."""
    objects.expect(generator, "generator")
    at = FRAME_LAYOUTS[objects.layout.minor]
    if objects.layout.minor < 11:
        return RawFrame(objects, objects.field(generator, at.generator_frame))
    if objects.unpack("b", generator, at.generator_frame + _GENERATOR_STATE)[0] == at.cleared:
        raise UnreadableError
    return RawFrame(objects, generator + objects.layout.header + at.generator_frame)


class ThreadFrames:
    """This finds the frames of a dumped thread in memory, as far inwards as they are wanted."""

    def __init__(
        self, objects: Optional[Objects], interpreter: int, thread_id: int, names: Sequence[str]
    ) -> None:
        """Take the names of the dumped frames' functions, outermost first."""
        self._objects, self._interpreter, self._id = objects, interpreter, thread_id
        self._names = names
        self._found: list[RawFrame] = []
        self._unmatched: list[int] = []
        self._walks = 0

    def at(self, depth: int) -> Optional[RawFrame]:
        """Return the frame at a depth, or None if it has returned since the dump."""
        objects, found = self._objects, self._found
        while objects and len(found) <= depth and (self._unmatched or self._walks < _WALKS):
            # The interpreter has frames of its own in between, which have no such name.
            with contextlib.suppress(UnreadableError):
                if not self._unmatched:
                    self._walks += 1
                    self._unmatched, found = self._walk(objects), []
                    continue
                frame = RawFrame(objects, self._unmatched.pop())
                if frame.code.name == self._names[len(found)]:
                    found.append(frame)
                    self._found = max(found, self._found, key=len)
        return self._found[depth] if depth < len(self._found) else None

    def has(self, frame: RawFrame) -> bool:
        """Return whether the frame is still running. Its memory looks the same once it is not."""
        for _ in range(_WALKS if self._objects else 0):
            with contextlib.suppress(UnreadableError):
                if self._objects and frame.address in self._walk(self._objects):
                    return frame.has_its_code
        return False

    def _walk(self, objects: Objects) -> list[int]:
        """Return the addresses of the thread's frames, innermost first."""
        at, frames = FRAME_LAYOUTS[objects.layout.minor], list[int]()
        frame = objects.word(self._state(objects) + at.frame)
        if at.in_cframe is not None:
            frame = objects.word(frame + at.in_cframe)
        while frame and len(frames) < _MAX_FRAMES:
            frames.append(frame)
            frame = objects.word(frame + at.previous)
        return frames

    def _state(self, objects: Objects) -> int:
        at = FRAME_LAYOUTS[objects.layout.minor]
        state = objects.word(self._interpreter + at.threads)
        mask = (1 << 8 * struct.calcsize("L")) - 1  # A C long has 32 bits on Windows.
        for _ in range(_MAX_THREADS):
            _, following, interpreter = objects.words(state, 3)
            if interpreter != self._interpreter:
                break
            if not (objects.word(state + at.thread_id) ^ self._id) & mask:
                return state
            state = following
        raise UnreadableError
