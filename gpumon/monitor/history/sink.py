"""The history sink turns the monitor's events into updates of runs."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path

from gpumon.analysis.live.last_run import diagnosis_of
from gpumon.history.updates import RunUpdate
from gpumon.history.writer import HistoryWriter
from gpumon.hosts.kinds import host_named
from gpumon.model import units
from gpumon.model.readings.profiles import Pace
from gpumon.model.readings.samples import Sample
from gpumon.model.results.endings import Ending
from gpumon.model.results.findings import Finding
from gpumon.model.results.progress import StoredProgress
from gpumon.model.results.runs import REMOTE_USER, SLURM_JOB, Entry, Identity, Reading, StoredEnding
from gpumon.model.results.series import GPU_PERCENT, STORED
from gpumon.model.results.verdicts import RERUN, Verdict
from gpumon.model.settings import Settings
from gpumon.monitor.folders import data_folder
from gpumon.monitor.history.run_clock import RunClock, uptime
from gpumon.monitor.state.views import (
    AlertKind,
    AlertRaised,
    Event,
    Explained,
    JobEnded,
    JobView,
    OriginRead,
    PastRunEnded,
    Sampled,
    VerdictChanged,
)

_LONGEST_SAMPLE_S = 3
"""A late sample stands for at most this long, as the rest of its interval may be a gap."""
_DESCRIBE_EVERY_SAMPLES = 5
"""A run's environment is described only this often, as it seldom changes."""
_MOST_WAITING_READINGS = 600
"""A training's run reaches back at most this many seconds before it was known to be one."""
_WHOLE_CARD = "The whole card's, where the driver gave no figure for this job"


def history_path() -> Path:
    return data_folder() / "history.sqlite"


class HistorySink:
    def __init__(self, settings: Callable[[], Settings], complain: Callable[[str], None]) -> None:
        """Start the writer, which calls `complain` on its own thread."""
        self._settings = settings
        self._clocks: dict[tuple[str, int], RunClock] = {}
        self._comparisons: dict[tuple[str, int], tuple[str, str]] = {}
        self._before_a_run: dict[tuple[str, int], deque[Reading]] = {}
        """A notebook's readings wait here, as its cell is not known at once to be a training."""
        self.writer = HistoryWriter(
            history_path(), lambda: (settings().history_days, settings().history_mb), complain
        )
        self.writer.start()

    def close(self) -> None:
        self.writer.close()

    def send(self, events: Sequence[Event]) -> None:
        if not self._settings().keep_history:
            return
        updates = [each for event in events for each in self._updates_in(event)]
        for update in updates:  # Only now, as a sample's events come before the sample.
            clock = self._clocks.get(_process(update.job))
            if clock and update.entries:
                update.entries = [_placed(entry, clock) for entry in update.entries]
            if update.ended:
                self._clocks.pop(_process(update.job), None)
                self._comparisons.pop(_process(update.job), None)
            if host_named(update.job.host).is_real:
                self.writer.add(update)

    def _updates_in(self, event: Event) -> list[RunUpdate]:
        match event:
            case Sampled(_, sample, views, _):
                updates = [self._sampled(view, sample) for view in views if _is_sampled(view)]
                return [each for each in updates if each]
            case JobEnded(_, view) if view.is_between_runs or view.job.is_on_a_further_node:
                for known in (self._clocks, self._before_a_run):
                    known.pop(_process(view.identity), None)
            case VerdictChanged(_, view) | AlertRaised(_, view) | Explained(_, view) if (
                view.is_between_runs
            ):
                pass
            case VerdictChanged(time, view) | AlertRaised(time, view, AlertKind.VERDICT):
                kind = "alert" if isinstance(event, AlertRaised) else "verdict"
                return [RunUpdate(view.identity, entries=[_verdict(time, kind, view)])]
            case AlertRaised(time, view, AlertKind.CONDITION, condition):
                entry = Entry(time, "notice", condition.id, condition.headline, condition.details)
                return [RunUpdate(view.identity, entries=[entry])]
            case Explained(time, view, findings, report):
                entries = [
                    Entry(time, "finding", f.id, f.title, _where(f), f.fix.text if f.fix else "")
                    for f in findings
                ]
                # The speed over the whole run says more than that of these few seconds.
                is_timed = view.throughput is not None and view.throughput.steps_per_second
                pace = report.pace if report and not is_timed else None
                diagnosis = diagnosis_of(findings[0]) if report else None
                return [RunUpdate(view.identity, entries=entries, pace=pace, diagnosis=diagnosis)]
            case JobEnded(time, view, ending):
                return [self._of_the_view(view, _ended(view.identity, ending), time)]
            case PastRunEnded(job, ending, _, values):
                return [replace(_ended(job, ending), results=list(values))]
            case OriginRead(job, origin):
                return [RunUpdate(job, origin=origin)]
        return []

    def _sampled(self, view: JobView, sample: Sample) -> RunUpdate | None:
        process, now = _process(view.identity), uptime()
        clock = self._clocks.get(process)
        if clock is None:
            clock = self._clocks[process] = RunClock(sample.time, now)
            readings = [Reading(clock.second, 1, *_stored_values(view))]
        else:
            before = clock.second
            clock.advance(sample.time, sample.interval, now)
            readings = _readings(view, sample, before, clock.second)
        if view.is_between_runs:
            waiting = self._before_a_run.setdefault(process, deque(maxlen=_MOST_WAITING_READINGS))
            waiting.extend(readings)
            return None
        is_due = clock.samples % _DESCRIBE_EVERY_SAMPLES == 0 or process in self._before_a_run
        update = RunUpdate(view.identity, _environment(view, sample) if is_due else {}, readings)
        update.leap_s = clock.leap_s
        return self._of_the_view(view, update, sample.time)

    def _of_the_view(self, view: JobView, update: RunUpdate, time: float) -> RunUpdate:
        process = _process(view.identity)
        waiting = self._before_a_run.pop(process, None)
        if waiting and view.cell_run:
            began = min(view.cell_run.began, waiting[-1].time)
            update.readings[:0] = [each for each in waiting if each.time >= began]
            update.entries.insert(0, _verdict(time, "verdict", view))
        update.arguments, update.results = view.job.arguments, list(view.reading.results)
        update.progress = _progress(view)
        if view.reading.scheduler:
            update.environment[SLURM_JOB] = view.reading.scheduler.job_id
        if view.throughput and view.throughput.steps_per_second:
            size = view.throughput.batch_size or (view.seen.batch_size if view.seen else None)
            update.pace = Pace(view.throughput.steps_per_second, batch_size=size)
        elif view.seen:
            update.pace = Pace(batch_size=view.seen.batch_size)
        said = next(((c.headline, c.details) for c in view.conditions if c.id == RERUN), ("", ""))
        if said != self._comparisons.get(process, ("", "")):  # It gets better as the run goes on.
            self._comparisons[process] = said
            update.entries.append(Entry(time, "comparison", RERUN, *said))
        return update


