"""These strips show a sleep or shutdown that is to come, and a line with no job in sight."""

from dataclasses import replace

from PySide6.QtWidgets import QWidget

from gpumon.model import units
from gpumon.model.results.plans import Plan
from gpumon.ui import words
from gpumon.ui.night import countdown_in_words
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.next_runs import NextRunsDialog
from gpumon.ui.window.widgets.basic import Strip


class NightStrips:
    def __init__(self, window: QWidget, session: Session) -> None:
        self._window, self._session = window, session
        self._plan: Plan | None = None
        self.countdown = Strip("Cancel", session.cancel_countdown)
        self.line = Strip("Show the line…", self._show_line)
        self.line.extra.clicked.connect(self._act)

    def refresh(self) -> None:
        monitor = self._session.monitor
        self.countdown.show_text(countdown_in_words(monitor.night))
        plans = (plan for plan in self._session.plans.all.values() if plan.runs or plan.power)
        unseen = (p for p in plans if not any(p.waits_for(v.host, v.job) for v in monitor.jobs))
        plan = self._plan = max(unseen, key=lambda each: bool(each.stopped_because), default=None)
        self.line.show_text(self._in_words(plan) if plan else None)
        if plan:
            self.line.extra.setText("Start the next run" if plan.stopped_because else "Stay on")
            self.line.extra.setVisible(bool(plan.stopped_because or plan.power))

    def _in_words(self, plan: Plan) -> str:
        name = words.labelled(units.shortened(plan.job.name), plan.host, self._session.settings)
        if plan.stopped_because:
            left = units.counted(len(plan.runs), "run")
            return f"{plan.stopped_because} The line has stopped, with {left} still in it."
        if plan.is_due and plan.runs:
            return f"{units.shortened(plan.runs[0].name)} is about to start."
        return f"{'gpumon has started' if plan.started else 'Waiting for'} {name}. {plan.in_words}."

    def _act(self) -> None:
        if self._plan and self._plan.stopped_because:
            self._session.change_plan(replace(self._plan, stopped_because="", is_due=True))
        elif self._plan:
            self._session.change_plan(replace(self._plan, power=None))

    def _show_line(self) -> None:
        if self._plan:
            NextRunsDialog(self._window, self._session, self._plan).open()
