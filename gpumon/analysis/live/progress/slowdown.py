"""This module finds whether a run has become lastingly slower, and what changed at that time."""

from collections.abc import Iterator
from typing import NamedTuple

from gpumon.analysis.live.progress.speed import Span, joined
from gpumon.analysis.load import SPILL_MIB, Cores
from gpumon.model import units
from gpumon.model.readings.gpus import Throttle
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Sample
from gpumon.model.results.usage import GpuUse
from gpumon.model.results.verdicts import Statement

READS_TO_BE_SURE = 3
"""A slowdown needs this many slow reads, as a few may be errors or a validation phase."""
_SLOW_SHARE = 0.72
"""Below this share of its usual speed, a run takes about 1.4 times as long (heuristic)."""
_SLOW_FOR_S = (60, 600)
"""A slowdown must last a third as long as the run was fast, within these limits (heuristic)."""
_BASELINE_S = 30
"""The usual speed needs this much data, as speeds from 20 s were measured to be 20 % off."""
_REMEMBERED_S = 1800
"""Older steps fade out of the usual speed, so that it follows a slow drift (heuristic)."""
_SWAPPED_MIB = 200
"""Swapping is named only above this, as a system always swaps a little (heuristic)."""
_CROWDING_CORES = 0.7
"""Other programs must have taken most of one more core to be named (heuristic)."""


class Surroundings(NamedTuple):
    is_too_hot: bool = False
    is_held_back: bool = False
    """The driver slows the card down, as a laptop's also does on battery."""
    rivals: int = 0
    swap_mib: float = 0.0
    spilled_mib: float = 0.0
    cores_of_others: float = 0.0
    has_no_core_to_spare: bool = False

    @staticmethod
    def of(reading: JobReading, use: GpuUse, sample: Sample) -> "Surroundings":
        card, machine = use.card, sample.machine
        processes, throttles = (card.processes, card.throttles) if card else ((), ())
        own = [each for each in processes or () if each.pid in reading.pids]
        busy_percent = machine.cpu_percent or 0
        return Surroundings(
            card is not None and card.is_too_hot,
            Throttle.HEAT in (throttles or ()),
            use.rivals,
            machine.swap_used_mib or 0,
            sum(each.shared_memory_mib or 0 for each in own),
            busy_percent / 100 * (machine.cpu_count or 0) - (reading.cpu_cores or 0),
            busy_percent >= Cores.SATURATED_MACHINE_PERCENT,
        )


class Slowdown(NamedTuple):
    """This counts the steps and seconds at the usual speed, and those since the run slowed."""

    usual: Span = Span()
    slow: Span = Span()
    slow_reads: int = 0
    before: Surroundings = Surroundings()
    """These predate the last normal span, since the cause may have begun during that span."""
    latest: Surroundings | None = None
    changes: tuple[str, ...] = ()

    def after(self, span: Span, now: Surroundings) -> "Slowdown":
        usual, slow = self.usual, self.slow
        is_known = usual.seconds >= _BASELINE_S
        limit = _SLOW_SHARE * usual.units / usual.seconds if is_known else 0
        if span.units < limit * span.seconds:
            changes = tuple(dict.fromkeys((*self.changes, *_changes(self.before, now))))
            return self._replace(
                slow=joined(slow, span), slow_reads=self.slow_reads + 1, latest=now, changes=changes
            )
        # A slow spell that passed is part of the usual speed, as validation is.
        usual = joined(usual if self.is_lasting else joined(usual, slow), span)
        return Slowdown(usual.faded(_REMEMBERED_S), before=self.latest or now, latest=now)

    @property
    def is_lasting(self) -> bool:
        least, most = _SLOW_FOR_S
        needed_s = min(max(least, self.usual.seconds / 3), most)
        return self.slow_reads >= READS_TO_BE_SURE and self.slow.seconds >= needed_s

    def conditions(self, name: str) -> Iterator[Statement]:
        if not self.is_lasting:
            return
        was, now = (span.units / span.seconds for span in (self.usual, self.slow))
        fall = f"It takes {units.rate(now)} steps a second, against {units.rate(was)} before."
        with_it = f"At the same time, {units.listed(self.changes)}."
        unexplained = "gpumon saw no other change at that time."
        yield Statement(
            "slowed-down",
            f"{name} has become {was / now:.1f} times slower",
            f"{fall} {with_it if self.changes else unexplained}",
            lasted_s=self.slow.seconds,
        )


def _changes(before: Surroundings, now: Surroundings) -> Iterator[str]:
    if now.is_too_hot and not before.is_too_hot:
        yield "the card got too hot and began to slow itself down"
    elif now.is_held_back and not before.is_held_back:
        yield "the driver began to slow the card down"
    if now.rivals > before.rivals:
        yield "another program began to use the card"
    if now.swap_mib - before.swap_mib >= _SWAPPED_MIB:
        yield "RAM ran short and the system began swapping"
    if now.spilled_mib - before.spilled_mib >= SPILL_MIB / 2:
        yield "the card's memory began to spill into RAM"
    if now.has_no_core_to_spare and now.cores_of_others - before.cores_of_others >= _CROWDING_CORES:
        yield "other programs began to crowd the CPU"
