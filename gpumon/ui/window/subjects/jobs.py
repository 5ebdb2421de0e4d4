"""This module describes each job that is running or has ended."""

from collections import defaultdict
from dataclasses import replace
from functools import lru_cache

from gpumon.model import units
from gpumon.model.readings.gpus import DriverState
from gpumon.model.readings.jobs import Framework
from gpumon.model.results.metrics import result_in_words
from gpumon.model.results.progress import RunProgress
from gpumon.model.results.series import GPU_MEMORY_MIB, GPU_PERCENT, LOSS, Series
from gpumon.model.results.timeline import Timeline
from gpumon.model.results.usage import GpuUse, Hold
from gpumon.model.results.verdicts import (
    ALERTS,
    COULD_BE_FASTER,
    IDLE_HOLDER,
    OUTAGE,
    RERUN,
    TIME_LIMIT_AHEAD,
    Verdict,
)
from gpumon.model.results.worsening import WORSENING
from gpumon.model.selftest.environments import SYSTEM_PYTHON, environment_name
from gpumon.model.settings import Settings
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.state.host_state import HostState
from gpumon.monitor.state.views import JobView
from gpumon.monitor.time_words import clock_time, finish_time, progress_in_brief, time_left
from gpumon.ui import words
from gpumon.ui.glyphs import OUTCOME_GLYPHS, Glyph
from gpumon.ui.window.subjects.hardware import card_facts, driver_label, memory_scale_mib, notes_on
from gpumon.ui.window.subjects.subject import ENDED, JOBS, Row, Subject
from gpumon.ui.window.widgets.figures import Shown

_SELF_TEST_EXPLAINS = (Verdict.CPU_ONLY, Verdict.COMPILING)
_STATUSES = {
    "no-step-lately": "Paused",
    "gpu-light": "Using the GPU lightly",
    "in-the-queue": "Waiting in Slurm",
    "only-slurm-knows": "Running in Slurm",
    "slurm-state": "In Slurm",
    "no-card-from-slurm": "Has no GPU",
}
_REFUSED = "gpumon may not look into this job, so it can neither name a line nor notice a stall."


def job_rows(monitor: Monitor) -> list[Row]:
    """Return the sidebar's rows for the jobs that are running or have ended."""
    rows = [_job_row(view, monitor.settings) for view in monitor.jobs]
    return rows + [_ended_job(view, monitor.settings).row for view in monitor.ended_jobs]


def job_subject(monitor: Monitor, key: str) -> Subject | None:
    for view in monitor.jobs:
        if view.key == key:
            return running_job(view, monitor)
    ended = next((view for view in monitor.ended_jobs if view.key == key), None)
    return _ended_job(ended, monitor.settings) if ended else None


def _job_row(view: JobView, settings: Settings) -> Row:
    assessment, use, ending = view.assessment, view.use, view.ending
    status = _STATUSES.get(assessment.id, assessment.verdict.label)
    glyph: Glyph = assessment.verdict
    if assessment.verdict is Verdict.IDLE and use.memory_mib:
        status += f", holds {units.memory(use.memory_mib)}"
    if assessment.verdict is Verdict.IDLE and ending:
        status = f"Cell {ending.outcome.label.lower()}. {status}"
        glyph = OUTCOME_GLYPHS[ending.outcome]
    name = words.labelled(view.title, view.host, settings)
    progress = progress_in_brief(view.progress) or ""
    return Row(view.key, JOBS, name, status, glyph, _load(use) or "", progress, _detail(view))


def running_job(view: JobView, monitor: Monitor) -> Subject:
    return replace(
        _running_job(view, monitor.hosts[view.host], monitor.settings),
        offers_a_plan=view.host.can_run_programs,
        plan=monitor.night.plans.of(view).in_words,
        job_to_end=view.key if view.can_be_ended else "",
        holds_memory_idly=view.holds_memory_idly,
        is_on_a_cluster=view.host.is_scheduled,
        is_known_only_to_slurm=view.host.is_a_login_node,
    )


