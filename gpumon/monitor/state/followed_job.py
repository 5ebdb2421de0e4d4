"""This module follows one job from sample to sample, and reports what changes."""

from collections.abc import Sequence
from dataclasses import replace

from gpumon.analysis.endings.last_seen import LastSeen, last_seen, read_far_from_the_end
from gpumon.analysis.endings.results import with_result
from gpumon.analysis.live.conditions import job_conditions
from gpumon.analysis.live.gpu.card_shares import Listing
from gpumon.analysis.live.last_run import against_the_last_run
from gpumon.analysis.live.reads import awaits_its_cause, next_reads, with_reads_asked
from gpumon.analysis.live.results import LiveResults
from gpumon.analysis.live.snapshot import Read, Snapshot
from gpumon.analysis.live.update import with_a_new_cell, with_a_training_over, with_sample
from gpumon.model.hosts import Host
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.results import Fit
from gpumon.model.readings.samples import Sample
from gpumon.model.results.endings import Ending, Outcome
from gpumon.model.results.findings import Finding
from gpumon.model.results.series import progress_row
from gpumon.model.results.usage import GpuUse, Hold
from gpumon.model.results.verdicts import OUTAGE, RERUN, Assessment, Verdict
from gpumon.model.results.worsening import WORSENING
from gpumon.model.settings import Settings
from gpumon.model.wire.protocol import Outage
from gpumon.monitor.state.notebook import Notebook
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
_OUTLAST_A_RUN = (RERUN, WORSENING)


