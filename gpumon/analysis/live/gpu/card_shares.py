"""This module splits a card's load among the processes that the driver lists on it."""

import operator
from collections.abc import Collection, Iterable
from typing import NamedTuple

from gpumon.analysis.load import GpuLoad
from gpumon.model.readings.gpus import Gpu, GpuProcess


class Share(NamedTuple):
    """This is one job's part in one card."""

    card: Gpu
    processes: list[GpuProcess]
    load: float | None
    is_surely_its_own: bool
    rivals: int
    sharers: int


class _Totals(NamedTuple):
    processes: int
    computing: int
    with_figures: int
    at_work: int
    load: float


class Listing:
    """A card's processes are added up once for all jobs, so that the cost stays linear."""

    def __init__(self, gpu: Gpu, in_wsl: bool) -> None:
        self._gpu = gpu
        self._in_wsl = in_wsl
        """In WSL2, Windows' own programs add to the load, and are never listed."""
        self._by_pid = {process.pid: process for process in gpu.processes or ()}
        self._everyone = _totals(self._by_pid.values())

    def share_of(self, pids: Collection[int], desktop_loads_card: bool) -> Share | None:
        if self._by_pid.keys().isdisjoint(pids):
            return None
        listed = [self._by_pid[pid] for pid in pids if pid in self._by_pid]
        own = [process for process in listed if process.compute]
        if not own:
            return None
        others = _Totals(*map(operator.sub, self._everyone, _totals(listed)))
        figures = [process.load_percent for process in own if process.load_percent is not None]
        card = self._gpu.load_percent
        load: float | None
        is_alone = not others.processes and not (self._in_wsl and desktop_loads_card)
        if is_alone and card is not None:
            load = card
        elif figures:
            load = min(100.0, sum(figures))
        elif others.with_figures:
            load = 0.0 if others.computing or card is None else max(0.0, card - others.load)
        else:
            load = None if others.computing or desktop_loads_card else card
        is_sure = bool(load) and (is_alone or bool(figures))
        sharers = 1 + others.at_work if others.load >= GpuLoad.OTHERS_AT_WORK else 1
        return Share(self._gpu, own, load, is_sure, others.computing, sharers)


def _totals(processes: Iterable[GpuProcess]) -> _Totals:
    count = computing = with_figures = at_work = 0
    load = 0.0
    for process in processes:
        count += 1
        computing += process.compute and not process.graphics
        if process.load_percent is not None:
            with_figures += 1
            at_work += process.load_percent >= GpuLoad.NO_WORK
            load += process.load_percent
    return _Totals(count, computing, with_figures, at_work, load)
