"""Waking the app costs more than a sample does, so a sample that is no news can wait for more."""

from typing import Optional

from gpumon.model.readings.samples import Sample
from gpumon.model.wire.protocol import SAMPLES_AT_ONCE


class HeldSamples:
    def __init__(self) -> None:
        self._held: list[Sample] = []
        self._previous: Optional[Sample] = None

    def add(self, sample: Sample, may_hold: bool) -> list[Sample]:
        """Gives those that are to be sent now, oldest first."""
        previous, self._previous = self._previous, sample
        self._held.append(sample)
        has_room = len(self._held) < SAMPLES_AT_ONCE
        if may_hold and has_room and previous and not _is_news(sample, previous):
            return []
        return self.release()

    def release(self) -> list[Sample]:
        held, self._held = self._held, []
        return held


def _is_news(sample: Sample, previous: Sample) -> bool:
    ids, before = ([each.job.id for each in one.jobs] for one in (sample, previous))
    return (
        not ids  # Such samples are few already.
        or ids != before
        or sample.interval >= 2  # The machine slept, or is in trouble.
        or sample.driver != previous.driver
        or any(gpu.xids for gpu in sample.gpus)
        or any(reading.cell_end for reading in sample.jobs)
    )
