"""A run is the record of one job in the history."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Optional, Union

from gpumon.model.readings.origins import Origin
from gpumon.model.readings.results import Curve
from gpumon.model.results.endings import Outcome
from gpumon.model.results.findings import Gain
from gpumon.model.results.metrics import Result
from gpumon.model.results.progress import RunProgress, SeenProgress, StoredProgress, Throughput
from gpumon.model.results.series import STORED, Series
from gpumon.model.results.verdicts import Band, Verdict
from gpumon.model.source_lines import Location

REMOTE_USER = "User"
"""This key of a run's environment holds the remote user's name, so that a report can omit it."""
SLURM_JOB = "Slurm job"
"""This key of a run's environment holds the id of its Slurm job."""
_JITTER_S = 3
"""A reading that is later than this marks a gap. Less is only a busy machine (heuristic)."""
_MAY_BE_IN_STEPS = "An earlier release said so, and may have compared steps of different sizes."
_POSITIONS = {series: position for position, series in enumerate(STORED, start=2)}


class Reading(tuple[Any, ...]):
    """A reading is one sample of a run: its time, its seconds, and each stored series' value.

    After thinning, one reading stands for several samples.
    """

    __slots__ = ()

    def __new__(cls, time: int, seconds: int, *values: Optional[float]) -> "Reading":
        missing = (None,) * (len(STORED) - len(values))
        return super().__new__(cls, (time, seconds, *values, *missing))

    @property
    def time(self) -> int:
        return int(self[0])

    @property
    def seconds(self) -> int:
        return int(self[1])

    def of(self, series: Series) -> Optional[float]:
        value: Optional[float] = self[_POSITIONS[series]]
        return value


@dataclass(frozen=True)
class Entry:
    """An entry records a verdict, an alert, a finding, a notice, a comparison or an ending."""

    time: float
    kind: str
    name: str
    """The name is an id, such as that of the verdict or the finding."""
    headline: str
    text: str = ""
    advice: str = ""
    lasted_s: float = 0.0
    """A verdict's evidence reaches back this far."""


class Identity(NamedTuple):
    host: str
    pid: int
    started: float
    """The start time is by the clock of the job's own machine."""
    name: str
    script: str
    part: int = 0
    """Each training in a notebook is a run. This is its cell's execution count, or if that is not
    known the negative of the second at which it began."""

    @property
    def name_with_its_cell(self) -> str:
        return f"{self.name} [{self.part}]" if self.part > 0 else self.name


@dataclass(frozen=True)
class StoredEnding:
    outcome: Outcome
    time: float
    headline: str
    reason: str
    advice: str = ""
    exit_code: Optional[int] = None
    signal: Optional[str] = None
    cause: Optional[str] = None
    error: Optional[str] = None
    location: Optional[Location] = None
    was_training: bool = False
    lasted_s: float = 0.0
    """This counts from the job's start, which gpumon may not have seen."""
    companion_would_tell: bool = False
    arguments: tuple[tuple[str, ...], ...] = ()

    @property
    def calls_for_the_companion(self) -> bool:
        """Return whether it would have told more. Release 0.2 stored only the lack of an error."""
        return self.companion_would_tell or (self.cause == "script-error" and self.error is None)


@dataclass(frozen=True)
class Diagnosis:
    """A diagnosis is the main fault that was last found in a run."""

    id: str
    title: str
    gain: Optional[Gain] = None


class EarlierRun(NamedTuple):
    """A running job is compared with this much of the run before it."""

    throughput: Throughput
    diagnosis: Optional[Diagnosis]


