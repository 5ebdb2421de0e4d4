"""Whether a run has become lastingly slower than it was, and what changed with that."""

from collections.abc import Iterator
from typing import NamedTuple

from gpumon.analysis.live.progress.speed import Span
from gpumon.analysis.thresholds import Cards, Speeds
from gpumon.model import units
from gpumon.model.readings.gpus import Throttle
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Sample
from gpumon.model.results.usage import GpuUse
from gpumon.model.results.verdicts import Statement

_REMEMBERED_S = 1800


class Surroundings(NamedTuple):
    is_too_hot: bool = False
    rivals: int = 0
    swap_mib: float = 0.0
    spilt_mib: float = 0.0
    cores_of_others: float = 0.0
    has_no_core_to_spare: bool = False

    @staticmethod
    def of(reading: JobReading, use: GpuUse, sample: Sample) -> "Surroundings":
        card, machine = use.card, sample.machine
        own = [each for each in (card and card.processes) or () if each.pid in reading.pids]
        busy = (machine.cpu_percent or 0) / 100
        return Surroundings(
            Throttle.HEAT in ((card and card.throttles) or ()),
            use.rivals,
            machine.swap_used_mib or 0,
            sum(each.shared_memory_mib or 0 for each in own),
            busy * (machine.cpu_count or 0) - (reading.cpu_cores or 0),
            busy >= 0.9,
        )


class Slowdown(NamedTuple):
    """The steps and seconds at its usual speed, and those since it fell below that."""

    usual: Span = Span(0, 0, 0)
    slow: Span = Span(0, 0, 0)
    slow_reads: int = 0
    before: Surroundings = Surroundings()
    """At the start of its last usual span, as a change late in that one leaves it usual."""
    latest: Surroundings | None = None
    changes: tuple[str, ...] = ()

    def after(self, span: Span, now: Surroundings) -> "Slowdown":
        usual, slow = self.usual, self.slow
        is_known = usual.seconds >= Speeds.BASELINE_S
        limit = Speeds.SLOWER * usual.units / usual.seconds if is_known else 0
        if span.units < limit * span.seconds:
            # With no step at all it validates or has stalled, and neither is a slower pace.
            reads = self.slow_reads + (span.units > 0)
            changes = tuple(dict.fromkeys((*self.changes, *_changes(self.before, now))))
            return self._replace(
                slow=_joined(slow, span), slow_reads=reads, latest=now, changes=changes
            )
        # A slow spell that passed is part of its usual speed, as validation is.
        usual = _joined(usual if self.is_lasting else _joined(usual, slow), span)
        fade = min(1.0, _REMEMBERED_S / usual.seconds)
        usual = Span(usual.seconds * fade, usual.units * fade, 0)
        return Slowdown(usual, before=self.latest or now, latest=now)

    @property
    def is_lasting(self) -> bool:
        least, most = Speeds.SLOW_FOR_S
        needed_s = min(max(least, self.usual.seconds / 3), most)
        return self.slow_reads >= Speeds.SLOW_READS and self.slow.seconds >= needed_s

    def conditions(self, name: str) -> Iterator[Statement]:
        if not self.is_lasting:
            return
        was, now = (span.units / span.seconds for span in (self.usual, self.slow))
        fall = f"It takes {units.rate(now)} steps a second, against {units.rate(was)} before."
        with_it = f"At the same time, {units.listed(self.changes)}."
        unexplained = "Nothing that gpumon reads changed with it."
        yield Statement(
            "slowed-down",
            f"{name} has become {was / now:.1f} times slower",
            f"{fall} {with_it if self.changes else unexplained}",
            lasted_s=self.slow.seconds,
        )


def _joined(first: Span, second: Span) -> Span:
    return Span(first.seconds + second.seconds, first.units + second.units, 0)


def _changes(before: Surroundings, now: Surroundings) -> Iterator[str]:
    if now.is_too_hot and not before.is_too_hot:
        yield "the card began to slow itself down for heat"
    if now.rivals > before.rivals:
        yield "another program began to use the card"
    if now.swap_mib - before.swap_mib >= Speeds.SWAPPED_MIB:
        yield "RAM ran short and the system began swapping"
    if now.spilt_mib - before.spilt_mib >= Cards.SPILL_MIB / 2:
        yield "the card's memory began to spill into RAM"
    if now.has_no_core_to_spare and now.cores_of_others - before.cores_of_others >= 0.7:
        yield "other programs began to crowd the CPU"