class FollowedJob:
    """`snapshot` and `view` exist from the first call of `take_sample` on."""

    snapshot: Snapshot
    view: JobView

    def __init__(self, host: Host) -> None:
        self._host = host
        self._is_new = True
        self.misses_left = _MISSES_TO_END
        """The job counts as gone once it has been missing from this many more samples."""
        self._results = LiveResults()
        self._notebook = Notebook()
        self._last_cell: JobView | None = None
        """This is the view with which a notebook's last training ended."""
        self._fault: Finding | None = None
        """This slowed down the notebook's current training."""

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
        if last_snapshot and before and before.assessment.id == OUTAGE:
            # No sample counts the time of an outage, so only the clock can tell the job's age.
            last_snapshot = last_snapshot._replace(ran_for_s=None)
        snapshot = with_sample(last_snapshot, reading, sample, listings, settings)
        if reading.job.is_notebook and self._notebook.has_begun_a_cell(snapshot):
            snapshot = with_a_new_cell(snapshot)
        reads = next_reads(snapshot)
        self.snapshot = with_reads_asked(snapshot, reads)
        self._is_new, self.misses_left = False, _MISSES_TO_END
        ended_cell = self._follow_the_notebook(title) if reading.job.is_notebook else None
        if not reading.job.is_notebook:
            self._results = self._results.after(reading.results)
        view = self.view = self._make_view(title)

        events: list[Event] = []
        view.timeline.note_verdict(snapshot.verdict)
        if before is None or before.assessment.verdict is not snapshot.verdict:
            view.timeline.backdate(snapshot.assessment.lasted_s)
            events.append(VerdictChanged(sample.time, view))
            if snapshot.verdict is Verdict.STALLED and view.cause:
                events.append(Explained(sample.time, view, (view.cause,)))
        if ended_cell and ended_cell.ending:
            view.timeline.add_ending(ended_cell.ending)
            events.append(JobEnded(sample.time, ended_cell, ended_cell.ending))
        return events + condition_changes(sample.time, before, view), reads

    def take_outage(self, outage: Outage) -> list[Event]:
        """Blank the job's readings, so that none is shown as current."""
        before, job = self.view, self.view.job
        before.timeline.add(outage.time, {})
        if self.misses_left > 0:
            self.misses_left = _MISSES_AFTER_AN_OUTAGE
        headline = f"No readings of {job.name}"
        self.view = replace(
            before,
            reading=JobReading(job, before.reading.pids, scheduler=before.reading.scheduler),
            use=GpuUse(Hold.UNKNOWN),
            card=None,
            assessment=Assessment(OUTAGE, headline, outage.reason, verdict=Verdict.UNKNOWN),
            conditions=(),
            progress=None,
        )
        events = condition_changes(outage.time, before, self.view)
        if before.assessment.verdict is not Verdict.UNKNOWN:
            events.append(VerdictChanged(outage.time, self.view))
        return events

    def take_ending(self, time: float, ending: Ending, last_values: tuple[Fit, ...]) -> list[Event]:
        before = self.view
        view = replace(before, reading=replace(before.reading, results=last_values))
        if before.is_between_runs:
            still_true = tuple(each for each in before.conditions if each.id in _OUTLAST_A_RUN)
            view = replace(view, conditions=still_true, ending=ending)
        else:
            self._results = self._results.after(last_values)
            view = self._ended(view, ending)
        assert view.ending
        before.timeline.add_ending(view.ending)
        self.view = replace(view, ended_at=ending.time)
        return [*condition_changes(time, before, self.view), JobEnded(time, self.view, view.ending)]

    def last_seen(self, xids: tuple[int, ...] = ()) -> LastSeen:
        if self.snapshot.reading.job.is_notebook:
            return self._notebook.last_seen(self.snapshot, xids)
        return last_seen(self.snapshot, -1, xids)

    def _ended(self, view: JobView, ending: Ending) -> JobView:
        """Return the view of a run that is over, which holds only what was seen."""
        snapshot, results = self.snapshot, self._results
        short_at = None
        if view.job.is_notebook and ending.outcome is Outcome.UNKNOWN:
            short_at = read_far_from_the_end(snapshot)
        ending = with_result(ending, results.result, results.worsening, short_at)
        seen, warning = snapshot.loop.seen, filter(None, [results.worsening])
        return replace(
            view,
            conditions=(*against_the_last_run(snapshot, is_over=True), *warning),
            ending=ending,
            progress=seen.as_shown if seen else None,
            seen=seen,
            results=results,
        )

    def _follow_the_notebook(self, title: str) -> JobView | None:
        """Return the last view of a training that has just ended, and get ready for the next."""
        snapshot, notebook = self.snapshot, self._notebook
        ending = notebook.follow(snapshot)
        if not (ending or notebook.is_training):
            return None
        self._results, self._last_cell = self._results.after(snapshot.reading.results), None
        self._fault = snapshot.cause or snapshot.quiet_check.fault or self._fault
        if ending is None or notebook.run is None:
            return None
        view = replace(self._make_view(title), cell_run=notebook.run._replace(is_over=False))
        self._last_cell = self._ended(view, ending)
        self.snapshot = with_a_training_over(snapshot, self._fault)
        self._results, self._fault = LiveResults(), None
        return self._last_cell

    def _make_view(self, title: str) -> JobView:
        snapshot = self.snapshot
        readings, progress = snapshot.readings, snapshot.progress
        use, gpus, row = readings.gpu.latest, readings.sample.gpus, readings.row
        if progress:  # It depends on the verdict, so it was not known when the row was added.
            counted = progress_row(progress)
            readings.window.timeline.fill_in(counted, readings.row_count)
            row = {**row, **counted}
        view = JobView(
            self._host,
            readings.reading,
            use,
            snapshot.assessment,
            use.card or max(gpus, key=lambda gpu: gpu.memory_total_mib or 0, default=None),
            readings.window.timeline,
            row,
            trains_with=snapshot.evidence.framework,
            ahead_s=readings.sample.clock_ahead_s,
            conditions=(*job_conditions(snapshot), *filter(None, [self._results.worsening])),
            progress=progress,
            seen=snapshot.loop.seen,
            throughput=snapshot.loop.throughput,
            own_title=title,
            cause=snapshot.cause,
            is_healthy=snapshot.is_healthy,
            is_refused=snapshot.evidence.is_refused or snapshot.loop.is_refused,
            awaits_its_cause=awaits_its_cause(snapshot),
            results=self._results,
            cell_run=self._notebook.run,
        )
        last = self._last_cell
        if last is None:
            return view
        own = (each for each in view.conditions if each.id not in _OUTLAST_A_RUN)
        return replace(
            view,
            conditions=(*own, *last.conditions),
            ending=last.ending,
            seen=last.seen,
            throughput=last.throughput,
            results=last.results,
        )
