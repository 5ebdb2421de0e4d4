"""This module keeps records in memory in compressed batches, at about a fiftieth of their size."""

import pickle
import zlib
from collections.abc import Iterator
from typing import Generic, TypeVar

_T = TypeVar("_T")
_BATCH, _MOST_JOBS_IN_A_BATCH = 30, 1500
"""A batch of this size compresses well, and packing it holds the window up for milliseconds."""


class Packed(Generic[_T]):
    """A packed value is a pickle, and only this process's own pickles are ever loaded."""

    def __init__(self, value: _T) -> None:
        self._data = zlib.compress(pickle.dumps(value), 1)

    def unpack(self) -> _T:
        value: _T = pickle.loads(zlib.decompress(self._data))
        return value


class PackedList(Generic[_T]):
    def __init__(self, keep_s: int | None = None) -> None:
        """With `keep_s`, items that are older are dropped, a batch at a time."""
        self._keep_s = keep_s
        self._batches: list[tuple[int, Packed[list[_T]]]] = []
        """Each batch comes with the seconds that it covers."""
        self._newest: list[_T] = []
        self._newest_s = 0

    def append(self, item: _T, jobs: int = 1, seconds: int = 1) -> None:
        """Add an item. Those about many `jobs` go into smaller batches, as packing takes time."""
        if len(self._newest) >= min(_BATCH, _MOST_JOBS_IN_A_BATCH / max(jobs, 1)):
            self._batches.append((self._newest_s, Packed(self._newest)))
            self._newest, self._newest_s = [], 0
            while self._keep_s and sum(each for each, _ in self._batches[1:]) >= self._keep_s:
                del self._batches[0]
        self._newest.append(item)
        self._newest_s += seconds

    def copy(self) -> "PackedList[_T]":
        twin: PackedList[_T] = PackedList()
        twin._batches, twin._newest = list(self._batches), list(self._newest)
        return twin

    def __iter__(self) -> Iterator[_T]:
        for _, batch in self._batches:
            yield from batch.unpack()
        yield from self._newest
