"""A subject holds the words and figures for one thing that can be selected in the sidebar."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gpumon.model.readings.results import Curve
from gpumon.model.results.metrics import FitResult
from gpumon.model.results.progress import RunProgress
from gpumon.model.results.series import CPU_CORES, RAM_MIB, Series
from gpumon.model.results.timeline import Timeline
from gpumon.model.results.verdicts import Verdict
from gpumon.ui.glyphs import Glyph
from gpumon.ui.window.widgets.figures import Shown

JOBS, ENDED, RECORDING, HARDWARE = "Jobs", "Ended", "Recording", "Hardware"
_NAMES_ON_A_CARD = {CPU_CORES: "All CPU", RAM_MIB: "All RAM"}


class Row(NamedTuple):
    """A row holds only what the sidebar needs, as there may be hundreds."""

    key: str
    section: str
    name: str
    status: str
    glyph: Glyph
    load: str = ""
    progress: str = ""
    detail: str = ""


@dataclass(frozen=True)
class Subject:
    key: str
    section: str
    name: str
    status: str
    glyph: Glyph
    headline: str
    reason: str
    timeline: Timeline
    now: float | None
    """This is the time at the right-hand edge of the graphs."""
    advice: str = ""
    code: str = ""
    """This is the line of the user's code at which the job ended."""
    notes: tuple[str, ...] = ()
    progress: RunProgress | None = None
    comparison: str = ""
    """This sentence compares the run with the script's previous run."""
    result: str = ""
    """This sentence says what has come of a run that is still going."""
    fit: FitResult | None = None
    curves: tuple[Curve, ...] = ()
    saving: str = ""
    """This sentence says how much sooner the run would finish with a fix."""
    series_names: Mapping[Series, str] = field(default_factory=lambda: _NAMES_ON_A_CARD)
    memory_scale_mib: float = 0
    facts: tuple[str, ...] = ()
    origin: str = ""
    detail: str = ""
    script: str | None = None
    """"Never alert for this script" mutes this path. Only a running job has one."""
    offers_demo: bool = False
    offers_self_test: bool = False
    needs_self_test: bool = False
    """A needed action is the next step, and gets the main button. Others are only offered."""
    offers_log: bool = False
    offers_why: bool = False
    needs_why: bool = False
    is_refused: bool = False
    """The system does not let gpumon read the job, so "Why?" offers ways to allow it."""
    offers_companion: bool = False
    offers_a_plan: bool = False
    plan: str = ""
    """This says what is to happen when the job ends."""
    job_to_end: str = ""
    """"End…" acts on the job with this key. For a card, that is an idle job that holds it."""
    holds_memory_idly: bool = False
    is_on_a_cluster: bool = False
    is_known_only_to_slurm: bool = False
    figures: tuple[Shown, ...] = ()
    load: str = ""
    warning: str = ""
    """This is the headline of the job's first condition that can alert."""

    @property
    def row(self) -> Row:
        return Row(
            self.key, self.section, self.name, self.status, self.glyph, self.load, "", self.detail
        )

    @property
    def alerts(self) -> bool:
        return self.section == JOBS and isinstance(self.glyph, Verdict) and self.glyph.alerts
