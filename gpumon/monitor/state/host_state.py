"""This module turns one host's samples into views and events. It does no I/O."""

from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field, replace

from gpumon.analysis.endings.last_seen import XID_WITHIN_S, LastSeen
from gpumon.analysis.endings.outcomes import ending_of, unknown_ending
from gpumon.analysis.live.conditions import CardSnapshot, card_conditions, card_with_sample
from gpumon.analysis.live.gpu.card_shares import Listing
from gpumon.analysis.live.snapshot import Read
from gpumon.analysis.live.update import ReadResult, with_result
from gpumon.model.hosts import Host
from gpumon.model.readings.exits import ExitReport
from gpumon.model.readings.gpus import Driver, DriverState
from gpumon.model.readings.jobs import Job
from gpumon.model.readings.results import Fit
from gpumon.model.readings.samples import Machine, Sample
from gpumon.model.results.arguments import differing_arguments
from gpumon.model.results.endings import Ending
from gpumon.model.results.past_samples import PastSamples, keep_sample
from gpumon.model.results.runs import EarlierRun, Run
from gpumon.model.results.series import CARD_GRAPHED, card_row
from gpumon.model.results.timeline import Timeline
from gpumon.model.settings import Settings
from gpumon.model.wire.protocol import Outage
from gpumon.monitor.log_reader import LOG_READER
from gpumon.monitor.state.followed_job import FollowedJob
from gpumon.monitor.state.views import (
    CardView,
    DriverChanged,
    Event,
    JobView,
    Sampled,
    condition_changes,
)

_ENDED_JOBS_KEPT = 8
"""This many ended jobs stay listed, about as many as fit in the sidebar."""
_ENDED_KEPT_S = 86_400
"""An ended job stays listed this long, so a night's endings are there the next day."""
_WORTH_KEEPING_S = 10
"""A shorter job that never trained is a passing script, and is not listed once it has ended."""
_JOBS_BETWEEN_PAUSES = 100
"""Judging pauses after this many jobs, about 20 ms, so the window can answer a click."""


@dataclass
class SampleResult:
    """This is all that follows from one sample, for the monitor to act on."""

    events: list[Event]
    new_jobs: list[JobView] = field(default_factory=list)
    new_runs: list[JobView] = field(default_factory=list)
    """These are the new jobs apart from notebooks, and the notebooks that have begun to train."""
    reads: list[tuple[JobView, Read]] = field(default_factory=list)
    gone: list[tuple[JobView, LastSeen]] = field(default_factory=list)
    """The endings of these jobs have yet to be found."""