def _running_job(view: JobView, state: HostState, settings: Settings) -> Subject:
    assessment, use, row = view.assessment, view.use, _job_row(view, settings)
    card = state.cards.get(use.card.uuid) if use.card else None
    # An idle job's own banner already says what it holds.
    said_elsewhere = (IDLE_HOLDER, RERUN, WORSENING if view.is_between_runs else "")
    own = [each for each in view.conditions if each.id not in said_elsewhere]
    others = [each for each in notes_on(card) if each not in view.conditions] if card else []
    faster = next((each for each in own if each.id == COULD_BE_FASTER), None)
    notes = [each.in_full for each in (*own, *others) if each is not faster]
    if faster:
        notes.append(faster.reason)
    if state.driver and state.driver.state is DriverState.FAILING and assessment.id != OUTAGE:
        notes = [text for text in (state.driver.reason, *notes) if text != assessment.advice]
    if view.is_refused:
        notes.append(_REFUSED)
    if view.ending and assessment.verdict is Verdict.IDLE:  # A notebook's training cell has ended.
        return replace(
            _ended_job(view, settings),
            section=JOBS,
            status=row.status,
            notes=(
                *notes,
                *(each.in_full for each in view.conditions if each.id != RERUN and not each.reason),
            ),
            now=state.time,
            script=view.job.script,
        )
    return Subject(
        key=view.key,
        section=JOBS,
        name=row.name,
        status=row.status,
        load=row.load,
        warning=next((each.headline for each in own if each.id in ALERTS), ""),
        figures=_figures(view) if view.job.is_a_process else _slurm_figures(view, state.time or 0),
        glyph=assessment.verdict,
        headline=assessment.headline.replace(view.job.name, view.title, 1),
        reason=assessment.reason,
        advice=assessment.advice,
        notes=tuple(notes),
        saving=f"{faster.headline}." if faster else "",
        progress=view.progress,
        result=result_in_words(view.results.result, is_over=view.is_between_runs),
        fit=view.results.current,
        curves=view.results.curves,
        comparison=_comparison(view),
        timeline=view.timeline,
        now=state.time,
        series_names=series_names(use),
        memory_scale_mib=memory_scale_mib(use.card),
        facts=(*_slurm_facts(view), *_hardware_facts(view, state)),
        origin=origin(view.job.frameworks),
        detail=row.detail,
        script=view.job.script,
        offers_demo=assessment.id == "no-card",
        offers_self_test=view.host.can_run_programs and assessment.verdict is Verdict.UNDERFED,
        needs_self_test=view.host.can_run_programs and assessment.verdict in _SELF_TEST_EXPLAINS,
        offers_log=view.job.has_log and assessment.verdict.alerts,
        offers_why=view.is_at_work and view.job.is_a_process,
        needs_why=view.needs_why,
        is_refused=view.is_refused,
    )


def _ended_job(view: JobView, settings: Settings) -> Subject:
    ending = view.ending
    assert ending
    when = clock_time(ending.time)
    has_setup_fault = ending.finding is not None and ending.finding.stops is not None
    advice = view.assessment.advice if view.assessment.verdict.alerts else ""
    return Subject(
        key=view.key,
        section=ENDED,
        name=words.labelled(view.title, view.host, settings),
        status=f"{ending.outcome.label} at {when}",
        glyph=OUTCOME_GLYPHS[ending.outcome],
        headline=words.with_the_time(ending).replace(view.job.name, view.title, 1),
        reason=ending.reason,
        advice=ending.advice or advice,
        code=ending.location.source if ending.location else "",
        comparison=_comparison(view),
        fit=view.results.current,
        curves=view.results.curves,
        timeline=view.timeline,
        now=view.ended_at,
        series_names={**series_names(view.use), LOSS: "Loss when last seen"},
        memory_scale_mib=memory_scale_mib(view.use.card),
        facts=(*_slurm_facts(view), *_time_by_verdict(view.timeline)),
        origin=origin(view.job.frameworks),
        detail=_detail(view),
        needs_self_test=view.host.can_run_programs
        and (has_setup_fault or view.assessment.verdict in _SELF_TEST_EXPLAINS),
        offers_companion=ending.companion_would_tell and bool(view.job.frameworks),
        is_on_a_cluster=view.host.is_scheduled,
        is_known_only_to_slurm=view.host.is_a_login_node,
    )


def _hardware_facts(view: JobView, state: HostState) -> tuple[str, ...]:
    if view.card:
        return card_facts(view.card)
    return (driver_label(state.driver),) if view.job.is_a_process else ()


