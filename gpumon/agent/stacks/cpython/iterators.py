"""This module reads the state of Python's built-in iterators, whose layouts no header gives."""

import math
from typing import NamedTuple, Optional

from gpumon.agent.stacks.cpython.objects import Objects, UnreadableError

_OVER_A_SEQUENCE = [f"{kind}iterator" for kind in ("list_", "tuple_", "str_", "str_ascii_", "")]
_OVER_A_DICT = ("dict_keyiterator", "dict_valueiterator", "dict_itemiterator")


class IteratorState(NamedTuple):
    taken: Optional[int] = None
    """The iterator has given this many items."""
    total: Optional[int] = None
    sequence: int = 0
    """The iterator takes its items from this sequence, whose length is the total."""
    sources: tuple[int, ...] = ()
    """Each of its items takes one from each of these iterators."""


def state_of(objects: Objects, iterator: int, first: int = 0) -> IteratorState:
    """Return an iterator's state. `first` is the number that a range or `enumerate` counts from."""
    kind = objects.class_name(iterator)
    if kind == "range_iterator":
        return _of_range(objects, iterator, first)
    if kind in _OVER_A_SEQUENCE:
        taken, sequence = objects.unpack("<qQ", iterator, 0)
        return IteratorState(taken if sequence else None, sequence=sequence)
    if kind in _OVER_A_DICT:
        total, left = objects.unpack("<8xq16xq", iterator, 0)
        return IteratorState(total - left, total)
    if kind == "enumerate":
        following, source = objects.unpack("<qQ", iterator, 0)
        return IteratorState(following - first, sources=(source,))
    if kind in ("zip", "map"):
        sources = objects.field(iterator, 8 if kind == "zip" else 0)
        return IteratorState(sources=tuple(objects.items(sources)))
    if kind == "itertools.islice":
        source, stop, step, taken = objects.unpack("<Q8x3q", iterator, 0)
        if step == 1:
            return IteratorState(taken, stop if stop >= 0 else None, sources=(source,))
    if kind == "itertools.product":
        pools, at_indices = objects.unpack("<QQ", iterator, 0)
        sizes = [objects.length(pool) for pool in objects.items(pools)]
        indices = objects.words(at_indices, len(sizes))
        before = sum(index * math.prod(sizes[at + 1 :]) for at, index in enumerate(indices))
        return IteratorState(before + 1, math.prod(sizes))
    raise UnreadableError


def _of_range(objects: Objects, iterator: int, first: int) -> IteratorState:
    # The fields are C longs, which are as wide in the job as they are here.
    if objects.layout.minor >= 12:
        following, step, left = objects.unpack("3l", iterator, 0)
    else:
        index, start, step, length = objects.unpack("4l", iterator, 0)
        following, left = start + index * step, length - index
    if step <= 0:
        raise UnreadableError
    taken = (following - first) // step
    return IteratorState(taken, taken + left)
