"""This page profiles a job, and shows the answer, the split of its time and the fix."""

from dataclasses import replace

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QPushButton, QWidget

from gpumon.model import units
from gpumon.model.readings.profiles import Refusal
from gpumon.model.results.verdicts import Verdict
from gpumon.model.results.why import WhyReport
from gpumon.model.units import shortened
from gpumon.monitor.diagnose.why import Why
from gpumon.monitor.selftest.self_test import Fixes
from gpumon.monitor.state.views import JobView
from gpumon.ui.glyphs import Glyph, Symbol
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.dialogs.companion_dialog import OFFER, CompanionDialog
from gpumon.ui.window.why.time_split import HotLines, TimeBar
from gpumon.ui.window.widgets.basic import button, column_in, label, progress_bar, set_text_or_hide
from gpumon.ui.window.widgets.blocks import Stack, confirm, titled_card
from gpumon.ui.window.widgets.callout import Callout
from gpumon.ui.window.widgets.finding_card import finding_cards

_WHAT_THE_READER_DOES = (
    "gpumon can then read this job, and no other, until the job or gpumon ends. No setting changes."
)
_PACE_NOISE_SHARE = 0.15
"""A smaller change of pace between two profiles is taken for noise (heuristic)."""


class WhyPage(QWidget):
    back_wanted = Signal(str)
    """This carries the job's key."""

    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session, self._theme = session, theme
        self.job: JobView | None = None
        self.key = ""
        """This is the key of the job that is shown, which may be a recorded one."""
        self._why: Why | None = None
        self.companion_dialog: CompanionDialog | None = None
        self._rates: dict[str, float] = {}
        """Each script's last pace is kept, so that the user can see whether a fix worked."""
        self._rerun: JobView | None = None
        self._has_ended = False
        self._ended = label(wrap=True, bold=True)
        callout = self.callout = Callout(theme)
        self._pace, self._progress = label(wrap=True, muted=True), progress_bar()
        callout.add_line(self._pace)
        callout.add_line(self._ended)
        callout.add_line(self._progress)
        add = callout.add_button
        self._elevate = add(button("Read it as administrator…", self._ask_elevated, "primary"))
        self._companion = add(button(OFFER, self._offer_companion))
        self._again = add(button("Ask again", lambda: self.ask(self.job) if self.job else None))
        self._ask_rerun = add(button("Ask about the new run", self._ask_about_rerun, "primary"))
        self._back = add(button("Back to the graphs", self._leave))
        self._cards = Stack()
        column_in(self, callout, self._cards, grows=self._cards, gap=10)
        session.changed_in_view.connect(self._note_job_end)

    def ask(self, view: JobView) -> None:
        self._stop()
        self.job, self.key, job = view, view.key, view.job
        self._why = self._session.monitor.ask_why(view.host, job.pid, job.started, self._answered)
        self._show_waiting(
            f"Looking into {shortened(job.name)}…",
            "This takes a few seconds. The job is not paused or changed.",
        )

    def show_recorded(self, key: str, report: WhyReport) -> None:
        self._stop()
        self.job, self.key = None, key
        self._progress.hide()
        self._show_report(report, report.summary, [self._back])

    def _note_job_end(self) -> None:
        """Keep the answer on the page when its job ends, but say so, and offer any new run."""
        job, jobs = self.job, self._session.monitor.jobs
        if job is None or self._why is None or self._why.running:
            return
        if any(view.key == job.key for view in jobs):
            return
        same = (view for view in jobs if (view.host, view.job.script) == (job.host, job.job.script))
        rerun = next((view for view in same if view.started > job.started), None)
        if self._has_ended and _key_of(rerun) == _key_of(self._rerun):
            return
        self._has_ended, self._rerun = True, rerun
        later = "It is running again." if rerun else "Run it again, and you can ask about that run."
        set_text_or_hide(self._ended, f"This is about a run that has ended. {later}")
        self.callout.offer([self._ask_rerun, self._back] if rerun else [self._back])
        if self._why.report:
            self._show_cards(replace(self._why.report, progress=None))

    def _ask_about_rerun(self) -> None:
        if self._rerun:
            self.ask(self._rerun)

    def _ask_elevated(self) -> None:
        refusal = self._why.report.refusal if self._why and self._why.report else None
        if refusal and refusal.needs_no_password:
            detail = f"WSL asks for no password for that. {_WHAT_THE_READER_DOES}"
            confirm(self, "Read this job as root?", detail, "Read it", self._elevate_now)
        else:
            self._elevate_now()

    def _elevate_now(self) -> None:
        if self._why:
            self._why.elevate()
            reason = f"Answer the system's prompt, if it shows one. {_WHAT_THE_READER_DOES}"
            self._show_waiting("Waiting for permission…", reason)

    def _offer_companion(self) -> None:
        if self.job:
            fixes = Fixes(self._session.monitor.link(self.job.host), self.job.target)
            self.companion_dialog = CompanionDialog(fixes, self)
            self.companion_dialog.open()

    def _stop(self) -> None:
        why, self._why, self._has_ended = self._why, None, False
        self._ended.hide()
        if why:
            why.cancel()

    def _leave(self) -> None:
        self._stop()
        self.back_wanted.emit(self.key)

    def _show_waiting(self, headline: str, reason: str) -> None:
        self.callout.say(Verdict.STARTING, headline, reason, [self._back])
        self._progress.show()
        self._pace.hide()
        self._cards.show_cards([])

    def _answered(self, why: Why) -> None:
        if why is not self._why:
            return
        report, offered = why.report, [self._again, self._back]
        self._progress.hide()
        if report is None:
            self.callout.say(Symbol.PROBLEM, "The job cannot be read", why.failure or "", offered)
            return
        if report.refusal:
            offered = self._buttons_after(report.refusal, has_tried=why.failure is not None)
        self._show_report(report, " ".join(filter(None, (why.failure, report.summary))), offered)

    def _buttons_after(self, refusal: Refusal, has_tried: bool) -> list[QPushButton]:
        """Offer "Ask again" once the prompt has failed, as the user may run the command by hand."""
        retry = self._elevate if refusal.can_prompt and not has_tried else self._again
        offered = [retry, self._back]
        return [*offered, self._companion] if refusal.companion_helps else offered

    def _show_report(self, report: WhyReport, reason: str, offered: list[QPushButton]) -> None:
        # The first card already shows the finding's title.
        reason = f" {reason}".replace(f" {report.findings[0].title}.", "").strip()
        self.callout.say(_glyph_of(report), report.headline, reason, offered)
        set_text_or_hide(self._pace, "  ·  ".join(self._facts(report)))
        self._show_cards(report)

    def _show_cards(self, report: WhyReport) -> None:
        host = self.job.host if self.job else None
        found = finding_cards(self._theme, report.findings, host=host, progress=report.progress)
        self._cards.show_cards([*self._time_split(report), *found])

    def _facts(self, report: WhyReport) -> list[str]:
        facts, rate = report.pace_in_words, report.pace.steps_per_second
        if rate and self.job:
            before = self._rates.get(self.job.job.script)
            self._rates[self.job.job.script] = rate
            if before and abs(rate / before - 1) >= _PACE_NOISE_SHARE:
                facts[0] += f", {rate / before:.1f} times the last reading"
        load = report.gpu_percent
        return facts if load is None else [f"GPU {units.percent(load)}", *facts]

    def _time_split(self, report: WhyReport) -> list[QWidget]:
        if not report.parts:
            return []
        lines = [HotLines(report.hot_lines)] if report.hot_lines else []
        return [titled_card("Where the time goes", TimeBar(self._theme, report.parts), *lines)]


def _key_of(view: JobView | None) -> str | None:
    return view.key if view else None


def _glyph_of(report: WhyReport) -> Glyph:
    if report.findings[0].severity.is_fault:
        return Verdict.UNDERFED
    return Verdict.WORKING if report.finds_only_the_model else Symbol.INFO
