"""A run is one job's stay in the history."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Optional

from gpumon.model.readings.progress import RunProgress
from gpumon.model.results.endings import Outcome
from gpumon.model.results.findings import Gain
from gpumon.model.results.series import STORED, Series
from gpumon.model.results.verdicts import Band, Verdict
from gpumon.model.source_lines import Location

REMOTE_USER = "User"
"""In a run's environment, so that a report can leave that name out."""
_JITTER_S = 3
SAME_SPEED_WITHIN = 0.12
"""Two runs of one script differ by this much with no change to it."""
_POSITIONS = {series: position for position, series in enumerate(STORED, start=2)}


class Reading(tuple[Any, ...]):
    """One sample of a run: its time, its length in seconds, and a value for each stored series.

    After thinning it stands for longer.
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
    """A verdict, an alert, a finding, a notice, a comparison or an ending."""

    time: float
    kind: str
    name: str
    """The verdict, or the finding's id."""
    headline: str
    text: str = ""
    advice: str = ""
    lasted_s: float = 0.0
    """For a verdict, how far back its evidence reaches."""


class Identity(NamedTuple):
    host: str
    pid: int
    started: float
    """By its own machine's clock."""
    name: str
    script: str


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
    """From the job's start, which gpumon may not have seen."""


@dataclass(frozen=True)
class Diagnosis:
    """The main fault that was last found in a run."""

    id: str
    title: str
    gain: Optional[Gain] = None


@dataclass(frozen=True)
class Run:
    id: int
    job: Identity
    first_seen: int
    last_seen: int
    ended: bool
    environment: dict[str, str]
    alert: Optional[str]
    """The verdict that last raised one."""
    gpu_seconds: float
    """For how long there was a reading of the GPU's load."""
    worked_seconds: float
    energy_wh: Optional[float]
    peak_gpu_memory_mib: Optional[float]
    peak_ram_mib: Optional[float]
    steps_per_second: Optional[float]
    batch_size: Optional[int]
    ending: Optional[StoredEnding] = None
    """Of a notebook, that of its last training cell."""
    diagnosis: Optional[Diagnosis] = None
    progress: Optional[RunProgress] = None
    """As it was last seen."""
    arguments: tuple[str, ...] = ()
    title: str = ""
    """A name that the user gave it."""
    note: str = ""
    skipped_s: int = 0
    """By how much the clock leapt ahead during it."""

    @property
    def ran_for_s(self) -> float:
        """As its ending says. `duration_s` is only the time that it was watched."""
        return (self.ending and self.ending.lasted_s) or self.duration_s

    @property
    def items_per_second(self) -> Optional[float]:
        steps, size = self.steps_per_second, self.batch_size
        return steps * size if steps and size else None

    @property
    def last_ending(self) -> StoredEnding:
        """For a run that is over."""
        how = "before gpumon noted how runs end" if self.ended else "while gpumon was not watching"
        headline = f"{self.job.name} has ended"
        return self.ending or StoredEnding(
            Outcome.UNKNOWN, self.last_seen, headline, f"It ended {how}."
        )

    @property
    def has_trained(self) -> bool:
        return self.worked_seconds >= 1 or self.alert is not None

    @property
    def span_s(self) -> int:
        """The length of its time axis."""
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

    @property
    def bands(self) -> list[Band]:
        """A verdict is true of all the time that it took to reach."""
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
        """Verdicts come and go, and would bury what matters. The run's own ending stands apart."""
        last = self.run.ending.time if self.run.ending and self.run.ended else None
        others = (e for e in self.entries if not (e.kind == "ending" and e.time == last))
        told = [entry for entry in others if entry.kind != "verdict"]
        # An earlier release stored a finding again each time that it was found.
        latest = {e.name: e for e in told if e.kind == "finding"}
        return [e for e in told if e.kind != "finding" or latest[e.name] is e]

    def stretches(self) -> list[list[Reading]]:
        """Its readings, split wherever some are missing."""
        found: list[list[Reading]] = []
        expected = 0
        for reading in self.readings:
            if not found or reading.time > expected:
                found.append([])
            found[-1].append(reading)
            expected = reading.time + reading.seconds + _JITTER_S
        return found
