"""This module works out when the GPU was idle, from the loop's stacks and the GPU's load.

The GPU is a queue. Calls return before their work ends, so the wait for that work lands on
whichever line next needs a result. That time is nobody's fault. Only idle time can be won back.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpumon.analysis.load import GpuLoad
from gpumon.analysis.stacks import RUNS_THE_MODEL, Activity
from gpumon.model.readings.gpus import Gpu, Throttle
from gpumon.model.settings import Thresholds
from gpumon.model.training.library import Phase

_PINNED_COPY_LINK_SHARE = 3 / 4
"""A copy from pinned memory reaches this share of the link. An H100 moved 48 of 63 GB/s."""
_ORDINARY_COPY_MIB_S = 8000
"""The CPU, and not the link, limits a copy from ordinary memory. An H100 showed this traffic."""
_LITTLE_POWER_SHARE = 0.45
"""Kernels which fill a card draw more of its power limit at full load (heuristic)."""
_AWAKE_POWER_SHARE = 0.25
"""A card draws up to about this much of its limit with its clocks up and next to nothing to do."""


class GpuSide(NamedTuple):
    """These are the readings of the job's GPU over the same seconds as the profile."""

    on_gpu: bool | None = None
    load: float | None = None
    underfed_below_percent: float = Thresholds.underfed_below_percent
    has_card: bool = True
    shared: bool = False
    """If this is set, `load` is the whole card's, and may be another program's work."""
    sharers: int = 1
    """This many programs work on the card, and `load` is judged against an even share."""
    card: Gpu | None = None
    pcie_mib_s: float | None = None
    """This is the mean traffic of the whole card."""
    least_pcie_mib_s: float = 0.0
    """This is the lowest of the readings behind that mean."""
    usual_load: float | None = None
    """This is the mean load over the last minutes, as far as the job has been watched."""
    cards: int = 1
    """The job holds this many cards."""
    loads_by_pid: Mapping[int, float] = {}
    """Where it holds several, this is the load of each process's own card."""

    @property
    def busy_share(self) -> float:
        """Return the share of the time in which the job's work ran, or queued behind another's."""
        return min(1.0, (self.load or 0) * self.sharers / 100)

    @property
    def is_busy(self) -> bool:
        """Return whether the load is high, and never one that could be underfed."""
        least = max(GpuLoad.BUSY, self.underfed_below_percent + GpuLoad.CLEARLY_ABOVE)
        return (self.load or 0) * self.sharers >= least

    @property
    def was_busy(self) -> bool:
        """Return whether the GPU is usually busy but not now, so that this may be only a pause."""
        return not self.is_busy and self._replace(load=self.usual_load).is_busy

    @property
    def is_starved(self) -> bool:
        return self.load is not None and self.load * self.sharers < self.underfed_below_percent

    @property
    def draws_little_power(self) -> bool:
        """Return whether the kernels leave most of the card unused, which the load cannot show."""
        card = self.card
        if card is None or not card.power_w or not card.power_limit_w or self.sharers > 1:
            return False
        # A card that is held back draws little for that reason.
        if any(each is not Throttle.CLOCK_SETTING for each in card.throttles or ()):
            return False
        usual = max(_LITTLE_POWER_SHARE * self.busy_share, _AWAKE_POWER_SHARE)
        return card.power_w < usual * card.power_limit_w

    @property
    def power_in_words(self) -> str | None:
        card = self.card
        if card is None or not card.power_w or not card.power_limit_w:
            return None
        return f"The card draws {card.power_w:.0f} of the {card.power_limit_w:.0f} W allowed."

    def copying_share(self, is_pinned: bool) -> float | None:
        """Return the share of the time that the PCIe traffic takes, or None if it is unknown."""
        limit = self.card.pcie_limit_mib_s if self.card else None
        if self.pcie_mib_s is None or not limit or self.shared or self.sharers > 1:
            return None
        rate = limit * _PINNED_COPY_LINK_SHARE
        return self.pcie_mib_s / (rate if is_pinned else min(rate, _ORDINARY_COPY_MIB_S))


def with_idle_time(activities: Sequence[Activity], busy_share: float) -> list[Activity]:
    """Return the same activities, each with the part of it in which the GPU was idle.

    The GPU's busy time goes first to the lines that wait for it, then to the step itself, and then
    to the lines that follow the step, which run while the GPU works off its queue.
    """
    last_steps = _last_step_lines(activities)
    turns: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for number, activity in enumerate(activities):
        turns[_turn_of(activity, last_steps)].append(number)
    result, busy_samples = list(activities), busy_share * len(activities)
    for _, numbers in sorted(turns.items()):
        covered = min(busy_samples, len(numbers))
        busy_samples -= covered
        for number in numbers:
            result[number] = result[number]._replace(idle=1 - covered / len(numbers))
    return result


def _last_step_lines(activities: Sequence[Activity]) -> dict[tuple[str, str], int]:
    """Return, for each of the user's functions, its last line that was seen to run the model."""
    lines: dict[tuple[str, str], int] = defaultdict(int)
    for activity in activities:
        if activity.phase in RUNS_THE_MODEL and activity.is_in_a_framework:
            for frame in activity.frames:
                if frame.is_users:
                    function = frame.file, frame.function
                    lines[function] = max(lines[function], frame.line)
    return lines


def _turn_of(activity: Activity, last_steps: dict[tuple[str, str], int]) -> tuple[int, ...]:
    """Return a key that sorts activities by how surely the GPU was working during them."""
    if activity.phase in RUNS_THE_MODEL:
        return (0, -1) if activity.waits_for_gpu else (1, 0)
    if activity.phase is Phase.OVERHEAD and not activity.waits_for_gpu:
        return 1, 1
    frame = next((f for f in activity.frames if (f.file, f.function) in last_steps), None)
    is_in_the_next_pass = frame is None or frame.line < last_steps[frame.file, frame.function]
    makes_data = activity.phase in (Phase.FETCH, Phase.OWN, Phase.COPY)
    place = (is_in_the_next_pass, frame.line if frame else 0, makes_data)
    return 0 if activity.waits_for_gpu else 2, *place
