"""This module works out a loop's speed from the spans between reads of its counter.

A loop's time goes to its steps, to what it does between two epochs, and to stops elsewhere. A span
that does not fit these is held back, until the next spans show a stop or a lasting change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

_FITS_WITHIN = 0.15
"""A span may differ from its expected length by this share. The mean follows smaller changes."""
_SPANS_OF_A_CHANGE = 3
"""A change needs this many spans that are off alike, as a single stop can slow down two."""
_CHANGE_LASTS_S = 8
"""Those spans must cover this long, which leaves time to notice the change within 20 s."""
_MOST_HELD_BACK = 8
"""After this many spans that show neither a stop nor a change, the job is simply uneven."""
_REMEMBERED_S, _REMEMBERED_UNITS = 120, 30
"""The time for a step is a mean over this long, or over this many steps (heuristic)."""
_CROSSINGS_KEPT, _STOPS_KEPT = 5, 8
"""The times between epochs and for stops are means over this many of each (heuristic)."""
_BRIEF_STOP_S = 5
"""A shorter stop counts as a part of the steps (heuristic)."""
_STOPS_VARY = 1.4
"""The usual stops in a span may take this many times their mean (heuristic)."""
_LONG_SPAN_S = 15
"""A span of this length may hide one of the loop's usual stops (heuristic)."""
_RESTLESS_CHANGES, _RESTLESS_S = 4, 90
"""A speed that changes this often, each time within this long, is taken to swing (heuristic)."""


class Span(NamedTuple):
    """A span reaches from one step to a later one. Where steps have no counter, epochs stand in."""

    seconds: float = 0.0
    units: float = 0.0
    new_epochs: int = 0
    slack_s: float = 0.0
    """Its length may be off by about this much, as steps end between reads."""
    left_its_steps: bool = False
    """The job was seen at other work of its loop, such as validation."""
    paused_s: float = 0.0
    """The job was suspended for this long, or left both CPU and GPU idle."""
    idle_cpu_s: float = 0.0
    stood_still: bool = False
    """The count stood still for a while, and then went on."""

    @property
    def is_precise(self) -> bool:
        return self.slack_s <= _FITS_WITHIN * self.seconds

    def faded(self, most_s: float) -> "Span":
        """Return a span of the same speed, which is no longer than that."""
        share = min(1.0, most_s / self.seconds)
        return Span(self.seconds * share, self.units * share, 0, self.slack_s * share)


_NOTHING = Span()


def joined(*spans: Span) -> Span:
    seconds, units, new_epochs, _, left, paused_s, idle_s, _ = map(sum, zip(*spans, strict=True))
    slack_s = (spans[0].slack_s + spans[-1].slack_s) / 2  # The errors in between cancel out.
    return Span(seconds, units, new_epochs, slack_s, bool(left), paused_s, idle_s)


class Stop(NamedTuple):
    seconds: float
    at: float
    """It ended when this many units were done."""
    repeats_needed: int
    """It counts as a part of the loop once this many like it have been seen too."""