@dataclass(frozen=True)
class Run:
    id: int
    job: Identity
    first_seen: int
    last_seen: int
    ended: bool
    environment: dict[str, str]
    alert: Optional[str]
    """This is the verdict that last raised an alert."""
    gpu_seconds: float
    """The GPU's load was known for this long."""
    worked_seconds: float
    energy_wh: Optional[float]
    peak_gpu_memory_mib: Optional[float]
    peak_ram_mib: Optional[float]
    steps_per_second: Optional[float]
    batch_size: Optional[int]
    ending: Optional[StoredEnding] = None
    """Up to release 0.2 a notebook was one run, with the ending of its last training cell."""
    diagnosis: Optional[Diagnosis] = None
    progress: Union[StoredProgress, RunProgress, None] = None
    """Releases up to 0.2 stored their last estimate, where later ones store what was seen."""
    arguments: tuple[str, ...] = ()
    title: str = ""
    """The title is a name that the user gave the run."""
    note: str = ""
    skipped_s: int = 0
    """The clock leapt ahead by this much during the run."""
    result: Optional[Result] = None
    version: int = 0
    """This counts the different texts that the script has had, from 1. It is 0 if none is kept."""

    @property
    def ran_for_s(self) -> float:
        """Return how long the job ran. `duration_s` is only the time for which it was watched."""
        return self.ending.lasted_s if self.ending and self.ending.lasted_s else self.duration_s

    @property
    def items_per_second(self) -> Optional[float]:
        return Throughput(self.steps_per_second, self.batch_size).items_per_second

    @property
    def seen(self) -> Optional[SeenProgress]:
        return self.progress.seen if isinstance(self.progress, StoredProgress) else None

    @property
    def last_progress(self) -> Optional[RunProgress]:
        """Return how far the run got, with no speed or time left. `seen` says if that is a fact."""
        if not isinstance(self.progress, RunProgress):
            return self.progress.seen.as_shown if self.progress else None
        old = self.progress.without_speed
        # Those releases could keep the step and share of a read long before that of the epoch.
        has_lagged = old.epoch and old.epochs and old.share_done is not None
        if has_lagged and (old.share_done or 0) * (old.epochs or 0) < (old.epoch or 0) - 2:
            return replace(old, step=None, share_done=None)
        return old

    @property
    def throughput(self) -> Throughput:
        stored = self.progress
        if isinstance(stored, StoredProgress) and stored.throughput:
            return stored.throughput
        length = None
        if isinstance(stored, RunProgress) and stored.step and stored.share_done and stored.epochs:
            # This is good enough to show that a batch size is wrong, but not to time an epoch.
            length = stored.step / stored.share_done / stored.epochs
        return Throughput(self.steps_per_second, self.batch_size, length)

    @property
    def last_ending(self) -> StoredEnding:
        """Return the ending of a run that is over, with an unknown outcome if none is stored."""
        if self.ending:
            return self.ending
        reason = "It ended while gpumon was not watching."
        if self.ended:
            reason = "The history does not say how it ended."
        return StoredEnding(Outcome.UNKNOWN, self.last_seen, f"{self.job.name} has ended", reason)

    @property
    def has_trained(self) -> bool:
        return self.worked_seconds >= 1 or self.alert is not None

    @property
    def span_s(self) -> int:
        """Return the length of the run's time axis, which includes any leaps of the clock."""
        return self.last_seen - self.first_seen + 1

    @property
    def duration_s(self) -> int:
        return max(self.span_s - self.skipped_s, 1)

    @property
    def worked_share(self) -> Optional[float]:
        return self.worked_seconds / self.gpu_seconds if self.gpu_seconds else None

    @property
    def idle_gpu_hours(self) -> Optional[float]:
        return (self.gpu_seconds - self.worked_seconds) / 3600 if self.gpu_seconds else None


@dataclass(frozen=True)
class WholeRun:
    run: Run
    readings: list[Reading]
    entries: list[Entry]
    curves: tuple[Curve, ...] = ()
    """These are the curves of the fit that the run's result is of."""
    origin: Origin = field(default_factory=Origin)

    @property
    def bands(self) -> list[Band]:
        """Return each verdict's span of time, which begins where its evidence begins."""
        bands: list[Band] = []
        known, run = {verdict.value for verdict in Verdict}, self.run
        for entry in (e for e in self.entries if e.kind == "verdict" and e.name in known):
            start = max(entry.time - entry.lasted_s, run.first_seen)
            bands = [band for band in bands if band.start < start]
            if bands and bands[-1].verdict.value == entry.name:
                bands[-1].end = run.last_seen
                continue
            if bands:
                bands[-1].end = start
            bands.append(Band(start, run.last_seen, Verdict(entry.name)))
        return bands

    @property
    def endings(self) -> list[tuple[float, Outcome]]:
        known = {outcome.value: outcome for outcome in Outcome}
        found = (e for e in self.entries if e.kind == "ending" and e.name in known)
        return [(min(entry.time, self.run.last_seen), known[entry.name]) for entry in found]

    @property
    def events(self) -> list[Entry]:
        """Return the entries to list, without the frequent verdicts or the run's own ending."""
        last = self.run.ending.time if self.run.ending and self.run.ended else None
        others = (e for e in self.entries if not (e.kind == "ending" and e.time == last))
        listed = [entry for entry in others if entry.kind != "verdict"]
        if self.run.seen:
            return listed
        return [
            replace(e, text=f"{e.text} {_MAY_BE_IN_STEPS}".strip()) if e.kind == "comparison" else e
            for e in listed
        ]

    def stretches(self) -> list[list[Reading]]:
        """Return the readings, split at each gap."""
        found: list[list[Reading]] = []
        expected = 0
        for reading in self.readings:
            if not found or reading.time > expected:
                found.append([])
            found[-1].append(reading)
            expected = reading.time + reading.seconds + _JITTER_S
        return found
