"""This module follows one job from sample to sample, and reports what changes."""

from collections.abc import Sequence
from dataclasses import replace

from gpumon.analysis.endings.last_seen import READINGS_LAG_S, LastSeen, cell_seems_over, last_seen
from gpumon.analysis.endings.outcomes import ending_of_cell
from gpumon.analysis.live.conditions import job_conditions
from gpumon.analysis.live.gpu.card_shares import Listing
from gpumon.analysis.live.reads import awaits_its_cause, next_reads, with_reads_asked
from gpumon.analysis.live.snapshot import Read, Snapshot
from gpumon.analysis.live.update import with_sample
from gpumon.model.hosts import Host
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Sample
from gpumon.model.results.endings import Ending
from gpumon.model.results.series import progress_row
from gpumon.model.results.usage import GpuUse, Hold
from gpumon.model.results.verdicts import RERUN, Assessment, Verdict
from gpumon.model.settings import Settings
from gpumon.model.wire.protocol import Outage
from gpumon.monitor.log_reader import LOG_READER
from gpumon.monitor.state.views import (
    Event,
    Explained,
    JobEnded,
    JobView,
    VerdictChanged,
    condition_changes,
)

_MISSES_TO_END = 2
"""A job has ended once this many samples miss it. One miss may be a failed read."""
_MISSES_AFTER_AN_OUTAGE = 8
"""After an outage it gets this many, as a restarted agent's driver starts slowly."""


class FollowedJob:
    """`snapshot` and `view` exist from the first call of `take_sample` on."""

    snapshot: Snapshot
    view: JobView

    def __init__(self, host: Host) -> None:
        self._host = host
        self._is_new = True
        self.misses_left = _MISSES_TO_END
        """The job counts as gone once it has been missing from this many more samples."""
        self._cell_began = -1.0
        """Any training after this age of the job belongs to a notebook's current cell."""
        self._cell_ending: Ending | None = None

    @property
    def is_calm(self) -> bool:
        return self.misses_left == _MISSES_TO_END and self.snapshot.is_calm

    @property
    def may_be_gone(self) -> bool:
        return 0 < self.misses_left < _MISSES_TO_END

    def take_sample(
        self,
        reading: JobReading,
        sample: Sample,
        listings: Sequence[Listing],
        settings: Settings,
        title: str,
    ) -> tuple[list[Event], list[Read]]:
        """Judge the job, and return what has changed and what to ask the agent next."""
        last_snapshot, before = (None, None) if self._is_new else (self.snapshot, self.view)
        snapshot = with_sample(last_snapshot, reading, sample, listings, settings)
        reads = next_reads(snapshot)
        self.snapshot = with_reads_asked(snapshot, reads)
        self._is_new, self.misses_left = False, _MISSES_TO_END
        cell_ending = self._end_of_a_training_cell() if reading.job.is_notebook else None
        if cell_ending:
            self.snapshot = self.snapshot._replace(loop=self.snapshot.loop.ended())
        view = self.view = self._make_view(title)

        events: list[Event] = []
        view.timeline.note_verdict(snapshot.verdict)
        if before is None or before.assessment.verdict is not snapshot.verdict:
            view.timeline.backdate(snapshot.assessment.lasted_s)
            events.append(VerdictChanged(sample.time, view))
            if snapshot.verdict is Verdict.STALLED and view.cause:
                events.append(Explained(sample.time, view, (view.cause,)))
        if cell_ending:
            view.timeline.add_ending(cell_ending)
            events.append(JobEnded(sample.time, view, cell_ending))
        return events + condition_changes(sample.time, before, view), reads

    def take_outage(self, outage: Outage) -> list[Event]:
        """Blank the job's readings, so that none is shown as current."""
        before, job = self.view, self.view.job
        before.timeline.add(outage.time, {})
        # No sample will count the time of the outage, so only the clock can tell the job's age.
        self.snapshot = self.snapshot._replace(ran_for_s=None)
        if self.misses_left > 0:
            self.misses_left = _MISSES_AFTER_AN_OUTAGE
        headline = f"No readings of {job.name}"
        self.view = replace(
            before,
            reading=JobReading(job, before.reading.pids),
            use=GpuUse(Hold.UNKNOWN),
            card=None,
            assessment=Assessment("outage", headline, outage.reason, verdict=Verdict.UNKNOWN),
            conditions=(),
            progress=None,
        )
        events = condition_changes(outage.time, before, self.view)
        if before.assessment.verdict is not Verdict.UNKNOWN:
            events.append(VerdictChanged(outage.time, self.view))
        return events

    def take_ending(self, time: float, ending: Ending) -> list[Event]:
        before = self.view
        before.timeline.add_ending(ending)
        still_true = tuple(each for each in before.conditions if each.id == RERUN)
        seen = self.snapshot.loop.seen
        self.view = replace(
            before,
            ended_at=ending.time,
            conditions=still_true,
            ending=ending,
            progress=seen.as_shown if seen else None,
            seen=seen,
        )
        return [*condition_changes(time, before, self.view), JobEnded(time, self.view, ending)]

    def last_seen(self, xids: tuple[int, ...] = ()) -> LastSeen:
        return last_seen(self.snapshot, self._cell_began, xids)

    def _make_view(self, title: str) -> JobView:
        snapshot = self.snapshot
        readings, progress = snapshot.readings, snapshot.progress
        use, gpus, row = readings.gpu.latest, readings.sample.gpus, readings.row
        if progress:  # It depends on the verdict, so it was not known when the row was added.
            counted = progress_row(progress)
            readings.window.timeline.fill_in(counted, readings.row_count)
            row = {**row, **counted}
        return JobView(
            self._host,
            readings.reading,
            use,
            snapshot.assessment,
            use.card or max(gpus, key=lambda gpu: gpu.memory_total_mib or 0, default=None),
            readings.window.timeline,
            row,
            trains_with=snapshot.evidence.framework,
            ahead_s=readings.sample.clock_ahead_s,
            ending=self._cell_ending,
            conditions=job_conditions(snapshot),
            progress=progress,
            seen=snapshot.loop.seen,
            throughput=snapshot.loop.throughput,
            own_title=title,
            cause=snapshot.cause,
            is_healthy=snapshot.is_healthy,
            is_refused=snapshot.evidence.is_refused or snapshot.loop.is_refused,
            awaits_its_cause=awaits_its_cause(snapshot),
        )

    def _end_of_a_training_cell(self) -> Ending | None:
        snapshot, cell = self.snapshot, self.snapshot.reading.cell_end
        if cell is None and not cell_seems_over(snapshot, self._cell_began):
            return None
        if cell:  # It ended at some time during the latest sample.
            began = snapshot.age - cell.seconds - snapshot.sample.seconds_covered
        else:
            began = snapshot.stretch.began - 1
        began = max(began, self._cell_began)
        ran_for_s = (snapshot.stretch.last_at or began) - began
        seen = replace(last_seen(snapshot, began), ran_for_s=ran_for_s)
        ending = ending_of_cell(cell, seen, LOG_READER)
        self._cell_began = snapshot.age + READINGS_LAG_S
        if not ending.was_training:
            return None
        self._cell_ending = ending
        return ending
