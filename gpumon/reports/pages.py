"""This module draws a run's graphs as SVG, and writes its whole report as one HTML page."""

import re
import time
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from statistics import fmean
from typing import Any

import jinja2
from markupsafe import Markup

from gpumon import __version__
from gpumon.model import units
from gpumon.model.results import axes
from gpumon.model.results.metrics import result_in_words
from gpumon.model.results.runs import Entry, Reading, WholeRun
from gpumon.model.results.series import GRAPHED, GRAPHS, OPTIONAL_GRAPHS, PEAKS, Series, graph_axis
from gpumon.reports.changes import Changes
from gpumon.reports.redaction import redacted, redacted_code, without_names
from gpumon.reports.summary import difference, figures
from gpumon.resource_files import resource

_WIDTH, _FIRST_HEIGHT, _OTHERS_HEIGHT = 960, 200, 130
_MOST_POINTS = _WIDTH // 2
_MOST_ENTRIES = 200
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def graphs_as_svg(whole: WholeRun, private_words: Sequence[str]) -> str:
    run = whole.run
    span = max(run.last_seen - run.first_seen, 1)
    stretches = whole.stretches()

    def x(moment: float) -> float:
        return round((moment - run.first_seen) / span * _WIDTH, 1)

    def lines(series: Series | None, top: float, height: int) -> list[Any]:
        width = max(1, span // _MOST_POINTS)
        return [
            [(x(moment), round(height * (1 - value / top), 1)) for moment, value in points]
            for stretch in stretches
            for points in (_points(stretch, series, width) if series else ())
        ]

    def highest(series: Series) -> float:
        return max((each.of(PEAKS.get(series, series)) or 0 for each in whole.readings), default=0)

    panels: list[dict[str, Any]] = []
    for title, drawn in GRAPHS.items():
        if title in OPTIONAL_GRAPHS and not any(map(highest, drawn)):
            continue
        top, left = graph_axis(drawn, highest)
        height = _OTHERS_HEIGHT if panels else _FIRST_HEIGHT
        panel: dict[str, Any] = {"title": title, "height": height, "left": left}
        for series in drawn:
            style = "cpu" if GRAPHED[series].colour == "cpu" else "gpu"
            panel[f"{style}_name"] = GRAPHED[series].label if len(drawn) > 1 else None
            panel[style] = lines(series, top, height)
            panel[f"{style}_peaks"] = lines(PEAKS.get(series), top, height)
        panels.append(panel)
    return _template("graphs.svg").render(
        title=_valid_xml(redacted(run.job.name, private_words))[:90],
        width=_WIDTH,
        panels=panels,
        bands=[(x(band.start), x(band.end), band.verdict) for band in whole.bands],
        endings=[(x(moment), outcome) for moment, outcome in whole.endings],
        ticks=[(x(run.first_seen + at), text) for at, text in axes.elapsed_ticks(0, span)],
    )


def report_as_html(
    runs: Sequence[tuple[WholeRun, bool]],
    private_words: Sequence[str],
    changes: Changes | None = None,
) -> str:
    """Report on one run, or on a later and an earlier one, each paired with whether it is over."""

    def part(whole: WholeRun, is_over: bool) -> dict[str, Any]:
        run, entries = whole.run, whole.events[-_MOST_ENTRIES:]
        other = next((each.run for each, _ in runs if each is not whole), None)
        return {
            "run": run,
            "began": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(run.first_seen)),
            "ending": run.last_ending if is_over else None,
            "result": "" if is_over and run.ending else result_in_words(run.result, is_over),
            "figures": {name: figure.text for name, figure in figures(run, other).items()},
            "graphs": Markup(graphs_as_svg(whole, private_words)),
            "entries": [
                (units.elapsed(max(0, each.time - run.first_seen)), each, *_words_and_code(each))
                for each in entries
            ],
            "last_verdict": next((e for e in reversed(whole.entries) if e.kind == "verdict"), None),
        }

    return _template("report.html").render(
        private=lambda text: _valid_xml(redacted(text, private_words)),
        private_code=lambda text: _valid_xml(redacted_code(text, private_words)),
        parts=[part(*each) for each in runs],
        difference=difference(runs[1][0].run, runs[0][0].run) if len(runs) > 1 else None,
        changes=changes,
        without_names=lambda text: _valid_xml(without_names(text, private_words)),
        version=__version__,
    )


def text_of(page: str) -> str:
    """Return the words of a report, a line for each paragraph or row, without its graphs."""
    body = re.sub(r"(?s)<(style|svg|title)\b.*?</\1>", "", page)
    body = re.sub(r"</(dt|th)>", ": ", re.sub(r"<h[12]>", "\0", body))
    body = re.sub(r" <small>(.*?)</small>", r" (\1)", body).replace("<small>", "\0")
    parts = re.split(r"</(?:p|h[12]|tr|div)>|(?=<p>)", body)
    lines = filter(None, (Markup(part).striptags() for part in parts))
    return "\n".join(lines).replace("\0", "\n").strip()


def _points(
    stretch: list[Reading], series: Series, width: int
) -> Iterator[list[tuple[float, float]]]:
    """Yield the points of each unbroken piece of a series' line."""
    merged, points = max if series.keeps_the_most else fmean, []
    for _, group in groupby(stretch, lambda reading: reading.time // width):
        readings = list(group)
        values = [each for each in (r.of(series) for r in readings) if each is not None]
        if values:
            points.append((float(readings[0].time), merged(values)))
        elif points:
            yield points
            points = []
    if points:
        yield points


def _words_and_code(entry: Entry) -> tuple[str, str]:
    """Split off the line of code that a finding's text ends with, after a colon."""
    words, _, code = entry.text.partition(": ")
    return (words, code) if entry.kind == "finding" else (entry.text, "")


def _valid_xml(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


@cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.FileSystemLoader(resource("templates"))
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template(name)
