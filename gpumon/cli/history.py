"""`gpumon history` lists past runs, and `gpumon export` writes one to a file."""

import json
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from gpumon.cli.events import ending_fields, metrics_of
from gpumon.cli.findings import attributes
from gpumon.cli.options import JsonFlag, VersionFlag
from gpumon.cli.terminal import show, warn
from gpumon.hosts.kinds import host_named
from gpumon.model import units
from gpumon.model.readings.jobs import ABOVE_ANY_PID
from gpumon.model.results.metrics import result_in_words
from gpumon.model.results.runs import Run, StoredEnding

_HEADINGS = f"{'ID':>5}  {'Began':16}  {'Duration':12}  {'GPU':>5}  {'Alert':9}  {'Outcome':8}  Job"


def history(
    as_json: JsonFlag = False,
    search: Annotated[str, typer.Option(metavar="WORDS", help="List only matching runs.")] = "",
    _version: VersionFlag = False,
) -> None:
    """List past runs, the latest first."""
    from gpumon.monitor.history.actions import (
        after_any_repair,
        ending_of,
        find_runs,
        sweeps,
        titles_of,
    )

    runs = after_any_repair(partial(find_runs, search), warn)
    if as_json:
        in_sweeps = after_any_repair(sweeps, warn)
        show([json.dumps([_fields(r, ending_of(r), in_sweeps.get(r.id)) for r in runs])])
    elif not runs:
        show(["No run matches." if search else "No run has been recorded yet."])
    else:
        show([_HEADINGS, *map(_row, runs, map(ending_of, runs), titles_of(runs))])


def export(
    context: typer.Context,
    run: Annotated[int, typer.Argument(metavar="ID", help="The run's ID, from gpumon history.")],
    file: Annotated[Path, typer.Argument(help="The file to write: .html, .png or .csv.")],
    other: Annotated[
        int | None, typer.Option("--with", metavar="ID", help="Compare with this run (.html only).")
    ] = None,
    with_code: Annotated[
        bool, typer.Option("--include-code", help="With --with, show how the code has changed.")
    ] = False,
    as_sweep: Annotated[
        bool, typer.Option("--sweep", help="Write the table of the run's sweep or study (.csv).")
    ] = False,
    _version: VersionFlag = False,
) -> None:
    """Write a run as a report to share, a picture of its graphs, or its samples."""
    from gpumon.monitor.history import actions, exports, sweeps

    def write() -> None:
        if as_sweep:
            ids = sweeps.runs_of_sweep(actions.open_run(run).run.id)
            exports.export_sweep(sweeps.open_sweep(ids).sweep, file)
            return
        runs = [actions.open_run(each) for each in (run, other) if each is not None]
        later, *earlier = sorted(runs, key=lambda whole: -whole.run.first_seen)
        exports.export(later, file, context.obj.draw_png, next(iter(earlier), None), with_code)

    actions.after_any_repair(write, warn)


def _fields(run: Run, ending: StoredEnding | None, sweep: list[int] | None) -> dict[str, Any]:
    return {
        "id": run.id,
        "pid": run.job.pid if run.job.pid < ABOVE_ANY_PID else None,
        "job": run.job.name,
        "script": run.job.script,
        "host": run.job.host,
        "running": ending is None,
        "duration_s": run.duration_s,
        "gpu_worked_share": run.worked_share,
        **attributes(run, "first_seen", "last_seen", "idle_gpu_hours", "energy_wh"),
        **attributes(run, "peak_gpu_memory_mib", "peak_ram_mib", "steps_per_second"),
        **attributes(run, "batch_size", "alert", "environment", "arguments"),
        "title": run.title or None,
        "note": run.note or None,
        "items_per_second": run.items_per_second,
        "epoch_s": run.throughput.epoch_s,
        "progress": _progress(run),
        "metrics": metrics_of(run.result),
        "result": result_in_words(run.result, is_over=ending is not None) or None,
        "trials": run.result.trials if run.result else 0,
        "sweep": sweep[0] if sweep else None,
        "execution_count": run.job.part if run.job.part > 0 else None,
        "version": run.version or None,
        **ending_fields(ending or run.ending),
    }


def _progress(run: Run) -> dict[str, Any] | None:
    progress, seen = run.last_progress, run.seen
    return {**vars(progress), "seen_at": seen.time if seen else None} if progress else None


def _row(run: Run, ending: StoredEnding | None, title: str) -> str:
    began = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.first_seen))
    share = "" if run.worked_share is None else f"{run.worked_share:.0%}"
    figures = f"{units.duration(run.ran_for_s):12}  {share:>5}  {run.alert or '':9}"
    figures += f"  {ending.outcome.value if ending else 'running':8}"
    host = host_named(run.job.host)
    where = "" if host.is_local else f" ({host.label})"
    result = result_in_words(run.result, is_over=ending is not None)
    return f"{run.id:5}  {began}  {figures}  {title[:80]}{where}  {result}".rstrip()
