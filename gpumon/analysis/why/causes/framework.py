"""These causes lie in how the framework is made to run the model."""

from collections.abc import Iterator
from dataclasses import replace

from gpumon.analysis.why.breakdown import Breakdown, hottest, most_blamed
from gpumon.analysis.why.cause import Cause, Observation, whole_phase
from gpumon.analysis.why.inside_the_step import lost_to_new_graphs, retraces
from gpumon.analysis.why.shares import Shares
from gpumon.model import units
from gpumon.model.readings.profiles import Frame
from gpumon.model.training.library import Phase, Role


def _tracing(breakdown: Breakdown) -> Iterator[Observation]:
    seen = whole_phase(RETRACING, Phase.TRACING, breakdown)
    if retraces(breakdown):
        growth = breakdown.profile.ram_growth_mib
        grew = f"Its memory grew by {units.memory(growth)} meanwhile." if growth >= 1 else None
        # A compiler loads the card by trying kernels out, and may stop once it knows each shape.
        compiles = breakdown.ever_shows(Role.COMPILING)
        share = seen.share + lost_to_new_graphs(breakdown)
        yield replace(seen, share=share, evidence=(grew,), has_a_measured_share=not compiles)
    else:
        yield replace(seen, cause=WARMING_UP, is_exact=False)


RETRACING = Cause(
    id="retracing",
    headline="{waits} for tracing {share} of the time",
    rule=_tracing,
)


def _importing(breakdown: Breakdown) -> Iterator[Observation]:
    activities = breakdown.of(Phase.IMPORTING, Phase.BUILDING)
    line = most_blamed(activities)
    yield Observation(WARMING_UP, breakdown.lost_in(activities), line, is_exact=False)


WARMING_UP = Cause(
    id="warming-up",
    headline="{job} is still warming up",
    rule=_importing,
    can_be_a_fault=False,
)


def _eager(breakdown: Breakdown) -> Iterator[Observation]:
    activities = breakdown.of(Phase.EAGER)
    # The step's own lines share the time, so the line to fix is the one that calls them all.
    callers = [[frame for frame in activity.frames if frame.is_users] for activity in activities]
    in_loop = {(source.file, source.line.number) for source in breakdown.loop}
    calls = (next((f for f in own if (f.file, f.line) in in_loop), None) for own in callers)
    in_fit = any(Role.TRAINING_LOOP in activity.roles for activity in activities)
    line = (None if in_fit else hottest(calls)) or most_blamed(activities)
    yield Observation(EAGER_EXECUTION, breakdown.lost(Phase.EAGER), line, is_exact=not in_fit)


EAGER_EXECUTION = Cause(
    id="eager-execution",
    headline="{job} runs one operation at a time, {share} of the time",
    rule=_eager,
    is_lasting=True,
    fix_changes_the_step=True,
)


def _predicting(breakdown: Breakdown) -> Iterator[Observation]:
    setting_up = breakdown.of(Phase.PREDICT)
    inside = [activity for activity in breakdown.activities if Role.PREDICTING in activity.roles]
    if len(setting_up) * 2 > len(inside):
        part = f"{len(setting_up) / len(inside) * 100:.0f} % of each call only sets it up."
        share = breakdown.lost_in(inside)
        yield Observation(PREDICT_IN_LOOP, share, most_blamed(setting_up), (part,))


PREDICT_IN_LOOP = Cause(
    id="predict-in-loop",
    headline="{job} spends {share} of its time in small calls to predict",
    rule=_predicting,
    is_lasting=True,
    fix_changes_the_step=True,
)


def _debugging(breakdown: Breakdown) -> Iterator[Observation]:
    if breakdown.share(Phase.DEBUGGING) >= Shares.A_TRACE:
        word, cost = "detect_anomaly", "Anomaly detection records a traceback for every operation."
    elif breakdown.profile.launch_blocking:
        word, cost = "LAUNCH_BLOCKING", "CUDA_LAUNCH_BLOCKING=1 makes it wait for every operation."
    else:
        return
    switches = (source for source in breakdown.profile.debug_lines if word in source.line.text)
    line = next((Frame("", source.file, source.line.number) for source in switches), None)
    yield Observation(DEBUG_MODE, breakdown.lost(Phase.DEBUGGING), line, (cost,), is_exact=False)


DEBUG_MODE = Cause(
    id="debug-mode",
    headline="{job} runs with a debugging mode left on",
    rule=_debugging,
    is_lasting=True,
    slows_the_whole_step=True,
    fix_changes_the_step=True,
)