def _is_sampled(view: JobView) -> bool:
    """Return whether a job's samples are kept. A run over several nodes has its first node's."""
    return view.job.is_a_process and not view.job.is_on_a_further_node


def _verdict(time: float, kind: str, view: JobView) -> Entry:
    found = view.assessment
    words = (found.verdict.value, found.headline, found.reason, found.advice)
    return Entry(time, kind, *words, found.lasted_s)


def _progress(view: JobView) -> StoredProgress | None:
    return StoredProgress(view.seen, view.throughput) if view.seen else None


def _process(job: Identity) -> tuple[str, int]:
    return job.host, job.pid


def _placed(entry: Entry, clock: RunClock) -> Entry:
    """Move an entry onto the run's clock. An ending keeps the time that the user was told."""
    return entry if entry.kind == "ending" else replace(entry, time=clock.place(entry.time))


def _readings(view: JobView, sample: Sample, before: int, second: int) -> list[Reading]:
    """Return a reading for each second that the sample covers, after the second `before`."""
    values, count = _stored_values(view), sample.seconds_covered
    if count == 1:
        return [Reading(second, min(max(round(sample.interval), 1), _LONGEST_SAMPLE_S), *values)]
    first = before + 1 if second - before <= count + 1 else second - count + 1
    return [Reading(each, 1, *values) for each in range(first, second + 1)]


def _stored_values(view: JobView) -> list[float | None]:
    row = view.row
    if view.assessment.verdict is Verdict.IDLE and view.use.load_is_card_wide:
        row = {**row, GPU_PERCENT: None}  # That is somebody else's load.
    return [row.get(series) for series in STORED]


def _ended(job: Identity, ending: Ending) -> RunUpdate:
    words = (ending.outcome.value, ending.headline, ending.reason, ending.advice)
    stored = StoredEnding(
        **{each.name: getattr(ending, each.name) for each in fields(StoredEnding)}
    )
    entries = [Entry(ending.time, "ending", *words)]
    return RunUpdate(job, entries=entries, ended=True, ending=stored)


def _where(finding: Finding) -> str:
    share = f"{units.percent(finding.share * 100)} of the time" if finding.share else None
    at = finding.location
    return ", at ".join(filter(None, (share, f"{at.in_words}: {at.source}" if at else None)))


def _environment(view: JobView, sample: Sample) -> dict[str, str]:
    machine, frameworks = sample.machine, view.job.frameworks
    named = {
        **{each.name.value: each.version for each in frameworks},
        "Environment": frameworks[0].environment if frameworks else None,
        "Card": view.card and view.card.name,
        "Driver": sample.driver and sample.driver.version,
        "System": "Windows" if machine.windows else "WSL" if machine.wsl else "Linux",
        "CPU cores": machine.cpu_count,
        REMOTE_USER: not view.host.is_local and machine.user,
        "GPU load": view.use.load_is_card_wide and _WHOLE_CARD,
        "GPU memory": view.use.memory_is_card_wide and _WHOLE_CARD,
    }
    return {name: str(value) for name, value in named.items() if value}
