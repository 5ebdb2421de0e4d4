"""This module stores and reads the metrics of runs.

Each fit has a summary, and a point for each value. A point names its metric by the metric's place
in that summary. The run's own row has the summary of the fit that its result is of.
"""

import sqlite3
from collections.abc import Sequence

from gpumon.history.columns import IS_VALID_ROW, decoded
from gpumon.model.readings.results import Curve, Fit
from gpumon.model.results.metrics import FitResult, Result, result_after
from gpumon.model.wire import codec

_POINTS = f"""SELECT place, value FROM points
    WHERE fit = (SELECT id FROM fits WHERE run = ? AND key = ?) AND metric = ?
    AND {IS_VALID_ROW["points"]} ORDER BY place"""


def add(connection: sqlite3.Connection, run: int, news: Sequence[Fit]) -> None:
    if not news:
        return
    (stored,) = connection.execute("SELECT result FROM runs WHERE id = ?", (run,)).fetchone()
    result: Result | None = decoded(stored, Result)
    for each in news:
        key = (run, each.key.encode(errors="replace").decode())
        row = connection.execute(
            "SELECT summary, id FROM fits WHERE run = ? AND key = ?", key
        ).fetchone()
        fit = ((row and decoded(row[0], FitResult)) or FitResult(each)).after(each)
        inserted = connection.execute(
            "INSERT INTO fits (run, key, summary) VALUES (?, ?, ?) "
            "ON CONFLICT (run, key) DO UPDATE SET summary = excluded.summary",
            (*key, codec.encode(fit)),
        )
        fit_id = row[1] if row else inserted.lastrowid
        numbers = {metric.name: number for number, metric in enumerate(fit.metrics)}
        points = (
            (fit_id, numbers[curve.name], *point)
            for curve in each.curves
            for point in zip(curve.places, curve.values, strict=True)
        )
        connection.executemany("INSERT OR REPLACE INTO points VALUES (?, ?, ?, ?)", points)
        result = result_after(result, fit, is_new=row is None)
    connection.execute("UPDATE runs SET result = ? WHERE id = ?", (codec.encode(result), run))


def fits_of(connection: sqlite3.Connection, run: int) -> list[FitResult]:
    rows = connection.execute("SELECT summary FROM fits WHERE run = ? ORDER BY id", (run,))
    return list(filter(None, (decoded(summary, FitResult) for (summary,) in rows)))


def curves_of(
    connection: sqlite3.Connection, run: int, fit: FitResult, names: Sequence[str] | None = None
) -> tuple[Curve, ...]:
    """Return the curves of a fit's metrics, or only of the named ones."""
    curves, key = [], fit.about.key.encode(errors="replace").decode()
    for number, metric in enumerate(fit.metrics):
        if names is None or metric.name in names:
            points = connection.execute(_POINTS, (run, key, number)).fetchall()
            places, values = zip(*points, strict=True) if points else ((), ())
            flags = metric.is_whole, metric.is_final
            curves.append(Curve(metric.name, metric.goal, places, values, *flags))
    return tuple(curves)
