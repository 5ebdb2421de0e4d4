"""This module works out a run's speed and time left, from positions that lie far apart."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from gpumon.model.readings.progress import Position

_FEWEST_SPANS = 4
"""The lasting speed is a mean of at least this many spans, to even out a pause (heuristic)."""
_LATEST_SPANS = 6
"""The shown speed is a mean of at most this many spans, to stay current (heuristic)."""
_PLAIN_SHARE = 0.25
"""This share of the time must lie within epochs to tell steps from validation (heuristic)."""


class Span(NamedTuple):
    """A span reaches from one position to the next."""

    seconds: float
    units: float
    new_epochs: int
    ended: float = 0.0


class Speed(NamedTuple):
    """The unit of a speed is a step, or an epoch where the steps have no counter."""

    done: float
    total: float | None
    in_an_epoch: float | None
    are_steps: bool
    per_second: float | None = None
    """This is the recent speed, including any validation."""
    lasting_per_second: float | None = None
    between_epochs_s: float = 0.0
    spans: tuple[Span, ...] = ()

    def seconds_left(self) -> float | None:
        if self.total is None or not self.lasting_per_second:
            return None
        left = max(0.0, self.total - self.done)
        epochs_left = -(-left // self.in_an_epoch) if self.in_an_epoch else 0
        return left / self.lasting_per_second + epochs_left * self.between_epochs_s


def speed_of(positions: Sequence[Position], since: float = 0) -> Speed | None:
    """Return a loop's speed from its positions, oldest first.

    The speed last changed at `since`, by the positions' clock.
    """
    stepped = [each for each in positions if each.step is not None and not each.is_between_steps]
    if not stepped:
        return _by_epochs([each for each in positions if each.epoch is not None])
    last = stepped[-1]
    length = None if last.counts_across_epochs else last.steps or _learned_length(stepped)
    # The first step may take minutes to compile, so time before it does not count.
    under_way = [each for each in stepped if each.step or each.epoch or each.round]
    spans = [
        Span(b.clock - a.clock, _done(b, length) - _done(a, length), _epoch(b) - _epoch(a), b.clock)
        for a, b in pairwise(under_way)
        if length or b.counts_across_epochs or _epoch(a) == _epoch(b)
    ]
    spans = [span for span in spans if span.seconds > 0 and span.units >= 0]
    speed = Speed(_done(last, length), _total(last, length), length, True, spans=tuple(spans))
    recent = max(since, (under_way[0].clock + last.clock) / 2) if under_way else 0
    count = sum(each.clock > recent for each in under_way[1:])
    lasting = spans[-max(count, 1 if since else _FEWEST_SPANS) :]
    plain = [span for span in lasting if not span.new_epochs] if length else []
    rate, overhead = _rate(lasting), 0.0
    plain_rate = _rate(plain)
    if plain_rate and _seconds(plain) >= _PLAIN_SHARE * _seconds(lasting):
        rate = plain_rate
        crossing = [span for span in spans if span.new_epochs > 0][-_LATEST_SPANS:]
        extra = sum(span.seconds - span.units / rate for span in crossing)
        overhead = max(0.0, extra) / max(1, sum(span.new_epochs for span in crossing))
    return speed._replace(
        per_second=_rate(lasting[-_LATEST_SPANS:]),
        lasting_per_second=rate,
        between_epochs_s=overhead,
    )


def _by_epochs(positions: Sequence[Position]) -> Speed | None:
    if not positions:
        return None
    first, last = positions[0], positions[-1]
    total = last.epochs * last.rounds if last.epochs and last.rounds else None
    speed = Speed(_epoch(last) + 0.5, total, None, are_steps=False)
    # Each new epoch began somewhere between two reads.
    changes = [
        ((a.clock + b.clock) / 2, (_epoch(a) + _epoch(b) + 1) / 2)
        for a, b in pairwise(positions)
        if _epoch(b) > _epoch(a)
    ]
    if len(changes) < 2 or last.clock <= first.clock:
        return speed
    rate = (changes[-1][1] - changes[0][1]) / (changes[-1][0] - changes[0][0])
    done = changes[-1][1] + rate * (last.clock - changes[-1][0])
    return speed._replace(
        done=min(max(done, _epoch(last)), _epoch(last) + 1), lasting_per_second=rate
    )


def _epoch(position: Position) -> int:
    return position.round * (position.epochs or 0) + (position.epoch or 0)


def _done(position: Position, length: float | None) -> float:
    if position.counts_across_epochs:
        return position.round * (position.steps or 0) + (position.step or 0)
    return _epoch(position) * (length or 0) + (position.step or 0)


def _total(last: Position, length: float | None) -> float | None:
    if last.rounds is None:
        return None
    if not last.counts_across_epochs:
        return length * last.epochs * last.rounds if length and last.epochs else None
    if last.steps:
        return last.steps * last.rounds
    # The counter runs on through a known number of epochs.
    if last.epochs and last.epoch and last.step and last.rounds == 1:
        return last.step / (last.epoch + 0.5) * last.epochs if last.epoch >= 3 else None
    return None


def _learned_length(stepped: Sequence[Position]) -> float | None:
    """Estimate the steps in an epoch, once one has been seen to end."""
    pairs = list(pairwise(stepped))
    crossing = [(a, b) for a, b in pairs if _epoch(b) > _epoch(a)]
    if not crossing:
        return None
    highest = max(each.step or 0 for each in stepped) + 1
    within = [(a, b) for a, b in pairs if _epoch(a) == _epoch(b) and (a.step or a.epoch)]
    rate = _rate([Span(b.clock - a.clock, (b.step or 0) - (a.step or 0), 0) for a, b in within])
    at_random = highest * (len(stepped) + 1) / len(stepped)
    if not rate:
        return at_random
    passed = sum(rate * (b.clock - a.clock) - (b.step or 0) + (a.step or 0) for a, b in crossing)
    return max(highest, passed / sum(_epoch(b) - _epoch(a) for a, b in crossing))


def _rate(spans: Sequence[Span]) -> float | None:
    return sum(span.units for span in spans) / _seconds(spans) if _seconds(spans) > 0 else None


def _seconds(spans: Sequence[Span]) -> float:
    return sum(span.seconds for span in spans)
