"""Turns one host's samples into views and events. Does no I/O."""

from collections.abc import Generator
from dataclasses import dataclass, replace

from gpumon.analysis.endings.last_seen import LastSeen, cell_seems_over, last_seen
from gpumon.analysis.endings.outcomes import ending_of_cell, unknown_ending
from gpumon.analysis.live.conditions import (
    CardSnapshot,
    card_conditions,
    card_with_sample,
    job_conditions,
)
from gpumon.analysis.live.gpu.card_shares import Listing
from gpumon.analysis.live.reads import awaits_its_cause, next_reads, with_reads_asked
from gpumon.analysis.live.snapshot import Read, Snapshot
from gpumon.analysis.live.update import ReadResult, with_result, with_sample
from gpumon.analysis.thresholds import Endings
from gpumon.model.hosts import Host
from gpumon.model.readings.gpus import Driver, DriverState
from gpumon.model.readings.jobs import JobReading
from gpumon.model.readings.samples import Machine, Sample
from gpumon.model.results.endings import Ending
from gpumon.model.results.runs import Run
from gpumon.model.results.series import CARD_GRAPHED, card_readings, job_readings
from gpumon.model.results.usage import GpuUse, Hold
from gpumon.model.results.verdicts import RERUN, Assessment, Verdict
from gpumon.model.settings import Settings
from gpumon.model.wire.protocol import RESTING_SAMPLE_EVERY_S, Outage
from gpumon.monitor.log_reader import LOG_READER
from gpumon.monitor.state.timeline import Timeline
from gpumon.monitor.state.titles import Titles
from gpumon.monitor.state.views import (
    CardView,
    ConditionChanged,
    DriverChanged,
    Event,
    JobEnded,
    JobView,
    Sampled,
    VerdictChanged,
)

_ENDED_JOBS_KEPT = 8
_ENDED_KEPT_S = 86_400
_WORTH_KEEPING_S = 10
_JOBS_BETWEEN_PAUSES = 100
_SAMPLES_MISSING_TO_END = 2
_SAMPLES_TO_FIND_AGAIN = 8


@dataclass
class _Followed:
    snapshot: Snapshot
    timeline: Timeline
    samples_left: int = _SAMPLES_MISSING_TO_END
    cell_began: float = -1.0
    """The job's age, after which any training belongs to a notebook's current cell."""
    cell_ending: Ending | None = None
    is_after_outage: bool = False


