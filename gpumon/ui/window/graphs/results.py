"""These charts show a run's results: each measure's training and validation curves together."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtWidgets import QComboBox, QWidget

from gpumon.model.readings.results import Curve
from gpumon.model.results.metrics import FitResult
from gpumon.model.training.metric_names import is_held_out, is_loss, leading_name, measure_of
from gpumon.ui.theme import Theme
from gpumon.ui.window.graphs.metric_chart import Line, MetricChart
from gpumon.ui.window.widgets.flow import FlowLayout

_LEAST_WIDTH_CHARS = 46


class Drawn(NamedTuple):
    fit: FitResult
    curves: Sequence[Curve]

    @property
    def has_a_loss(self) -> bool:
        return any(is_loss(curve.name) for curve in self.curves)


class ResultCharts(QWidget):
    """The first chart shows the leading metric, and the second the loss or any other."""

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.charts = MetricChart(theme), MetricChart(theme)
        self.chooser = QComboBox()
        self.chooser.setAccessibleName("Metric")
        self.chooser.setMaximumWidth(240)
        self.chooser.activated.connect(self._draw)
        self.charts[1].header.insertWidget(0, self.chooser)
        self._measures: dict[str, list[Line]] = {}
        self._unit = "epoch"
        self._shown: tuple[Drawn | None, Drawn | None] = (None, None)
        flow = FlowLayout(self, _LEAST_WIDTH_CHARS * self.fontMetrics().horizontalAdvance("x"))
        for chart in self.charts:
            flow.addWidget(chart)

    def show_results(self, drawn: Drawn, earlier: Drawn | None = None) -> bool:
        """Draw a fit, over an earlier one's dashed lines. Return whether there is any curve."""
        if (drawn, earlier) != self._shown:
            self._shown = drawn, earlier
            self._unit = "step" if drawn.fit.about.is_in_steps else "epoch"
            lines = _lines_of(drawn, is_earlier=False)
            if earlier and earlier.fit.about.is_in_steps == drawn.fit.about.is_in_steps:
                lines += _lines_of(earlier, is_earlier=True)
            self._measures = _by_measure(lines)
            others = list(self._measures)[1:]
            if others != [self.chooser.itemText(n) for n in range(self.chooser.count())]:
                self.chooser.clear()
                self.chooser.addItems(others)
            self._draw()
        return bool(self._measures)

    def _draw(self) -> None:
        first, second = self.charts
        for title, lines in list(self._measures.items())[:1]:
            first.show_lines(title, lines, self._unit)
        chosen, has_a_choice = self.chooser.currentText(), self.chooser.count() > 1
        second.setVisible(chosen in self._measures)
        self.chooser.setVisible(has_a_choice)
        if chosen in self._measures:
            second.show_lines("" if has_a_choice else chosen, self._measures[chosen], self._unit)


def _lines_of(drawn: Drawn, is_earlier: bool) -> list[Line]:
    lines = []
    for curve in (each for each in drawn.curves if any(each.places)):
        metric, is_validation = drawn.fit.metric(curve.name), is_held_out(curve.name)
        best_at = metric.best_at if metric and is_validation else None
        name = f"{curve.name}, earlier" if is_earlier else curve.name
        colour = "good" if is_validation else "special"
        lines.append(Line(name, curve, colour, best_at, is_earlier, has_dots=is_validation))
    return lines


def _by_measure(lines: list[Line]) -> dict[str, list[Line]]:
    """Group the lines under titles, with the leading metric first and the loss next."""
    groups = defaultdict(list)
    for line in sorted(lines, key=lambda each: (each.is_dashed, not each.has_dots)):
        groups[measure_of(line.curve.name)].append(line)
    names = [line.curve.name for line in lines]
    leading = (leading_name(names), leading_name(filter(is_loss, names)))
    order = dict.fromkeys([*(measure_of(name) for name in leading if name), *groups])
    return {_title_of(measure, groups[measure]): groups[measure] for measure in order}


def _title_of(measure: str, lines: list[Line]) -> str:
    if len({line.curve.name for line in lines}) == 1:
        return lines[0].curve.name
    return "Accuracy" if measure == "acc" else measure.capitalize()