def _slurm_facts(view: JobView) -> tuple[str, ...]:
    place = view.reading.scheduler
    if place is None:
        return ()
    facts = [f"Slurm job {place.job_id}" + (f" on {place.nodes}" if place.nodes else "")]
    if place.limit_at and not view.ended_at:
        facts.append(f"time limit at {clock_time(place.limit_at)}")
    return tuple(facts)


def _comparison(view: JobView) -> str:
    return next((each.in_full for each in view.conditions if each.id == RERUN), "")


def _time_by_verdict(timeline: Timeline) -> tuple[str, ...]:
    spent: dict[Verdict, float] = defaultdict(float)
    for band in timeline.bands:
        spent[band.verdict] += band.end - band.start
    longest = sorted(spent.items(), key=lambda item: -item[1])[:3]
    return tuple(f"{verdict.label}: {units.duration(s)}" for verdict, s in longest if s >= 1)


def _detail(view: JobView) -> str:
    job, workers = view.job, len(view.reading.pids) - 1
    more = f" and {workers} more" if workers > 0 else ""
    process = f"\nProcess {job.pid}{more}" if job.is_a_process else ""
    return " ".join((job.script, *job.arguments)) + process


def _load(use: GpuUse) -> str | None:
    load = use.card_percent if use.load_percent is None else use.load_percent
    if load is None:
        return units.percent(0) if use.hold is Hold.NOT_HELD else None
    return units.percent(round(load))


def _figures(view: JobView) -> tuple[Shown, ...]:
    use, progress, card = view.use, view.progress or RunProgress(), view.card
    rate, items, left = progress.steps_per_second, progress.items_per_second, progress.seconds_left
    load_detail = f"on the {card.short_name}" if use.card and card else ""
    if use.load_is_card_wide:
        load_detail = "of the whole card"
    speed_detail = f"{units.rate(items)} samples/s" if items else ""
    if view.progress is None:
        speed_detail = "no step counter read"
    return (
        Shown("GPU load", _load(use) if card else None, load_detail),
        Shown("Speed", f"{units.rate(rate)} steps/s" if rate else None, speed_detail),
        Shown("Time left", None, "not known") if left is None else _time_figure(view, left),
        _memory_figure(use, memory_scale_mib(card)),
    )


def _time_figure(view: JobView, left: float) -> Shown:
    place = view.reading.scheduler
    if place and place.limit_at and any(each.id == TIME_LIMIT_AHEAD for each in view.conditions):
        return Shown(
            "Time left", time_left(left), f"cut off at {clock_time(place.limit_at)}", "warning"
        )
    return Shown("Time left", time_left(left), finish_time(left) or "")


def _slurm_figures(view: JobView, now: float) -> tuple[Shown, ...]:
    place = view.reading.scheduler
    moments = {"Expected start": place.starts_at, "Time limit": place.limit_at} if place else {}
    return tuple(
        Shown(name, clock_time(moment), f"in {time_left(moment - now)}" if moment > now else "")
        for name, moment in moments.items()
        if moment
    )


def _memory_figure(use: GpuUse, total_mib: float) -> Shown:
    held = use.card.memory_used_mib if use.card and use.memory_mib is None else use.memory_mib
    if not held:
        return Shown("GPU memory", None, "none held" if use.hold is Hold.NOT_HELD else "")
    details = [f"of {units.memory(total_mib)}"] if total_mib else []
    if use.memory_is_card_wide:
        details.append("all programs")
    return Shown("GPU memory", units.memory(held), ", ".join(details))


def series_names(use: GpuUse) -> dict[Series, str]:
    """Return labels for the series that measure the whole card, and not just this job."""
    names = {}
    if use.load_is_card_wide:
        names[GPU_PERCENT] = "Whole GPU"
    if use.memory_is_card_wide:
        names[GPU_MEMORY_MIB] = "Whole card's memory"
    return names


@lru_cache
def origin(frameworks: tuple[Framework, ...]) -> str:
    """Name a job's frameworks and the environment that they come from."""
    parts = [framework.label for framework in frameworks]
    if frameworks and frameworks[0].environment:
        name = environment_name(frameworks[0].environment)
        parts.append(name if name == SYSTEM_PYTHON else f"env “{name}”")
    return ", ".join(parts)
