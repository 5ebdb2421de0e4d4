"""This dialog shows the runs that wait in line behind a job, and adds to them."""

import shlex
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QListWidget, QWidget

from gpumon.hosts.kinds import host_named
from gpumon.model.readings.launches import JobLaunch, NextRun
from gpumon.model.results.plans import Plan
from gpumon.model.results.runs import Run
from gpumon.model.safe.words import HIDDEN
from gpumon.model.units import shortened
from gpumon.monitor.history import actions
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.dialog import Dialog, button_row
from gpumon.ui.window.dialogs.file_dialogs import choose_file_to_open
from gpumon.ui.window.widgets.basic import (
    button,
    label,
    menu_button,
    row_of,
    set_text_or_hide,
    set_tone,
)

_MOST_RUNS_SEARCHED, _MOST_RUNS_OFFERED = 200, 15
_ONLY_A_SHELL_KNOWS = {"&&", "||", "|", "&", ";", "<", ">", ">>", "2>", "2>&1"}


class NextRunsDialog(Dialog):
    def __init__(self, parent: QWidget, session: Session, plan: Plan) -> None:
        super().__init__(parent, "Start the next run", (660, 400))
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session, self._plan, self._host = session, plan, host_named(plan.host)
        self._is_open = True
        self._heading = label(wrap=True, scale=1.15, bold=True)
        self._where = label("Reading the job's environment…", wrap=True, muted=True)
        self.script, self.arguments = QLineEdit(), QLineEdit(placeholderText="--lr 0.001")
        self.launcher = QCheckBox()
        self._browse, self.history = button("Choose…", self._choose), menu_button("From History")
        self._add = button("Add to the line", self._add_run, "primary")
        self._problem = label(wrap=True)
        self.waiting = QListWidget()
        self._earlier = button("Move up", self._move_up)
        self._remove = button("Remove", self._remove_run)
        self.goes_on = QCheckBox("If a run crashes, go on to the next")
        self._lay_out()
        for line in (self.script, self.arguments):
            line.textChanged.connect(self._edited)
        self.waiting.currentRowChanged.connect(self._enable)
        self.goes_on.clicked.connect(lambda on: self._change(goes_on_after_a_crash=on))
        self.finished.connect(self._closed)
        session.changed.connect(self._refresh)
        self._refresh()
        session.plans.describe(plan, self._described)
        searching = partial(actions.find_runs, most=_MOST_RUNS_SEARCHED, repairs=False)
        session.monitor.in_background(searching, self._offer_history, lambda _: None)

    def _lay_out(self) -> None:
        form = QGridLayout()
        form.addWidget(label("Script"), 0, 0)
        form.addLayout(row_of(self.script, self._browse, self.history, grows=self.script), 0, 1)
        form.addWidget(label("Arguments"), 1, 0)
        form.addLayout(row_of(self.arguments, self._add, grows=self.arguments), 1, 1)
        form.addWidget(self.launcher, 2, 1)
        title = label("Waiting in line", bold=True)
        top = row_of(title, self._earlier, self._remove, grows=title, margins=(0, 8, 0, 0))
        bottom = button_row(button("Close", self.accept))
        bottom.insertWidget(0, self.goes_on)
        parts = (self._heading, self._where, form, self._problem, top, self.waiting, bottom)
        self.lay_out(*parts, grows=self.waiting, gap=8)
        self._add.setDefault(True)
        self._browse.setVisible(self._host.is_on_this_computer)
        self.history.setEnabled(False)
        self.script.setAccessibleName("Script")
        self.arguments.setAccessibleName("Arguments")
        self.waiting.setAccessibleName("Waiting runs")
        self.launcher.setChecked(True)
        self.launcher.hide()
        self._problem.hide()
        set_tone(self._problem, "warning")

    def _closed(self) -> None:
        self._is_open = False  # An answer may still come.
        self._session.changed.disconnect(self._refresh)

    def _refresh(self) -> None:
        """Follow the plan, as its first run may start while this is open."""
        latest = self._session.plans.all.get(self._plan.id, replace(self._plan, runs=()))
        plan = self._plan = replace(latest, launch=latest.launch or self._plan.launch)
        self._heading.setText(plan.stopped_because or f"When {shortened(plan.job.name)} ends")
        lines = [self._joined((*run.launcher, run.name, *run.arguments)) for run in plan.runs]
        lines = [f"{number}.  {line}" for number, line in enumerate(lines, 1)]
        if lines != [self.waiting.item(row).text() for row in range(self.waiting.count())]:
            self.waiting.clear()
            self.waiting.addItems(lines)
        self.goes_on.setChecked(plan.goes_on_after_a_crash)
        self._enable()

    def _enable(self) -> None:
        self._add.setEnabled(bool(self._plan.launch and self.script.text().strip()))
        self._earlier.setEnabled(self.waiting.currentRow() > 0)
        self._remove.setEnabled(self.waiting.currentRow() >= 0)

    def _edited(self) -> None:
        self._problem.hide()
        self._enable()

    def _described(self, launch: JobLaunch | str) -> None:
        if not self._is_open:
            return
        if isinstance(launch, str):
            self._where.setText(launch)
            return
        self._plan = replace(self._plan, launch=launch)
        self._where.setText(
            f"Each run starts in {launch.folder}, with {launch.python} and the job's variables. "
            "Its output goes to a .log file in that folder."
        )
        through = shortened(self._joined(launch.run.launcher), 70).replace("&", "&&")
        self.launcher.setText(f"Start it through {through}")
        self.launcher.setVisible(bool(launch.run.launcher))
        self._fill_in(launch.run.script, launch.run.arguments)
        self.arguments.setFocus()

    def _fill_in(self, script: str, arguments: tuple[str, ...]) -> None:
        self.script.setText(script)
        self.arguments.setText(self._joined(arguments))

    def _offer_history(self, runs: list[Run]) -> None:
        if not self._is_open:
            return
        own = (r for r in runs if r.job.host == self._host and r.job.script.endswith(".py"))
        different = {(run.job.script, run.arguments): run.job.name for run in own}
        for (script, arguments), name in list(different.items())[:_MOST_RUNS_OFFERED]:
            text = shortened(" ".join((name, *arguments)), 80).replace("&", "&&")
            self.history.menu().addAction(text, partial(self._fill_in, script, arguments))
        self.history.setEnabled(bool(different))

    def _choose(self) -> None:
        def chosen(path: Path) -> None:
            self.script.setText(self._host.path_there(str(path)))

        folder = self._host.path_here(self._plan.launch.folder) if self._plan.launch else None
        choose_file_to_open(self, "Choose a script", chosen, "Python (*.py)", True, folder)

    def _add_run(self) -> None:
        assert self._plan.launch
        try:
            arguments = _words_in(self.arguments.text(), self._is_on_windows)
        except ValueError as error:
            set_text_or_hide(self._problem, str(error))
            return
        launcher = self._plan.launch.run.launcher if self.launcher.isChecked() else ()
        run = NextRun(self.script.text().strip().strip('"'), arguments, launcher)
        self._session.plans.add_run(self._plan, run, self._added)

    def _added(self, problem: str) -> None:
        self._session.changed.emit()
        if self._is_open:
            set_text_or_hide(self._problem, problem)

    def _move_up(self) -> None:
        row, runs = self.waiting.currentRow(), list(self._plan.runs)
        runs.insert(row - 1, runs.pop(row))
        self._change(runs=tuple(runs))
        self.waiting.setCurrentRow(row - 1)

    def _remove_run(self) -> None:
        row, runs = self.waiting.currentRow(), self._plan.runs
        self._change(runs=runs[:row] + runs[row + 1 :])

    def _change(self, **changes: Any) -> None:
        self._plan = replace(self._plan, **changes)
        self._session.change_plan(self._plan)

    @property
    def _is_on_windows(self) -> bool:
        return self._plan.launch is not None and self._plan.launch.is_on_windows

    def _joined(self, words: tuple[str, ...]) -> str:
        return subprocess.list2cmdline(words) if self._is_on_windows else shlex.join(words)


def _words_in(text: str, on_windows: bool) -> tuple[str, ...]:
    """Split arguments as the machine's own shell would, or raise ValueError with the reason."""
    if HIDDEN in text or "…" in text:
        raise ValueError("History keeps no secret or very long value. Please type it in again.")
    reader = shlex.shlex(text, posix=True)
    reader.whitespace_split, reader.commenters = True, ""
    if on_windows:  # A backslash or an apostrophe may be part of a path.
        reader.escape, reader.quotes = "", '"'
    try:
        words = tuple(reader)
    except ValueError:
        raise ValueError("A quotation mark in the arguments is not closed.") from None
    for word in _ONLY_A_SHELL_KNOWS.intersection(words):
        raise ValueError(f"No shell runs this, so {word} has no meaning. Add each run by itself.")
    return words
