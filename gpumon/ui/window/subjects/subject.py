"""The words and figures for one thing that can be selected."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gpumon.model.readings.progress import RunProgress
from gpumon.model.results.series import CPU_CORES, RAM_MIB, Series
from gpumon.model.results.verdicts import Verdict
from gpumon.monitor.state.timeline import Timeline
from gpumon.ui.glyphs import Glyph
from gpumon.ui.window.widgets.figures import Shown

JOBS, ENDED, RECORDING, HARDWARE = "Jobs", "Ended", "Recording", "Hardware"
_NAMES_ON_A_CARD = {CPU_CORES: "All CPU", RAM_MIB: "All RAM"}


class Row(NamedTuple):
    """As little as the sidebar needs, as there may be hundreds."""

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
    """The right-hand edge of its graphs."""
    advice: str = ""
    code: str = ""
    """The user's line that it is about."""
    notes: tuple[str, ...] = ()
    progress: RunProgress | None = None
    comparison: str = ""
    """With the script's last run."""
    saving: str = ""
    """How much sooner a fix would let it finish."""
    series_names: Mapping[Series, str] = field(default_factory=lambda: _NAMES_ON_A_CARD)
    memory_scale_mib: float = 0
    facts: tuple[str, ...] = ()
    origin: str = ""
    detail: str = ""
    script: str | None = None
    """For a running job, what "never for this script" would mute."""
    offers_demo: bool = False
    offers_self_test: bool = False
    needs_self_test: bool = False
    """It is the next step, and not merely on offer."""
    offers_log: bool = False
    offers_why: bool = False
    needs_why: bool = False
    is_refused: bool = False
    """Its "Why?" then offers the ways to let gpumon look into it."""
    offers_companion: bool = False
    figures: tuple[Shown, ...] = ()
    load: str = ""
    warning: str = ""
    """The most pressing of its conditions."""

    @property
    def row(self) -> Row:
        return Row(
            self.key, self.section, self.name, self.status, self.glyph, self.load, "", self.detail
        )

    @property
    def alerts(self) -> bool:
        return self.section == JOBS and isinstance(self.glyph, Verdict) and self.glyph.alerts
