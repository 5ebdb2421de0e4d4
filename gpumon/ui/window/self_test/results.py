"""These cards show a self-test's results, with buttons that apply or undo its fixes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QWidget

from gpumon.model import units
from gpumon.model.results.findings import Finding, GpuState
from gpumon.model.results.self_tests import SelfTestReport
from gpumon.model.selftest.changes import COMPANION, Applied, Change
from gpumon.model.selftest.facts import Holder
from gpumon.model.units import shortened
from gpumon.monitor.selftest.self_test import Fixes, Phase, SelfTest
from gpumon.ui.theme import Theme
from gpumon.ui.window.dialogs.companion_dialog import OFFER, CompanionDialog
from gpumon.ui.window.self_test.change_dialog import ChangeDialog
from gpumon.ui.window.self_test.check_list import CheckList
from gpumon.ui.window.self_test.race_chart import RaceChart
from gpumon.ui.window.widgets.basic import button, label, row_of
from gpumon.ui.window.widgets.blocks import Fold, Stack, TextBlock, confirm, titled_card
from gpumon.ui.window.widgets.finding_card import finding_cards


class Results(Stack):
    environment_changed = Signal(str)
    """This carries a sentence that says what changed."""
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
        faults = [each for each in report.findings if each.severity.is_fault or each.caused_by]
        cards = finding_cards(self._theme, faults, self._actions)
        cards += map(self._applied, report.facts.applied)
        if report.stages:
            stages = CheckList(self._theme, report.stages)
            wanted = partial(self.output_wanted.emit, report.output)
            read = button("Read what it printed", wanted) if report.output.strip() else None
            cards.append(titled_card("Live test", stages, action=read))
        cards.append(self._quick(report))
        if report.races:
            cards.append(self._speed_card(report))
        notes = [each for each in report.findings if not each.severity.is_fault]
        cards += finding_cards(self._theme, notes, self._actions)
        has_companion = any(each.name == COMPANION for each in report.facts.applied)
        if not has_companion:
            is_next_step = report.gpu is GpuState.USABLE and report.facts.computer.restricts_reading
            cards.insert(0 if is_next_step else len(cards), self._companion(report))
        return cards

    def _speed_card(self, report: SelfTestReport) -> QWidget:
        title, note = "Speed on the CPU", "Time for one step."
        if any(race.timing.gpu_s for race in report.races):
            title, note = "GPU against CPU", f"{note} Shorter is faster."
        return titled_card(title, label(note, muted=True), RaceChart(self._theme, report.races))

    def _companion(self, report: SelfTestReport) -> QWidget:
        text = "gpumon's small companion package shows why a job crashed, even without a log."
        if report.facts.computer.restricts_reading:
            text = "This system stops gpumon from reading jobs, so it cannot show lines or stalls."
        note = label(text, wrap=True, muted=True)
        offer = button(OFFER, lambda: self._offer_companion(frame))
        frame = titled_card("Let gpumon inspect this environment's jobs", note, action=offer)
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
        files = TextBlock("\n".join(applied.files))
        undo = button("Undo…", partial(self._offer_undo, applied))
        return titled_card("Added to this environment by gpumon", files, action=undo)

    def _actions(self, finding: Finding) -> Sequence[QWidget]:
        actions: list[QWidget] = []
        if finding.fix and finding.fix.change:
            is_advised = finding.severity.is_fault and finding.fix.verified is not False
            kind = "primary" if is_advised else ""
            actions.append(button("Apply…", partial(self._offer_change, finding.fix.change), kind))
        for holder in finding.holders:
            row, end = QWidget(), button("End this process…", partial(self._offer_end, holder))
            row.setLayout(row_of(end, label(_named(holder))))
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
        undo = partial(self._fixes.undo, applied.name, self._show_outcome)
        confirm(self, "Remove what gpumon added?", "\n".join(applied.files[:12]), "Remove", undo)

    def _offer_end(self, holder: Holder) -> None:
        assert self._fixes
        end = partial(self._fixes.end, holder.pid, holder.started, self._show_outcome)
        question = f"End {_named(holder)}?"
        confirm(self, question, "Whatever it has not saved will be lost.", "End it", end)

    def _show_outcome(self, worked: bool, message: str) -> None:
        signal = self.environment_changed if worked else self.refused
        signal.emit(message)


def _named(holder: Holder) -> str:
    amount = f", {units.memory(holder.memory_mib)}" if holder.memory_mib is not None else ""
    return f"{shortened(holder.name or 'a program')} (process {holder.pid}{amount})"