class HostState:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.time: float | None = None
        self.watched_s = 0.0
        self.sample_number = 0
        """The latest sample has this number, which counts the seconds that samples have covered."""
        self.driver: Driver | None = None
        self.is_unreachable = False
        self.machine = Machine()
        self.machine_timeline = Timeline()
        self.ended: list[JobView] = []
        self.listed: dict[str, JobView] = {}
        """These jobs are known only from Slurm's queue."""
        self.cards: dict[str, CardView] = {}
        self._followed: dict[str, FollowedJob] = {}
        self._card_snapshots: dict[str, CardSnapshot] = {}
        self._xids: list[tuple[float, str, int]] = []
        self._cards_held: defaultdict[str, dict[str, int]] = defaultdict(dict)
        """Each job's cards are kept here, as uuid and index, since a lost one is not listed."""
        self._titles: dict[str, str] = {}
        """These add to a job's name the arguments that tell it from its namesakes."""
        self._given_titles: dict[str, str] = {}

    @property
    def jobs(self) -> dict[str, JobView]:
        return {job_id: each.view for job_id, each in self._followed.items()} | self.listed

    @property
    def is_calm(self) -> bool:
        """Return whether nothing is in doubt or in trouble, so that no alert is seconds away."""
        cards = (self._card_snapshots[uuid] for uuid, card in self.cards.items() if card.gpu)
        jobs_are_calm = all(followed.is_calm for followed in self._followed.values())
        return not self.is_unreachable and jobs_are_calm and all(card.is_calm for card in cards)

    @property
    def is_missing_a_job(self) -> bool:
        return not self.is_unreachable and any(each.may_be_gone for each in self._followed.values())

    def take_sample(
        self, sample: Sample, settings: Settings
    ) -> Generator[None, None, SampleResult]:
        """Judge each job and card. This yields wherever it may be paused."""
        self.time, self.machine, self.is_unreachable = sample.time, sample.machine, False
        self.watched_s += sample.interval
        self.sample_number += sample.seconds_covered
        result = SampleResult(self._note_driver(sample.time, sample.driver))
        if any(reading.job.id not in self._followed for reading in sample.jobs):
            self._tell_apart([reading.job for reading in sample.jobs])
        listings = [Listing(gpu, sample.machine.wsl) for gpu in sample.gpus]
        views = []
        for reading in sample.jobs:
            job_id = reading.job.id
            followed = self._followed.get(job_id) or FollowedJob(self.host)
            title = self._title_of(job_id)
            run_before = followed.view.cell_run if job_id in self._followed else None
            events, reads = followed.take_sample(reading, sample, listings, settings, title)
            run = followed.view.cell_run
            has_begun = run and (run_before is None or run.began != run_before.began)
            if has_begun or not (job_id in self._followed or reading.job.is_notebook):
                result.new_runs.append(followed.view)
            if job_id not in self._followed:
                self._followed[job_id] = followed
                self.ended = [view for view in self.ended if view.job.id != job_id]
                result.new_jobs.append(followed.view)
            for gpu in followed.snapshot.use.held:
                self._cards_held[job_id][gpu.uuid] = gpu.index
            result.events += events
            result.reads += [(followed.view, read) for read in reads]
            views.append(followed.view)
            if len(views) % _JOBS_BETWEEN_PAUSES == 0:
                yield
        result.gone = self._find_gone(sample)
        result.events += self._update_cards(sample)
        if self._followed:  # A recording is always of a job.
            cards = [self.cards[gpu.uuid].timeline for gpu in sample.gpus]
            jobs = [view.timeline for view in views]
            keep_sample(self.sample_number, sample, self.machine_timeline, cards, jobs)
        views += self.listed.values()
        result.events.append(Sampled(self.host, sample, tuple(views), tuple(self.cards.values())))
        return result

    def take_result(self, job_id: str, read: Read, result: ReadResult) -> None:
        followed = self._followed.get(job_id)
        if followed:
            followed.snapshot = with_result(followed.snapshot, read, result)

    def take_earlier_run(self, job_id: str, run: Run | None) -> None:
        followed = self._followed.get(job_id)
        if followed and run:
            earlier = EarlierRun(run.throughput, run.diagnosis)
            followed.snapshot = followed.snapshot._replace(earlier_run=earlier)

    def take_outage(self, outage: Outage) -> list[Event]:
        """Blank every reading, so that none is shown as current."""
        self.time, self.machine, self.is_unreachable = outage.time, Machine(), True
        driver = Driver(DriverState.FAILING, outage.reason) if outage.is_a_fault else None
        events = self._note_driver(outage.time, driver)
        self.machine_timeline.add(outage.time, {})
        for card in list(self.cards.values()):
            card.timeline.add(outage.time, {})
            events += self._show_card(outage.time, _blank(card))
        for followed in self._followed.values():
            events += followed.take_outage(outage)
        return events

    def take_ending(
        self, job_id: str, ending: Ending, last_values: tuple[Fit, ...] = ()
    ) -> list[Event]:
        followed = self._followed.get(job_id)
        if followed is None or followed.misses_left > 0:  # It has come back meanwhile.
            return []
        del self._followed[job_id]
        self._cards_held.pop(job_id, None)
        events = followed.take_ending(self.time or ending.time, ending, last_values)
        times = followed.view.timeline.times
        if times[-1] - times[0] >= _WORTH_KEEPING_S or ending.was_training:
            self.keep_ended([followed.view])
        return events

    def keep_ended(self, views: list[JobView]) -> None:
        self.ended = [*views, *self.ended][:_ENDED_JOBS_KEPT]

    def take_agent_left(self, exits: tuple[ExitReport, ...] = ()) -> list[Event]:
        events: list[Event] = []
        reports = {report.main.pid: report for report in exits}
        for job_id, followed in list(self._followed.items()):
            followed.misses_left = 0
            report, seen = reports.get(followed.view.job.pid), self._last_seen(followed)
            if report:
                ending = ending_of(report, seen, LOG_READER)
            else:
                ending = unknown_ending("Its machine was shut down.", seen, LOG_READER)
            events += self.take_ending(job_id, ending, report.results if report else ())
        return events

    def past_samples(self, view: JobView) -> PastSamples:
        cards = {uuid: card.timeline.excerpt() for uuid, card in self.cards.items()}
        return PastSamples(self.machine_timeline.excerpt(), cards, view.timeline.excerpt())

    def could_be_faster(self, job_id: str) -> bool:
        followed = self._followed.get(job_id)
        return followed is not None and followed.snapshot.quiet_check.fault is not None

    def rename(self, job_id: str, title: str) -> None:
        """Give a job the user's own title, or its own name back if the title is empty."""
        self._given_titles[job_id] = title
        followed = self._followed.get(job_id)
        if followed:
            followed.view = self._titled(followed.view)
        self.ended = [self._titled(view) for view in self.ended]

    def _tell_apart(self, sampled: list[Job]) -> None:
        listed = [view.job for view in (*self.ended, *self.jobs.values())]
        jobs = {job.id: job for job in (*listed, *sampled)}
        differing = differing_arguments([(job.name, job.arguments) for job in jobs.values()])
        pairs = zip(jobs.values(), differing, strict=True)
        self._titles = {job.id: f"{job.name} {text}" for job, text in pairs if text}
        self._given_titles = {key: text for key, text in self._given_titles.items() if key in jobs}
        self.ended = [self._titled(view) for view in self.ended]

    def _title_of(self, job_id: str) -> str:
        return self._given_titles.get(job_id) or self._titles.get(job_id, "")

    def _titled(self, view: JobView) -> JobView:
        return replace(view, own_title=self._title_of(view.job.id))

    def _note_driver(self, time: float, driver: Driver | None) -> list[Event]:
        previous, self.driver = self.driver, driver
        if driver is None or driver == previous:
            return []
        return [DriverChanged(time, self.host, driver)]

    def _find_gone(self, sample: Sample) -> list[tuple[JobView, LastSeen]]:
        self._xids = [each for each in self._xids if sample.time - each[0] < XID_WITHIN_S]
        self._xids += [(sample.time, gpu.uuid, xid) for gpu in sample.gpus for xid in gpu.xids]
        if self.ended and sample.time - (self.ended[-1].ended_at or 0) >= _ENDED_KEPT_S:
            self.ended.pop()
        gone = []
        for job_id in self._followed.keys() - {reading.job.id for reading in sample.jobs}:
            followed = self._followed[job_id]
            followed.misses_left -= 1
            if followed.misses_left == 0:
                gone.append((followed.view, self._last_seen(followed)))
        return gone

    def _last_seen(self, followed: FollowedJob) -> LastSeen:
        """Return a job's last facts, with the faults of the cards that it has held."""
        held = self._cards_held[followed.view.job.id]
        all_lost = self.driver.lost_cards if self.driver and held else ()
        lost = [card for card in all_lost if card.index in (None, *held.values())]
        xids = [xid for card in lost for xid in card.xids]
        xids += [xid for _, uuid, xid in self._xids if uuid in held]
        return replace(followed.last_seen(tuple(xids)), card_was_lost=bool(lost))

    def _update_cards(self, sample: Sample) -> list[Event]:
        count = sample.seconds_covered
        self.machine_timeline.add(sample.time, card_row(None, sample.machine), count)
        unread = self.cards.keys() - {gpu.uuid for gpu in sample.gpus}
        cards = [_blank(self.cards[uuid]) for uuid in unread]
        with_conditions = [each.view for each in self._followed.values() if each.view.conditions]
        for gpu in sample.gpus:
            snapshot = card_with_sample(self._card_snapshots.get(gpu.uuid), gpu, sample.interval)
            self._card_snapshots[gpu.uuid] = snapshot
            before = self.cards.get(gpu.uuid)
            holders = (job for job in with_conditions if gpu in job.use.held)
            cards.append(
                CardView(
                    host=self.host,
                    uuid=gpu.uuid,
                    name=gpu.short_name,
                    index=gpu.index,
                    gpu=gpu,
                    timeline=before.timeline if before else Timeline(CARD_GRAPHED),
                    conditions=card_conditions(snapshot),
                    conditions_of_jobs=tuple(each for job in holders for each in job.conditions),
                )
            )
        events: list[Event] = []
        for card in cards:
            card.timeline.add(sample.time, card_row(card.gpu, sample.machine), count)
            events += self._show_card(sample.time, card)
        return events

    def _show_card(self, time: float, card: CardView) -> list[Event]:
        before, self.cards[card.uuid] = self.cards.get(card.uuid), card
        return condition_changes(time, before, card)


def _blank(card: CardView) -> CardView:
    return replace(card, gpu=None, conditions=(), conditions_of_jobs=())
