"""Each setting is declared once, here. Its checks, control and manual entry follow from that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from enum import Enum
from typing import Any, Optional

from gpumon.model.hosts import Host


class Section(Enum):
    """A section is a part of the Settings page."""

    ALERTS = "Alert me when"
    MESSAGES = "Reach me when I am away"
    JUDGING = "Advanced"
    HISTORY = "History"
    GENERAL = "General"


@dataclass(frozen=True)
class Option:
    label: str
    section: Optional[Section] = None
    """The section is None for a setting that has no standard control."""
    limits: Optional[tuple[float, float]] = None
    unit: str = ""
    step: float = 1
    choices: Mapping[str, str] = field(default_factory=dict)
    """This maps each allowed value to its label."""
    hint: str = ""
    zero_means: str = ""

    def allows(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        return not self.limits or self.limits[0] <= value <= self.limits[1]

    @property
    def allowed(self) -> str:
        if self.limits:
            return f"a number from {self.limits[0]} to {self.limits[1]}"
        return f"one of {', '.join(self.choices)}" if self.choices else ""


def _option(default: object, *words: Any, **details: Any) -> Any:
    return field(default=default, metadata={"option": Option(*words, **details)})


@dataclass(frozen=True)
class Thresholds:
    cpu_only_after_s: int = _option(
        8, "Say that a job trains on the CPU after", Section.JUDGING, (5, 1800), "s", step=5
    )
    underfed_below_percent: int = _option(
        30, "The GPU is kept waiting when its load is below", Section.JUDGING, (5, 70), "%", step=5
    )
    underfed_after_s: int = _option(
        120, "Say that the GPU is kept waiting after", Section.JUDGING, (30, 1800), "s", step=30
    )
    stalled_after_s: int = _option(
        150, "Say that a job has stalled after", Section.JUDGING, (60, 7200), "s", step=30
    )
    busy_cores: float = _option(
        0.5,
        "A job is busy on the CPU when it uses at least",
        Section.JUDGING,
        (0.2, 64),
        "cores",
        step=0.1,
    )


@dataclass(frozen=True)
class Settings:
    theme: str = _option(
        "system",
        "Theme",
        Section.GENERAL,
        choices={"system": "Follow the system", "light": "Light", "dark": "Dark"},
    )
    thresholds: Thresholds = field(default_factory=Thresholds)
    read_stacks: bool = _option(
        True,
        "Look at what a job is doing before alerting",
        Section.JUDGING,
        hint="This reads the names of the functions that the job is in, to tell training from "
        "other work, and its step counter. It never pauses the job. Without it, some alerts take "
        "10 minutes, and a stalled job looks idle.",
    )
    silenced_verdicts: tuple[str, ...] = _option(
        (), "Verdicts, conditions and endings that never alert"
    )
    muted_scripts: tuple[str, ...] = _option((), "Scripts that never alert")
    snoozed_until: float = _option(0.0, "When the snooze ends, in Unix seconds")
    welcomed: bool = _option(False, "gpumon has been started before")
    machines: tuple[str, ...] = _option((), "The machines that are watched over SSH")
    nicknames: tuple[str, ...] = _option((), "Your names for machines, each as machine=name")
    notify_when_ended: bool = _option(True, "A long job ends", Section.ALERTS)
    long_job_minutes: int = _option(
        10,
        "A long job is one that has run for at least",
        Section.ALERTS,
        (0, 10_000),
        "min",
        step=5,
    )
    notify_urls: tuple[str, ...] = field(
        default=(), repr=False, metadata={"option": Option("The Apprise URLs that messages go to")}
    )
    send_alerts: bool = _option(True, "Send alerts about running jobs", Section.MESSAGES)
    send_failures: bool = _option(True, "Send crashes and kills", Section.MESSAGES)
    send_finishes: bool = _option(True, "Send the end of a long job", Section.MESSAGES)
    seen_until: float = _option(0.0, "When the user last looked at the news, in Unix seconds")
    keep_history: bool = _option(
        True, "Keep each job's graphs, alerts and findings", Section.HISTORY
    )
    history_days: int = _option(
        0,
        "Delete runs that have no name or note after",
        Section.HISTORY,
        (0, 3650),
        "days",
        step=30,
        zero_means="Never",
    )
    history_mb: int = _option(
        500,
        "Make old graphs coarser when the history is larger than",
        Section.HISTORY,
        (10, 100_000),
        "MB",
        step=100,
        hint="A run with a name or a note is always kept whole. A new limit applies after 10 "
        "minutes, or when gpumon next starts.",
    )
    stay_awake: bool = _option(
        True,
        "Keep this computer awake while a job trains",
        Section.GENERAL,
        hint="This applies only on mains power. The screen may still turn off.",
    )

    def muting(self, script: str, muted: bool = True) -> "Settings":
        others = tuple(known for known in self.muted_scripts if known != script)
        return replace(self, muted_scripts=(*others, script) if muted else others)

    def name_of(self, host: Host) -> str:
        start = f"{host.machine}="
        given = (each.removeprefix(start) for each in self.nicknames if each.startswith(start))
        return host.label.replace(host.machine.label, next(given, None) or host.machine.label, 1)

    def naming(self, host: Host, nickname: str) -> "Settings":
        others = tuple(each for each in self.nicknames if not each.startswith(f"{host}="))
        return replace(self, nicknames=(*others, f"{host}={nickname}") if nickname else others)

    def value_of(self, name: str) -> Any:
        return getattr(self.thresholds if hasattr(self.thresholds, name) else self, name)

    def with_value(self, name: str, value: Any) -> "Settings":
        if hasattr(self.thresholds, name):
            return replace(self, thresholds=replace(self.thresholds, **{name: value}))
        return replace(self, **{name: value})

    def check(self) -> None:
        """Raise ValueError if any setting has a value that is not allowed."""
        for name, option in OPTIONS.items():
            if not option.allows(self.value_of(name)):
                raise ValueError(f"{name} is not {option.allowed}")


def _options_of(kind: Any) -> Iterator[tuple[str, Option]]:
    for each in fields(kind):
        if is_dataclass(each.type):
            yield from _options_of(each.type)
        else:
            yield each.name, each.metadata["option"]


OPTIONS = dict(_options_of(Settings))
