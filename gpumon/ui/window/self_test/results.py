"""A self-test's results as cards, and the buttons on them that change something."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QHBoxLayout, QWidget

from gpumon.model import units
from gpumon.model.results.findings import Finding, GpuState
from gpumon.model.results.self_tests import SelfTestReport
from gpumon.model.selftest.changes import COMPANION, Applied, Change
from gpumon.model.selftest.facts import Holder
from gpumon.model.units import shortened
from gpumon.monitor.selftest.fixes import Fixes
from gpumon.monitor.selftest.self_test import Phase, SelfTest
from gpumon.ui.theme import Theme
from gpumon.ui.window.dialogs.companion_dialog import OFFER, CompanionDialog
from gpumon.ui.window.self_test.change_dialog import ChangeDialog
from gpumon.ui.window.self_test.check_list import CheckList
from gpumon.ui.window.self_test.race_chart import RaceChart
from gpumon.ui.window.widgets.basic import button, label
from gpumon.ui.window.widgets.blocks import Fold, Stack, TextBlock, confirm, titled_card
from gpumon.ui.window.widgets.finding_card import finding_cards


class Results(Stack):
    environment_changed = Signal(str)
    """With a sentence that says how."""
    refused = Signal(str)
    output_wanted = Signal(str)

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self._fixes: Fixes | None = None
        self.dialog: ChangeDialog | None = None
        self.companion_dialog: CompanionDialog | None = None

    def show_test(self, test: SelfTest, fixes: Fixes) -> None:
        report, theme, self._fixes = test.report, self._theme, fixes
        if report is None:
            self.show_cards([])
        elif test.phase is Phase.DONE:
            self.show_cards(self._finished(report))
        else:
            running = test.stage.label if test.stage else None
            title = "Live test, with the fix" if test.trying else "Live test"
            live = [titled_card(title, CheckList(theme, test.finished, running))]
            started = live if test.finished or running else []
            self.show_cards([*started, *finding_cards(theme, report.findings), self._quick(report)])

    def show_report(self, report: SelfTestReport, fixes: Fixes) -> None:
        self._fixes = fixes
        self.show_cards(self._finished(report))

    def _finished(self, report: SelfTestReport) -> list[QWidget]:
        cards = finding_cards(
            self._theme,
            [f for f in report.findings if f.severity.is_fault or f.caused_by],
            self._actions,
        )
        cards += map(self._applied, report.facts.applied)
        if report.stages:
            cards.append(titled_card("Live test", CheckList(self._theme, report.stages)))
            if report.output.strip():
                wanted = partial(self.output_wanted.emit, report.output)
                _append(cards[-1], button("Read what it printed", wanted))
        cards.append(self._quick(report))
        if report.races:
            has_gpu = any(race.timing.gpu_s for race in report.races)
            note = label("Time for one step." + " Shorter is faster." * has_gpu, muted=True)
            chart = RaceChart(self._theme, report.races)
            cards.append(
                titled_card("GPU against CPU" if has_gpu else "Speed on the CPU", note, chart)
            )
        cards += finding_cards(
            self._theme, [f for f in report.findings if not f.severity.is_fault], self._actions
        )
        has_companion = any(each.name == COMPANION for each in report.facts.applied)
        if not has_companion:
            is_next_step = report.gpu is GpuState.USABLE and report.facts.computer.restricts_reading
            cards.insert(0 if is_next_step else len(cards), self._companion(report))
        return cards

    def _companion(self, report: SelfTestReport) -> QWidget:
        text = "With the companion, gpumon can say why a job crashed, wherever that printed to."
        if report.facts.computer.restricts_reading:
            text = "This system refuses that, so gpumon can neither name a line nor notice a stall."
        frame = titled_card(
            "Looking into this environment's jobs", label(text, wrap=True, muted=True)
        )
        _append(frame, button(OFFER, partial(self._offer_companion, frame)))
        return frame

    def _offer_companion(self, offer: QWidget) -> None:
        assert self._fixes
        self.companion_dialog = CompanionDialog(self._fixes, self)
        self.companion_dialog.added.connect(offer.hide)
        self.companion_dialog.open()

    def _quick(self, report: SelfTestReport) -> QFrame:
        sections = ["\n".join([f"{c.name}:", *c.details]) for c in report.checks if c.details]
        details = Fold("Details", TextBlock("\n\n".join(sections)))
        causes = {finding.title for finding in report.findings if finding.severity.is_fault}
        checks = [
            replace(c, summary="See above") if c.summary in causes else c for c in report.checks
        ]
        return titled_card("Quick checks", CheckList(self._theme, checks), details)

    def _applied(self, applied: Applied) -> QWidget:
        frame = titled_card(
            "Added to this environment by gpumon", TextBlock("\n".join(applied.files))
        )
        _append(frame, button("Undo…", partial(self._offer_undo, applied)))
        return frame

    def _actions(self, finding: Finding) -> Sequence[QWidget]:
        actions: list[QWidget] = []
        if finding.fix and finding.fix.change:
            kind = (
                "primary" if finding.severity.is_fault and finding.fix.verified is not False else ""
            )
            actions.append(button("Apply…", partial(self._offer_change, finding.fix.change), kind))
        for holder in finding.holders:
            row = QWidget()
            line = QHBoxLayout(row)
            line.setContentsMargins(0, 0, 0, 0)
            line.addWidget(button("End this process…", partial(self._offer_end, holder)))
            line.addWidget(label(_named(holder)))
            actions.append(row)
        return actions

    def _offer_change(self, change: Change) -> None:
        assert self._fixes
        self.dialog = ChangeDialog(self._fixes, change, self)
        done = "The fix is applied. Restart any job or notebook kernel for it to take effect."
        self.dialog.applied.connect(partial(self.environment_changed.emit, done))
        self.dialog.open()

    def _offer_undo(self, applied: Applied) -> None:
        assert self._fixes
        undo = partial(self._fixes.undo, applied.name, self._report)
        confirm(self, "Remove what gpumon added?", "\n".join(applied.files[:12]), "Remove", undo)

    def _offer_end(self, holder: Holder) -> None:
        assert self._fixes
        end = partial(self._fixes.end, holder.pid, holder.started, self._report)
        confirm(
            self, f"End {_named(holder)}?", "Whatever it has not saved will be lost.", "End it", end
        )

    def _report(self, worked: bool, said: str) -> None:
        (self.environment_changed if worked else self.refused).emit(said)


def _named(holder: Holder) -> str:
    amount = f", {units.memory(holder.memory_mib)}" if holder.memory_mib is not None else ""
    return f"{shortened(holder.name or 'a program')} (process {holder.pid}{amount})"


def _append(frame: QWidget, action: QWidget) -> None:
    column = frame.layout()
    assert column
    column.addWidget(action)
    column.setAlignment(action, Qt.AlignmentFlag.AlignLeft)