class HostState:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.time: float | None = None
        self.driver: Driver | None = None
        self.is_out = False
        """Its agent cannot be reached."""
        self.machine = Machine()
        self.machine_timeline = Timeline()
        self.jobs: dict[str, JobView] = {}
        self.ended: list[JobView] = []
        self.cards: dict[str, CardView] = {}
        self.reads_to_start: list[tuple[JobView, Read]] = []
        """Those that the latest sample called for."""
        self.endings_to_find: list[tuple[JobView, LastSeen]] = []
        """Of the jobs that the latest sample showed to be gone."""
        self.new_jobs: list[JobView] = []
        self.watched_s = 0.0
        self.titles = Titles()
        self._xids: list[tuple[float, str, int]] = []
        self._followed: dict[str, _Followed] = {}
        self._card_snapshots: dict[str, CardSnapshot] = {}

    @property
    def is_calm(self) -> bool:
        """No job is in doubt, in trouble or ending, so no alert can be seconds away."""
        return not self.is_out and all(
            each.samples_left == _SAMPLES_MISSING_TO_END
            and (each.snapshot.is_healthy or each.snapshot.verdict is Verdict.IDLE)
            for each in self._followed.values()
        )

    def take_sample(self, sample: Sample, settings: Settings) -> Generator[None, None, list[Event]]:
        """Yields where it can be paused."""
        self.time, self.machine, self.is_out = sample.time, sample.machine, False
        self.reads_to_start, self.endings_to_find, self.new_jobs = [], [], []
        self.watched_s += sample.interval
        self._xids = [each for each in self._xids if sample.time - each[0] < Endings.XID_WITHIN_S]
        self._xids += [(sample.time, gpu.uuid, xid) for gpu in sample.gpus for xid in gpu.xids]
        events = self._note_driver(sample.time, sample.driver)
        listings = [Listing(gpu, sample.machine.wsl) for gpu in sample.gpus]
        if any(reading.job.id not in self._followed for reading in sample.jobs):
            known = [view.job for view in (*self.ended, *self.jobs.values())]
            known += [reading.job for reading in sample.jobs]
            self.titles.tell_apart(list({job.id: job for job in known}.values()))
            self._retitle()
        for count, reading in enumerate(sample.jobs, 1):
            events += self._update_job(reading, sample, listings, settings)
            if count % _JOBS_BETWEEN_PAUSES == 0:
                yield
        self._note_missing_jobs(sample)
        events += self._update_cards(sample)
        jobs = tuple(self.jobs[reading.job.id] for reading in sample.jobs)
        return [*events, Sampled(self.host, sample, jobs, tuple(self.cards.values()))]

    def take_result(self, job_id: str, read: Read, result: ReadResult) -> None:
        if followed := self._followed.get(job_id):
            followed.snapshot = with_result(followed.snapshot, read, result)

    def could_be_faster(self, job_id: str) -> bool:
        followed = self._followed.get(job_id)
        return followed is not None and followed.snapshot.quiet_check.fault is not None

    def take_earlier_run(self, job_id: str, run: Run | None) -> None:
        if followed := self._followed.get(job_id):
            followed.snapshot = followed.snapshot._replace(earlier_run=run)

    def rename(self, job_id: str, title: str) -> None:
        """An empty title gives it its own name back."""
        self.titles.given[job_id] = title
        if view := self.jobs.get(job_id):
            self.jobs[job_id] = replace(view, own_title=self.titles.of(view.job))
        self._retitle()

    def _retitle(self) -> None:
        self.ended = [replace(view, own_title=self.titles.of(view.job)) for view in self.ended]

    def take_outage(self, outage: Outage) -> list[Event]:
        """Blanks every reading, so that none is shown as current."""
        self.time, self.machine, self.is_out = outage.time, Machine(), True
        events = self._note_driver(outage.time, Driver(DriverState.FAILING, outage.reason))
        for card in list(self.cards.values()):
            card.timeline.add(outage.time, {})
            events += self._show_card(outage.time, _blank(card))
        self.machine_timeline.add(outage.time, {})
        for job_id, view in self.jobs.items():
            view.timeline.add(outage.time, {})
            followed = self._followed[job_id]
            followed.is_after_outage = True
            if followed.samples_left > 0:
                followed.samples_left = _SAMPLES_TO_FIND_AGAIN
            headline = f"No readings of {view.job.name}"
            self.jobs[job_id] = replace(
                view,
                reading=JobReading(view.job, view.reading.pids),
                use=GpuUse(Hold.UNKNOWN),
                card=None,
                assessment=Assessment("outage", headline, outage.reason, verdict=Verdict.UNKNOWN),
                conditions=(),
                progress=None,
            )
            events += _changes(outage.time, view, self.jobs[job_id])
            if view.assessment.verdict is not Verdict.UNKNOWN:
                events.append(VerdictChanged(outage.time, self.jobs[job_id]))
        return events

    def take_ending(self, job_id: str, ending: Ending) -> list[Event]:
        followed = self._followed.get(job_id)
        if followed is None or followed.samples_left > 0:  # It has come back meanwhile.
            return []
        del self._followed[job_id]
        view, time = self.jobs.pop(job_id), self.time or ending.time
        times = view.timeline.times
        view.timeline.add_ending(ending)
        still_true = tuple(each for each in view.conditions if each.id == RERUN)
        ended = replace(view, ended_at=ending.time, conditions=still_true, ending=ending)
        if times[-1] - times[0] >= _WORTH_KEEPING_S or ending.was_training:
            self.ended = [ended, *self.ended][:_ENDED_JOBS_KEPT]
        return [*_changes(time, view, ended), JobEnded(time, ended, ending)]

    def take_agent_left(self) -> list[Event]:
        events: list[Event] = []
        for job_id, followed in list(self._followed.items()):
            followed.samples_left = 0
            seen = last_seen(followed.snapshot, followed.cell_began)
            ending = unknown_ending("Its machine was shut down.", seen, LOG_READER)
            events += self.take_ending(job_id, ending)
        return events

    def _note_driver(self, time: float, driver: Driver | None) -> list[Event]:
        previous, self.driver = self.driver, driver
        if driver is None or driver == previous:
            return []
        return [DriverChanged(time, self.host, driver)]

    def _update_job(
        self, reading: JobReading, sample: Sample, listings: list[Listing], settings: Settings
    ) -> list[Event]:
        job_id = reading.job.id
        known, before = self._followed.get(job_id), self.jobs.get(job_id)
        if known is None:
            self.ended = [view for view in self.ended if view.job.id != job_id]
        elif known.is_after_outage:  # No sample counted that time, so only the clock can tell.
            known.snapshot, known.is_after_outage = known.snapshot._replace(ran_for_s=None), False
        snapshot = with_sample(
            known.snapshot if known else None, reading, sample, listings, settings
        )
        reads = next_reads(snapshot)
        snapshot = with_reads_asked(snapshot, reads)
        followed = self._followed[job_id] = known or _Followed(snapshot, Timeline())
        followed.snapshot, followed.samples_left = snapshot, _SAMPLES_MISSING_TO_END
        timeline = followed.timeline
        if reading.job.known_to_train:  # A table's rows may be further apart than live samples.
            timeline.reach_s = 1.5 * (snapshot.usual_interval or 1)
        cell_ending = _note_cell_ending(followed) if reading.job.is_notebook else None

        view = self.jobs[job_id] = self._view_of(snapshot, timeline, followed.cell_ending)
        self.new_jobs += [view] * (known is None)
        self.reads_to_start += [(view, read) for read in reads]
        timeline.add(
            sample.time, job_readings(reading, view.use, sample, view.progress), snapshot.verdict
        )
        events: list[Event] = []
        if before is None or before.assessment.verdict is not snapshot.verdict:
            timeline.backdate(snapshot.assessment.lasted_s)
            events.append(VerdictChanged(sample.time, view))
        if cell_ending:
            timeline.add_ending(cell_ending)
            events.append(JobEnded(sample.time, view, cell_ending))
        return events + _changes(sample.time, before, view)

    def _view_of(self, snapshot: Snapshot, timeline: Timeline, ending: Ending | None) -> JobView:
        use, gpus = snapshot.gpu.latest, snapshot.sample.gpus
        return JobView(
            self.host,
            snapshot.reading,
            use,
            snapshot.assessment,
            use.card or max(gpus, key=lambda gpu: gpu.memory_total_mib or 0, default=None),
            timeline,
            trains_with=snapshot.evidence.framework,
            ahead_s=snapshot.sample.clock_ahead_s,
            ending=ending,
            conditions=job_conditions(snapshot),
            progress=snapshot.progress,
            usual_steps_per_second=snapshot.loop.usual_steps_per_second,
            own_title=self.titles.of(snapshot.reading.job),
            cause=snapshot.cause,
            is_healthy=snapshot.is_healthy,
            is_refused=snapshot.evidence.is_refused or snapshot.loop.is_refused,
            awaits_its_cause=awaits_its_cause(snapshot),
        )

    def _note_missing_jobs(self, sample: Sample) -> None:
        for job_id in self.jobs.keys() - {reading.job.id for reading in sample.jobs}:
            followed, view = self._followed[job_id], self.jobs[job_id]
            followed.samples_left -= 1
            if followed.samples_left == 0:
                held = {gpu.uuid for gpu in followed.snapshot.use.held}
                xids = tuple(xid for _, uuid, xid in self._xids if uuid in held)
                seen = last_seen(followed.snapshot, followed.cell_began, xids)
                self.endings_to_find.append((view, seen))
        if self.ended and sample.time - (self.ended[-1].ended_at or 0) >= _ENDED_KEPT_S:
            self.ended.pop()

    def _update_cards(self, sample: Sample) -> list[Event]:
        # With no job, samples can be some seconds apart, and each stands for all of them.
        seconds = round(sample.interval) if sample.interval <= RESTING_SAMPLE_EVERY_S + 1 else 1
        self.machine_timeline.add_for(seconds, sample.time, card_readings(None, sample.machine))
        cards = {uuid: _blank(card) for uuid, card in self.cards.items()}
        for gpu in sample.gpus:
            snapshot = card_with_sample(self._card_snapshots.get(gpu.uuid), gpu, sample.interval)
            self._card_snapshots[gpu.uuid] = snapshot
            holders = (job for job in self.jobs.values() if job.conditions and gpu in job.use.held)
            cards[gpu.uuid] = CardView(
                host=self.host,
                uuid=gpu.uuid,
                name=gpu.short_name,
                index=gpu.index,
                gpu=gpu,
                timeline=cards[gpu.uuid].timeline if gpu.uuid in cards else Timeline(CARD_GRAPHED),
                conditions=card_conditions(snapshot),
                conditions_of_jobs=tuple(each for job in holders for each in job.conditions),
            )
        events: list[Event] = []
        for card in cards.values():
            card.timeline.add_for(seconds, sample.time, card_readings(card.gpu, sample.machine))
            events += self._show_card(sample.time, card)
        return events

    def _show_card(self, time: float, card: CardView) -> list[Event]:
        before, self.cards[card.uuid] = self.cards.get(card.uuid), card
        return _changes(time, before, card)


def _blank(card: CardView) -> CardView:
    return replace(card, gpu=None, conditions=(), conditions_of_jobs=())


def _note_cell_ending(followed: _Followed) -> Ending | None:
    """Only a cell that trained has one."""
    snapshot, cell = followed.snapshot, followed.snapshot.reading.cell_end
    if cell is None and not cell_seems_over(snapshot, followed.cell_began):
        return None
    began = snapshot.age - cell.seconds - 1 if cell else snapshot.training_began - 1
    began = max(began, followed.cell_began)
    seen = replace(last_seen(snapshot, began), ran_for_s=(snapshot.trained_at or began) - began)
    ending = ending_of_cell(cell, seen, LOG_READER)
    followed.cell_began = snapshot.age + Endings.READINGS_LAG_S
    if not ending.was_training:
        return None
    followed.cell_ending = ending
    return ending


def _changes(
    time: float, before: JobView | CardView | None, now: JobView | CardView
) -> list[Event]:
    old = {each.id: each for each in before.conditions} if before else {}
    new = {each.id: each for each in now.conditions}
    cleared = [ConditionChanged(time, now, old[name], False) for name in old if name not in new]
    raised = [ConditionChanged(time, now, new[name], True) for name in new if name not in old]
    return [*cleared, *raised]
