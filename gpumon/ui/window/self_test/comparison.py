"""The "Compare…" dialog shows two environments side by side."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from gpumon.model.results.self_tests import ComparedRow
from gpumon.monitor.selftest.self_test import SelfTest, side_by_side
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.dialog import Dialog
from gpumon.ui.window.widgets.basic import button, label, plain_tooltip, row_of, scaled
from gpumon.ui.window.widgets.chooser import Choice, Chooser

_SAME = "Both sides show the same environment. To add another, close this and click Browse."


class ComparisonDialog(Dialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent, "Compare two environments", (900, 520))
        self._session = session
        self._tests: dict[int, SelfTest] = {}
        self.sides = (Chooser("First environment"), Chooser("Second environment"))
        self.table = QTreeWidget()
        self.table.setAccessibleName("Comparison")
        self.table.setColumnCount(3)
        self.table.setRootIsDecorated(False)
        self.table.setItemsExpandable(False)
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.table.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        self.status = label(muted=True, wrap=True)
        self.only_differences = QCheckBox("Only differences")
        self.only_differences.setChecked(True)
        self.only_differences.toggled.connect(self._fill)
        top = row_of()
        for number, side in enumerate(self.sides):
            side.activated.connect(partial(self._inspect, number))
            top.addWidget(side, 1)
        close = button("Close", self.accept)
        bottom = row_of(self.only_differences, self.status, close, grows=self.status)
        self.lay_out(top, self.table, bottom)

    def offer(self, choices: list[Choice], first: Choice | None) -> None:
        second = next((choice for choice in choices if choice != first), None)
        for number, wanted in enumerate((first, second)):
            self.sides[number].offer(choices, wanted)
            self._inspect(number)
        self.open()

    def _inspect(self, number: int, *_: object) -> None:
        choice = self.sides[number].chosen
        link = self._session.monitor.links.get(choice.host) if choice else None
        if choice and link:
            self._tests[number] = SelfTest(link, choice.target, self._fill, quick=True)
        self._fill()

    def _fill(self) -> None:
        self.table.clear()
        self.table.setHeaderLabels(["", *(s.chosen.name if s.chosen else "" for s in self.sides)])
        tests = [self._tests[number] for number in sorted(self._tests)]
        reports = [test.report for test in tests if test.report]
        if len(reports) < 2:
            waiting = "Looking at both…" if tests else "There is no environment to compare."
            self.status.setText(next((test.failure for test in tests if test.failure), waiting))
            return
        rows = side_by_side(*reports)
        count = sum(row.differs for row in rows)
        if self.sides[0].chosen == self.sides[1].chosen:
            self.status.setText(_SAME)
        elif count:
            self.status.setText(f"{count} difference{'s' if count > 1 else ''}, marked ≠.")
        else:
            self.status.setText("No differences.")
        sections: dict[str, QTreeWidgetItem] = {}
        for row in rows:
            if row.differs or row.section == "Result" or not self.only_differences.isChecked():
                if row.section not in sections:
                    sections[row.section] = QTreeWidgetItem(self.table, [row.section])
                    sections[row.section].setFont(0, scaled(self.font(), bold=True))
                _add_row(sections[row.section], row)
        self.table.expandAll()


def _add_row(section: QTreeWidgetItem, row: ComparedRow) -> None:
    name = f"{row.name}  ≠" if row.differs else row.name
    item = QTreeWidgetItem(section, [name, row.left, row.right])
    item.setToolTip(1, plain_tooltip(row.left))
    item.setToolTip(2, plain_tooltip(row.right))
