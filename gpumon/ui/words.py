"""The tray and the window share these short labels."""

import re

from gpumon.hosts.kinds import host_named
from gpumon.model.readings.gpus import DriverState
from gpumon.model.results.endings import Ending
from gpumon.model.results.runs import StoredEnding
from gpumon.model.settings import Settings
from gpumon.model.units import shortened
from gpumon.monitor.state.views import JobView
from gpumon.monitor.time_words import clock_time

DRIVER_LABELS = {
    DriverState.OK: "No GPU reading",
    DriverState.ASLEEP: "GPU left to sleep",
    DriverState.ABSENT: "No NVIDIA GPU",
    DriverState.FAILING: "No GPU readings",
}


def labelled(name: str, host_name: str, settings: Settings | None = None) -> str:
    """Add the host to a name, unless it is local. With `settings`, use the host's nickname."""
    host = host_named(host_name)
    if host.is_local:
        return name
    return f"{name} ({settings.name_of(host) if settings else host.label})"


def job_summary(view: JobView) -> str:
    return f"{labelled(shortened(view.title), view.host)}: {view.assessment.verdict.label}"


def with_the_time(ending: Ending | StoredEnding) -> str:
    """Put the time into an ending's headline, as in "train.py was killed at 01:40: RAM ran out"."""
    what, cause = ending.headline, ""
    found = re.fullmatch(r"(.* (?:crashed|killed))(: .*)", what)
    if found and ending.outcome.is_failure:
        what, cause = found.groups()
    what = re.sub(r" has (finished|ended)$", r" \1", what)
    return f"{what} at {clock_time(ending.time)}{cause}"
