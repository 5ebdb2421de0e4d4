"""`gpumon doctor` at work: the questions that it asks, and the report that it prints."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from gpumon.cli import findings
from gpumon.cli.session import Session, say
from gpumon.cli.terminal import show, warn
from gpumon.model import units
from gpumon.model.errors import UserError
from gpumon.model.results.self_tests import Check, SelfTestReport
from gpumon.model.selftest.changes import COMPANION, Preview
from gpumon.model.selftest.environments import Target
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.selftest.fixes import Fixes, forum_post
from gpumon.monitor.selftest.self_test import Phase, SelfTest


class DoctorSession(Session):
    def __init__(
        self, monitor: Monitor, host: str, quick: bool, agreed: bool, limit_s: float | None
    ) -> None:
        super().__init__(monitor, host, agreed)
        self._quick, self._limit_s = quick, limit_s

    def run(self, target: Target, apply: bool, undo: bool) -> SelfTestReport:
        fixes = self.fixes_for(target)
        if undo:
            self._undo(fixes, self._test(target, quick=True))
        report = self._test(target, self._quick)
        return self._test(target, self._quick) if apply and self._apply(fixes, report) else report

    def _test(self, target: Target, quick: bool) -> SelfTestReport:
        options: dict[str, Any] = {"attended": self._attended, "limit_s": self._limit_s}
        test = SelfTest(
            self._monitor.link(self._host), target, lambda: None, quick=quick, **options
        )
        announced = None
        while test.phase is not Phase.DONE:
            self._monitor.poll(wait_s=0.2)
            if test.phase is Phase.ASKING_TO_SHARE:
                test.share_card(self.confirm("A job is on the card. Run the test beside it?"))
            elif test.phase is Phase.OVERDUE:
                waits = self.confirm("The driver may be compiling, which can take 30 min. Wait?")
                (test.keep_waiting if waits else test.cancel)()
                self.wait_until(lambda: test.phase is not Phase.OVERDUE)
            elif self._attended and test.stage not in (None, announced):
                announced = test.stage
                say(f"{'Trying the fix: ' * bool(test.trying)}{test.stage and test.stage.label}...")
        if test.failure or test.report is None:
            raise UserError(test.failure)
        return test.report

    def _apply(self, fixes: Fixes, report: SelfTestReport) -> bool:
        offered = (each.fix for each in report.findings if each.severity.is_fault and each.fix)
        change = next(
            (fix.change for fix in offered if fix.change and fix.verified is not False), None
        )
        if change is None:
            warn("There is no fix here that gpumon can apply.")
            return False
        previews: list[Preview] = []
        fixes.preview(change, previews.append)
        preview = self.wait(previews)
        say("\n".join(filter(None, (*preview.steps, preview.dry_run))))
        if preview.refusal:
            raise UserError(preview.refusal)
        return self.carry_out(lambda done: fixes.apply(change, say, done))

    def _undo(self, fixes: Fixes, report: SelfTestReport) -> None:
        added = [each for each in report.facts.applied if each.name != COMPANION]
        if not added:
            warn("gpumon has added nothing to this environment.")
        for applied in added:
            say("\n".join(f"Remove {file}" for file in applied.files))
            self.carry_out(partial(fixes.undo, applied.name))


def print_report(report: SelfTestReport, as_json: bool, markdown: bool) -> int:
    """Gives the exit code."""
    if as_json:
        show([json.dumps(_fields(report))])
    else:
        show(forum_post(report).split("\n") if markdown else _lines(report))
    return findings.exit_code(report.findings)


def _fields(report: SelfTestReport) -> dict[str, Any]:
    build = report.facts.build
    return {
        "gpu": report.gpu,
        "headline": report.headline,
        "summary": report.summary,
        "findings": [findings.as_json(finding) for finding in report.findings],
        "python": report.facts.interpreter.python,
        "framework": build and {"name": build.framework.name, "version": build.framework.version},
        "will_list_gpu": report.lists_gpu,
        "checks": [vars(check) for check in report.checks],
        "stages": [vars(check) for check in report.stages],
        "timings": [{"stage": race.stage, **vars(race.timing)} for race in report.races],
    }


def _lines(report: SelfTestReport) -> Iterator[str]:
    yield from (f"{report.headline}.", *findings.wrapped(report.summary))
    yield from findings.as_text(report.findings)
    yield from ("", f"Quick checks of {report.facts.interpreter.python}", *map(_row, report.checks))
    if report.stages:
        yield from ("", "Live test", *map(_row, report.stages))
    for race in report.races:
        timing = race.timing
        gpu = f", GPU {units.interval(timing.gpu_s)}" if timing.gpu_s else ""
        yield f"  {'':8} {race.stage.label}, {timing.size}: CPU {units.interval(timing.cpu_s)}{gpu}"


def _row(check: Check) -> str:
    return f"  {check.outcome.value:8} {check.name}: {check.summary}"
