"""This page runs a self-test, and shows its progress, its answer and its results."""

import time

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QPushButton, QWidget

from gpumon.hosts.kinds import LOCAL
from gpumon.model import units
from gpumon.model.hosts import Host
from gpumon.model.results.findings import GpuState, Severity
from gpumon.model.results.self_tests import SelfTestReport
from gpumon.model.results.verdicts import Verdict
from gpumon.monitor.selftest.last_results import LastResult, keep, last_result
from gpumon.monitor.selftest.self_test import Fixes, Phase, SelfTest, forum_post
from gpumon.monitor.state.views import JobView
from gpumon.monitor.time_words import clock_time
from gpumon.ui.glyphs import Glyph, Symbol
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.self_test.results import Results
from gpumon.ui.window.self_test.target_bar import TargetBar
from gpumon.ui.window.widgets.basic import Strip, button, column_in, label, progress_bar
from gpumon.ui.window.widgets.blocks import copy_button
from gpumon.ui.window.widgets.callout import Callout
from gpumon.ui.window.widgets.chooser import job_choice

_INTRODUCTION = (
    "The self-test checks the driver and the install, then gives the GPU some real work in a "
    "separate process. It takes about a minute, and changes nothing without asking you."
)
_OVERDUE = (
    "The driver is probably compiling this build's kernels for the card. That can take half an "
    "hour, and is needed only once if its cache is large enough."
)


