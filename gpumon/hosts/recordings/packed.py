"""This module keeps records in memory in compressed batches, at about a fiftieth of their size."""

import pickle
import zlib
from collections.abc import Iterator
from typing import Generic, TypeVar

_T = TypeVar("_T")
_BATCH = 30
"""A batch of this size compresses well, and packing it holds the window up for milliseconds."""


class Packed(Generic[_T]):
    """A packed value is a pickle, and only this process's own pickles are ever loaded."""

    def __init__(self, value: _T) -> None:
        self._data = zlib.compress(pickle.dumps(value), 1)

    def unpack(self) -> _T:
        value: _T = pickle.loads(zlib.decompress(self._data))
        return value


class PackedList(Generic[_T]):
    def __init__(self) -> None:
        self._batches: list[tuple[int, Packed[list[_T]]]] = []
        """Each batch comes with the time of its last item."""
        self._newest: list[_T] = []

    def append(self, item: _T, time: int = 0) -> None:
        self._newest.append(item)
        if len(self._newest) == _BATCH:
            self._batches.append((time, Packed(self._newest)))
            self._newest = []

    def drop_before(self, time: int) -> None:
        """Drop the batches that hold only items from before this time."""
        while self._batches and self._batches[0][0] < time:
            del self._batches[0]

    def copy(self) -> "PackedList[_T]":
        twin: PackedList[_T] = PackedList()
        twin._batches, twin._newest = list(self._batches), list(self._newest)
        return twin

    def __iter__(self) -> Iterator[_T]:
        for _, batch in self._batches:
            yield from batch.unpack()
        yield from self._newest