@dataclass(frozen=True)
class Speed:
    """A speed changes only at a read, so what each sample needs of it is worked out once."""

    plain: Span = _NOTHING
    """This sums up the recent spans that lay within one epoch."""
    crossings: tuple[Span, ...] = ()
    """These recent spans reached into another epoch."""
    stops: tuple[Stop, ...] = ()
    stops_since: float = 0.0
    """`stops` holds all that came after this many units."""
    held_back: tuple[Span, ...] = ()
    done: float = 0.0
    whole: Span = _NOTHING
    """This sums up the time for steps over the whole run."""
    stretches: tuple[Span, ...] = (_NOTHING,)
    """These are the same sums between the last few changes of speed, the current one last."""
    swing: tuple[float, float] | None = None
    """The seconds for a unit swing within this range, without that being a change."""

    def after(self, span: Span, done: float) -> "Speed":
        """Add a span, which ended when this many units were done."""
        speed, spans = replace(self, done=done, held_back=()), (*self.held_back, span)
        if not self.step_s:
            return speed._begun_with(span)
        if self.plain.left_its_steps and not span.paused_s:
            return speed._still_beginning(span)
        if not self.held_back and self._holds_a_usual_stop(span):
            return speed._with_stop(span, repeats_needed=0)
        tails = ((n, joined(*spans[n:])) for n in reversed(range(len(spans))))
        start, tail = next((each for each in tails if each[1].is_precise), (0, None))
        if tail and self._fits(tail):
            return (speed._settled(joined(*spans[:start])) if start else speed)._with_usual(tail)
        steps = [each for each in spans if each.new_epochs or not each.left_its_steps]
        for start in reversed(range(len(steps) - _SPANS_OF_A_CHANGE + 1)):
            # The change began within the first span that was held back, so that one is of no use.
            clean = steps[start + (steps[start] is spans[0]) :]
            if self._is_a_change(steps[start:], clean):
                return speed._changed_to(clean)
        if len(spans) >= _MOST_HELD_BACK:
            return speed._settled(joined(*spans))
        return replace(speed, held_back=spans)

    @cached_property
    def step_s(self) -> float:
        """Return the time for a unit while the loop takes steps, or 0 if that is unknown."""
        spans, crossed = [self.plain], joined(_NOTHING, *self.crossings)
        # Several epochs say more than a short span within one, which may have been a slow moment.
        if not self.plain.units or crossed.new_epochs >= _CROSSINGS_KEPT:
            spans.append(crossed)
        return min((span.seconds / span.units for span in spans if span.units), default=0.0)

    @cached_property
    def between_epochs_s(self) -> float:
        if not self.crossings:
            return 0.0
        span = joined(*self.crossings)
        return max(0.0, span.seconds - span.units * self.step_s) / span.new_epochs

    @cached_property
    def unit_s(self) -> float:
        """Return the time for a unit with its part of the usual stops, or 0 if that is unknown."""
        step_s = self.step_s
        held = joined(*self.held_back) if self.held_back else None
        if held and not held.is_precise and self._fits(held):  # Few units are better than fewer.
            step_s = self._with_usual(held).step_s
        return step_s + self._stops_per_unit_s

    @property
    def mean_unit_s(self) -> float:
        """Return the same over the whole run."""
        stepping_s = self.whole.seconds / self.whole.units if self.whole.units else self.step_s
        return stepping_s + self._stops_per_unit_s

    @property
    def longest_usual_stop_s(self) -> float:
        return max((stop.seconds for stop in self._usual_stops), default=0.0)

    @property
    def since_change_s(self) -> float:
        return self.stretches[-1].seconds if len(self.stretches) > 1 else math.inf

    @cached_property
    def _usual_stops(self) -> list[Stop]:
        def repeats(stop: Stop) -> int:
            return (
                sum(stop.seconds / 2 <= each.seconds <= 2 * stop.seconds for each in self.stops) - 1
            )

        return [stop for stop in self.stops if repeats(stop) >= stop.repeats_needed]

    @cached_property
    def _stops_per_unit_s(self) -> float:
        stops = self._usual_stops
        if not stops:
            return 0.0
        # Only a second stop shows how often they come, as gpumon may have joined the run late.
        covered = max(1.0, stops[-1].at - (self.stops_since if len(stops) > 1 else 0))
        overdue = max(0.0, self.done - stops[-1].at - covered / len(stops))
        return sum(stop.seconds for stop in stops) / (covered + overdue)

    def _stepping_s(self, span: Span) -> float:
        return span.seconds - span.new_epochs * self.between_epochs_s

    def _lost_s(self, span: Span) -> float:
        return self._stepping_s(span) - span.units * self.step_s

    def _fits(self, span: Span, within: float = _FITS_WITHIN) -> bool:
        if self.plain.units:
            allowed_s = (within + self.plain.slack_s / self.plain.seconds) * span.seconds
        else:  # Validation cannot be told from steps yet, so it matters where a span ends.
            epochs = joined(*self.crossings)
            blur_s = min(epochs.seconds / epochs.new_epochs / 4, within * span.seconds)
            allowed_s = within * span.seconds + (blur_s if span.new_epochs else 0)
        quickest_s, slowest_s = self.swing or (self.step_s, self.step_s)
        allowed_s += span.slack_s
        least_s, most_s = span.units * quickest_s - allowed_s, span.units * slowest_s + allowed_s
        return least_s <= self._stepping_s(span) <= most_s

    def _begun_with(self, span: Span) -> "Speed":
        if span.paused_s:
            return self
        speed = replace(self, stops_since=self.done - span.units)._with_usual(span)
        return speed if span.new_epochs else replace(speed, plain=span)

    def _still_beginning(self, span: Span) -> "Speed":
        """Add a span while every earlier one held other work beside the steps."""
        first = self.plain
        if span.left_its_steps:
            speed = self._with_usual(span)
            return replace(speed, plain=speed.plain._replace(left_its_steps=True))
        if self._fits(span) or self._lost_s(span) > 0:
            return replace(self, plain=first._replace(left_its_steps=False)).after(span, self.done)
        at = self.done - span.units
        speed = Speed(done=at, stops_since=at - first.units)._with_usual(span)
        return replace(speed._with_stop(first, repeats_needed=0), done=self.done)

    def _holds_a_usual_stop(self, span: Span) -> bool:
        lost_s = self._lost_s(span)
        if span.paused_s or lost_s <= span.slack_s:
            return False
        if span.left_its_steps and not span.new_epochs:
            return lost_s > 1 and not self._is_unlike_the_others(lost_s)
        usual_s = span.seconds * self._stops_per_unit_s / self.unit_s
        if usual_s < self.longest_usual_stop_s / 2:  # Most spans of this length hold none.
            usual_s = self.longest_usual_stop_s
        return span.seconds >= _LONG_SPAN_S and _BRIEF_STOP_S < lost_s <= _STOPS_VARY * usual_s

    def _is_unlike_the_others(self, stop_s: float) -> bool:
        return len(self._usual_stops) > 2 and stop_s > 2 * _STOPS_VARY * self.longest_usual_stop_s

    def _is_a_change(self, spans: Sequence[Span], clean: Sequence[Span]) -> bool:
        whole = joined(*clean)
        lost_s = self._lost_s(whole)
        if joined(*spans).seconds < _CHANGE_LASTS_S or self._fits(whole):
            return False
        if any(span.stood_still or self._lost_s(span) * lost_s <= 0 for span in spans):
            return False
        # The larger the change, the less alike the spans need be to show it.
        within = min(max(_FITS_WITHIN, abs(lost_s) / whole.seconds / 2), 2 * _FITS_WITHIN)
        changed = replace(self._measured_anew(clean), swing=None)
        return all(changed._fits(span, within) for span in clean)

    def _measured_anew(self, spans: Sequence[Span]) -> "Speed":
        plain = [span for span in spans if not span.new_epochs]
        crossings = tuple(span for span in spans if span.new_epochs)
        if self.crossings and not crossings:
            crossings = (Span(self.between_epochs_s, 0, 1),)
        return replace(self, plain=joined(*plain) if plain else Span(), crossings=crossings)

    def _changed_to(self, spans: Sequence[Span]) -> "Speed":
        speed, units = self._measured_anew(spans), joined(*spans).units
        steps = Span(units * speed.step_s, units)
        # A first speed that held so briefly was only the warm-up.
        is_new = len(self.stretches) == 1 and self.whole.seconds < _CHANGE_LASTS_S
        earlier = () if is_new else self.stretches[-_RESTLESS_CHANGES:]
        speed = replace(
            speed,
            whole=steps if is_new else joined(self.whole, steps),
            stretches=(*earlier, steps),
            swing=None,
        )
        if len(earlier) < _RESTLESS_CHANGES or any(e.seconds > _RESTLESS_S for e in earlier):
            return speed
        paces = [each.seconds / each.units for each in speed.stretches]
        if paces in (sorted(paces), sorted(paces, reverse=True)):
            return speed
        mean = joined(*earlier)._replace(left_its_steps=False)
        return replace(speed, plain=mean, stretches=(mean,), swing=(min(paces), max(paces)))

    def _settled(self, span: Span) -> "Speed":
        """Add a span after which the speed was as before."""
        lost_s = self._lost_s(span)
        if self._fits(span):
            return self._with_usual(span)
        if lost_s < 0:  # The earlier epochs may have ended with something that was done only once.
            is_sooner = bool(span.new_epochs and self.plain.units)
            return replace(self, crossings=() if is_sooner else self.crossings)._with_usual(span)
        if span.paused_s > lost_s / 2:
            return self._with_stop(span, repeats_needed=2)
        if span.new_epochs:
            is_new = not self.crossings or lost_s <= _BRIEF_STOP_S * span.new_epochs
            return self._with_usual(span) if is_new else self._with_stop(span, repeats_needed=1)
        if span.left_its_steps:
            return self._with_stop(span, repeats_needed=int(self._is_unlike_the_others(lost_s)))
        if lost_s <= _BRIEF_STOP_S:
            is_one_of_many = len(self._usual_stops) > 2
            return self._with_stop(span, 0) if is_one_of_many else self._with_usual(span)
        return self._with_stop(span, repeats_needed=2 if span.idle_cpu_s > lost_s / 2 else 1)

    def _with_stop(self, span: Span, repeats_needed: int) -> "Speed":
        stops = (*self.stops, Stop(self._lost_s(span), self.done, repeats_needed))
        since = stops[0].at if len(stops) > _STOPS_KEPT else self.stops_since
        speed = replace(self, stops=stops[-_STOPS_KEPT:], stops_since=since)
        return speed._with_steps(Span(span.units * self.step_s, span.units))

    def _with_usual(self, span: Span) -> "Speed":
        if span.new_epochs:
            speed = replace(self, crossings=(*self.crossings, span)[-_CROSSINGS_KEPT:])
            return speed._with_steps(Span(span.units * speed.step_s, span.units))
        plain = joined(self.plain, span) if self.plain.units else span
        kept_s: float = _RESTLESS_CHANGES * _RESTLESS_S if self.swing else _REMEMBERED_S
        kept_s = max(kept_s, _REMEMBERED_UNITS * self.step_s)
        return replace(self, plain=plain.faded(kept_s))._with_steps(span)

    def _with_steps(self, span: Span) -> "Speed":
        *earlier, current = self.stretches
        stretches = (*earlier, joined(current, span))
        return replace(self, whole=joined(self.whole, span), stretches=stretches)