class SelfTestPage(QWidget):
    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session = session
        self.test: SelfTest | None = None
        self.targets = TargetBar(session)
        self.targets.changed.connect(self._target_changed)
        self._notice = Strip("Dismiss", lambda: self._notice.show_text(None))
        callout = self.callout = Callout(theme)
        self._last: SelfTestReport | None = None
        self._progress, self._when = progress_bar(), label(muted=True, wrap=True)
        callout.add_line(self._when)
        callout.add_line(self._progress)
        add = callout.add_button
        self._run = add(button("Run the self-test", self.start, "primary"))
        self._again = add(button("Test again", self.start))
        self._quick = add(button("Quick checks only", lambda: self.start(quick=True)))
        self._skip = add(button("Leave the card alone", lambda: self._share(False), "primary"))
        self._beside = add(button("Run beside it", lambda: self._share(True)))
        self._wait = add(button("Keep waiting", self._keep_waiting, "primary"))
        self._cancel = add(button("Cancel", self._stop))
        self._copy = add(copy_button("Copy report", self._report_text))
        self._copy.setToolTip("For a forum post. User names, host names and secrets are left out.")
        self.results = Results(theme)
        self.results.environment_changed.connect(self._test_again)
        self.results.refused.connect(self._notice.show_text)
        column_in(
            self, self.targets, self._notice, callout, self.results, grows=self.results, gap=10
        )
        self._show()

    @property
    def _is_running(self) -> bool:
        return self.test is not None and self.test.phase is not Phase.DONE

    def showEvent(self, event: QShowEvent) -> None:
        if not self._is_running and not event.spontaneous():
            self.targets.search()

    def run_for(self, job: JobView | None, host: Host = LOCAL) -> None:
        """Test the job, or else the selection, which at first is the likeliest environment."""
        if self._is_running:
            return
        if job:
            self.targets.pick(job_choice(job))
            self.start()
        elif self.targets.searched and host.is_local:
            self.start()
        else:
            self.targets.search(self.start, host)

    def start(self, quick: bool = False) -> None:
        target, chosen = self.targets.target, self.targets.chooser.chosen
        if target and chosen and not self._is_running:
            self.targets.pick(chosen)  # A later search must not select another.
            link = self._session.monitor.links.get(chosen.host)
            self._notice.show_text(None if link else f"{chosen.host.label} is not running.")
            self.test = SelfTest(link, target, self._show, quick=quick) if link else None
            self._show()

    def _test_again(self, why: str) -> None:
        self.start(quick=self.test is not None and self.test.quick)
        self._notice.show_text(why)

    def _target_changed(self) -> None:
        test, chosen = self.test, self.targets.chooser.chosen
        selected = (chosen.host, self.targets.target) if chosen else None
        if not self._is_running and (test is None or (test.link.host, test.target) != selected):
            self.test = None
            self._notice.show_text(None)
            self._show()

    def _share(self, allowed: bool) -> None:
        if self.test:
            self.test.share_card(allowed)

    def _keep_waiting(self) -> None:
        if self.test:
            self.test.keep_waiting()

    def _stop(self) -> None:
        if self.test:
            self.test.cancel()

    def _report_text(self) -> str:
        report = self.test.report if self.test else self._last
        return forum_post(report) if report else ""

    def _show(self) -> None:
        test = self.test
        self.targets.setEnabled(not self._is_running)
        waits_for_user = test is not None and test.phase is Phase.ASKING_TO_SHARE
        self._progress.setVisible(self._is_running and not waits_for_user)
        self._when.hide()
        if test is None:
            self._show_untested()
            return
        if test.phase is Phase.DONE:
            self._show_outcome(test)
        else:
            self._show_progress(test)
        self.results.show_test(test, Fixes(test.link, test.target))

    def _show_untested(self) -> None:
        target, chosen = self.targets.target, self.targets.chooser.chosen
        link = self._session.monitor.links.get(chosen.host) if chosen else None
        last = last_result(link.host, target) if link and target else None
        if not (last and link and target):
            offered = [self._run, self._quick] if target else []
            self.callout.say(Symbol.INFO, "Does your GPU work?", _INTRODUCTION, offered)
            self.results.show_cards([])
            return
        self._last = last.report
        self._say_result(last.report, [self._run, self._quick, self._copy])
        self._when.setText(f"This is the last result, from {clock_time(last.time)}.")
        self._when.show()
        self.results.show_report(last.report, Fixes(link, target))

    def _say_result(self, report: SelfTestReport, offered: list[QPushButton]) -> None:
        summary = report.summary
        for finding in report.findings:  # Each finding's card already shows its title.
            summary = summary.replace(f" {finding.title}.", "")
        self.callout.say(_glyph_of(report), report.headline, summary, offered)

    def _show_outcome(self, test: SelfTest) -> None:
        say, report = self.callout.say, test.report
        if test.failure or report is None:
            say(Symbol.PROBLEM, "The self-test could not finish", test.failure or "", [self._again])
        elif test.cancelled:
            reason = "Below is what it had found."
            say(Symbol.SKIPPED, "Cancelled", reason, [self._again, self._copy])
        else:
            next_step = self._run if test.quick else self._again
            self._say_result(report, [next_step, self._copy])
            keep(test.link.host, test.target, LastResult(time.time(), report))

    def _show_progress(self, test: SelfTest) -> None:
        say, is_open_ended = self.callout.say, test.phase in (Phase.CHECKING, Phase.OVERDUE)
        self._progress.setRange(0, 0 if is_open_ended else len(test.planned) + 1)
        self._progress.setValue(len(test.finished) + 1)
        stage = f"Now: {test.stage.label}." if test.stage else "Starting Python."
        if test.phase is Phase.ASKING_TO_SHARE:
            names = units.listed([h.name or f"process {h.pid}" for h in test.jobs_on_card[:4]])
            reason = (
                f"It is in use by {names}. The test would take some of its memory, which could "
                "slow that job or make it fail. Everything else can be tested without it."
            )
            offered = [self._skip, self._beside, self._cancel]
            say(Verdict.UNKNOWN, "A job is on the card", reason, offered)
        elif test.phase is Phase.OVERDUE:
            offered = [self._wait, self._cancel]
            say(Verdict.COMPILING, "The first kernel is taking long", _OVERDUE, offered)
        elif test.phase is Phase.TRYING_A_FIX:
            reason = f"It runs in a separate process, and changes nothing. {stage}"
            say(Verdict.STARTING, "Trying the fix", reason, [self._cancel])
        elif test.phase is Phase.RUNNING:
            say(Verdict.STARTING, "Running the live test", stage, [self._cancel])
        else:
            reason = "Looking at the driver and the install."
            say(Verdict.STARTING, "Running the quick checks", reason, [self._cancel])


def _glyph_of(report: SelfTestReport) -> Glyph:
    if report.gpu is GpuState.USABLE:
        return Verdict.WORKING
    has_problem = any(finding.severity is Severity.PROBLEM for finding in report.findings)
    return Verdict.CPU_ONLY if has_problem else Symbol.INFO
