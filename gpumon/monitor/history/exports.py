"""This module sums up past runs, and writes them to files. Writing may raise UserError."""

from collections.abc import Callable
from pathlib import Path

from gpumon.hosts.kinds import host_named
from gpumon.model.errors import UserError
from gpumon.model.results.runs import REMOTE_USER, Run, WholeRun
from gpumon.model.results.sweeps import Sweep
from gpumon.monitor.history.actions import every_reading, is_running
from gpumon.monitor.sharing.drafts import Draft, names_on_this_computer, run_to_share
from gpumon.reports.changes import Change, Changes, changes_between
from gpumon.reports.summary import Figure, difference, figures

__all__ = ["Change", "Changes", "Figure", "changes_between", "difference", "figures"]

FORMATS = {".html": "Report to share", ".png": "Picture of the graphs", ".csv": "Samples"}
DrawPng = Callable[[str], bytes]
"""A DrawPng function turns SVG into PNG."""


def export(
    whole: WholeRun,
    path: Path,
    draw_png: DrawPng,
    earlier: WholeRun | None = None,
    with_code: bool = False,
) -> None:
    """Write a run to a file in the format of its suffix. A failure keeps any old file."""
    from gpumon.reports import pages, spreadsheet

    kind = path.suffix.lower()
    if kind not in FORMATS:
        raise UserError(f"{path.name} has to end in .html, .png or .csv.")
    if kind == ".html":
        draft = draft_report(whole, earlier, with_code)
    elif earlier:
        raise UserError("Two runs can be exported together only as .html.")
    elif kind == ".csv":
        draft = Draft(spreadsheet.as_csv(whole.run.job.name, every_reading(whole.run)))
    else:
        draft = Draft(draw_png(pages.graphs_as_svg(whole, _private_words(whole.run))))
    draft.save(path)


def draft_report(
    whole: WholeRun, earlier: WholeRun | None = None, with_code: bool = False
) -> Draft:
    """Make the report of one run, or of two, which is not saved yet."""
    from gpumon.reports import pages

    runs = [(run_to_share(each), not is_running(each.run)) for each in (whole, earlier) if each]
    changes = changes_between(earlier, whole, to_share=True) if earlier else None
    if changes and not with_code:
        changes = changes._replace(diff=[])
    private = [name for each, _ in runs for name in _private_words(each.run)]
    page = pages.report_as_html(runs, private, changes)
    return Draft(page.encode(), pages.text_of(page))


def export_sweep(sweep: Sweep, path: Path) -> None:
    from gpumon.reports import spreadsheet

    if path.suffix.lower() != ".csv":
        raise UserError(f"A sweep's table is written as CSV, so {path.name} has to end in .csv.")
    Draft(spreadsheet.sweep_as_csv(sweep)).save(path)


def _private_words(run: Run) -> list[str]:
    user_there = run.environment.get(REMOTE_USER, "")
    return [*names_on_this_computer(), *host_named(run.job.host).private_words, user_there]
