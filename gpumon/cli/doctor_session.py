"""This module runs `gpumon doctor`: it asks the user's consent, and prints the report."""

import json
from collections.abc import Iterator
from typing import Any

from gpumon.cli import findings
from gpumon.cli.session import Session
from gpumon.cli.terminal import say, show, warn
from gpumon.model import units
from gpumon.model.errors import UserError
from gpumon.model.hosts import Host
from gpumon.model.results.self_tests import Check, SelfTestReport
from gpumon.model.selftest.changes import COMPANION
from gpumon.model.selftest.environments import Target
from gpumon.monitor.monitor import Monitor
from gpumon.monitor.selftest.self_test import Phase, SelfTest, forum_post


class DoctorSession(Session):
    def __init__(
        self, monitor: Monitor, host: Host, quick: bool, agreed: bool, limit_s: float | None
    ) -> None:
        super().__init__(monitor, host, agreed)
        self._quick, self._limit_s = quick, limit_s

    def run(self, target: Target, apply: bool, undo: bool) -> SelfTestReport:
        if undo:
            self._undo_fixes(target)
        report = self._test(target, self._quick)
        if apply and self._apply_first_fix(target, report):
            return self._test(target, self._quick)
        return report

    def _test(self, target: Target, quick: bool) -> SelfTestReport:
        link = self._monitor.link(self._host)
        test = SelfTest(link, target, quick=quick, attended=self._attended, limit_s=self._limit_s)
        announced = None
        while test.phase is not Phase.DONE:
            self._monitor.poll(wait_s=0.2)
            if test.phase is Phase.ASKING_TO_SHARE:
                test.share_card(self._confirm("A job is on the card. Run the test beside it?"))
            elif test.phase is Phase.OVERDUE and not test.cancelled:
                if self._confirm("The driver may be compiling, which can take 30 min. Wait?"):
                    test.keep_waiting()
                else:
                    test.cancel()
            elif self._attended and test.stage and test.stage is not announced:
                announced = test.stage
                say(f"{'Trying the fix: ' if test.trying else ''}{test.stage.label}...")
        if test.failure or test.report is None:
            raise UserError(test.failure)
        return test.report

    def _apply_first_fix(self, target: Target, report: SelfTestReport) -> bool:
        fixes = [each.fix for each in report.findings if each.severity.is_fault and each.fix]
        changes = [fix.change for fix in fixes if fix.change and fix.verified is not False]
        if not changes:
            warn("There is no fix here that gpumon can apply.")
            return False
        preview = self._preview(target, changes[0])
        say("\n".join(filter(None, (*preview.steps, preview.dry_run))))
        if preview.refusal:
            raise UserError(preview.refusal)
        return self._offer_change(target, changes[0])

    def _undo_fixes(self, target: Target) -> None:
        applied = self._test(target, quick=True).facts.applied
        fixes = [each for each in applied if each.name != COMPANION]
        if not fixes:
            warn("gpumon has added nothing to this environment.")
        for fix in fixes:
            self._offer_undo(target, fix.name, fix.files)


def print_report(report: SelfTestReport, as_json: bool, markdown: bool) -> int:
    """Print the report, and return the command's exit code."""
    if as_json:
        show([json.dumps(_fields(report))])
    else:
        show(forum_post(report).split("\n") if markdown else _lines(report))
    return findings.exit_code(report.findings)


def _fields(report: SelfTestReport) -> dict[str, Any]:
    build = report.facts.build
    framework = (
        {"name": build.framework.name, "version": build.framework.version} if build else None
    )
    return {
        "gpu": report.gpu,
        **findings.report_as_json(report),
        "python": report.facts.interpreter.python,
        "framework": framework,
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
