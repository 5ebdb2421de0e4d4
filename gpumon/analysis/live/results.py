"""This module gathers a running job's metrics, from the updates that its samples bring."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpumon.model.readings.results import Curve, Fit
from gpumon.model.results.metrics import FitResult, Result, curve_after, result_after
from gpumon.model.results.verdicts import Statement
from gpumon.model.results.worsening import worsening


class LiveResults(NamedTuple):
    result: Result | None = None
    fits: Mapping[str, FitResult] = {}
    current: FitResult | None = None
    """This is the latest fit that has curves. The history keeps those of the others."""
    curves: tuple[Curve, ...] = ()
    worsening: Statement | None = None

    def after(self, news: Sequence[Fit]) -> "LiveResults":
        if not news:
            return self
        result, fits, current = self.result, dict(self.fits), self.current
        curves = {curve.name: curve for curve in self.curves}
        for each in news:
            known = fits.get(each.key)
            fit = fits[each.key] = (known or FitResult(each)).after(each)
            result = result_after(result, fit, is_new=known is None)
            if current and current.about.key == each.key:
                current = fit
            elif _has_curves(fit) and not (known and _has_curves(known)):
                current, curves = fit, {}
            for curve in each.curves if current is fit else ():
                curves[curve.name] = curve_after(curves.get(curve.name), curve)
        shown = tuple(curves.values())
        is_judged = current is not None and current.about.trial is None
        warning = worsening(current, shown) if current and is_judged else None
        return LiveResults(result, fits, current, shown, warning)


def _has_curves(fit: FitResult) -> bool:
    return any(metric.last_at for metric in fit.metrics)
