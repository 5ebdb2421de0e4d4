"""This page builds its controls from the settings, and applies and saves each change at once."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import (
    QButtonGroup,
    QCheckBox,
    QDoubleSpinBox,
    QHBoxLayout,
    QRadioButton,
    QVBoxLayout,
    QWidget,
)

from gpumon import __version__
from gpumon.model.results.verdicts import ALERTS
from gpumon.model.settings import OPTIONS, Option, Section, Settings
from gpumon.ui.session import Session
from gpumon.ui.window.settings.lists import CompanionList, MachineList, NameList
from gpumon.ui.window.settings.login_box import LoginBox
from gpumon.ui.window.settings.messages import ServiceList
from gpumon.ui.window.widgets.basic import button, card, column_in, label, row_of
from gpumon.ui.window.widgets.blocks import Fold, Stack
from gpumon.ui.window.widgets.flow import FlowLayout


class _NumberBox(QDoubleSpinBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # Scrolling the page past it must not change a setting.


class SettingsPage(Stack):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.alerts = {name: QCheckBox(topic.label) for name, topic in ALERTS.items()}
        self.switches: dict[str, QCheckBox] = {}
        self.numbers: dict[str, QDoubleSpinBox] = {}
        self.choices: dict[tuple[str, str], QRadioButton] = {}
        self.machines = MachineList(session)
        self.companions = CompanionList(session)
        self.services = ServiceList(session)
        self.muted = NameList("Scripts that never alert")
        self._muted_part = QWidget()
        body = QWidget()
        self._column = column_in(body, label("Settings", scale=1.4, bold=True), gap=10)
        general = self._section(Section.GENERAL.value)
        general.addWidget(LoginBox(session))
        self._add_options(general, Section.GENERAL)
        self._add_alerts()
        messages = self._section(Section.MESSAGES.value)
        messages.addWidget(self.services)
        self._add_options(messages, Section.MESSAGES)
        self._section("Looking into jobs").addWidget(self.companions)
        self._section("Other machines").addWidget(self.machines)
        self._add_options(self._section(Section.HISTORY.value), Section.HISTORY)
        self._add_advanced()
        self._add_about()
        self._column.addStretch()
        self.setWidget(body)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        session.settings_changed.connect(self._show_settings)
        self._show_settings()

    def _section(self, title: str) -> QVBoxLayout:
        frame = card()
        self._column.addWidget(frame)
        return column_in(frame, label(title, bold=True), margins=(16, 12, 16, 12))

    def _add_alerts(self) -> None:
        section = self._section(Section.ALERTS.value)
        boxes = QWidget()
        widest = max(box.sizeHint().width() for box in self.alerts.values())
        flow = FlowLayout(boxes, min(widest + 20, 380), gap=6)
        for box in self.alerts.values():
            box.clicked.connect(self._store_alerts)
            box.setMinimumWidth(100)
            flow.addWidget(box)
        section.addWidget(boxes)
        self._add_options(section, Section.ALERTS)
        test = button("Show a test notification", self._session.test_notification_wanted.emit)
        section.addWidget(test, 0, Qt.AlignmentFlag.AlignLeft)
        row = row_of(self.muted, grows=self.muted)
        row.addWidget(button("Turn alerts back on", self._unmute), 0, Qt.AlignmentFlag.AlignTop)
        heading = label("These scripts never alert", muted=True)
        column_in(self._muted_part, heading, row, margins=(0, 6, 0, 0))
        section.addWidget(self._muted_part)

    def _add_advanced(self) -> None:
        content = QWidget()
        column = column_in(content)
        self._section(Section.JUDGING.value).addWidget(Fold("Detection thresholds", content))
        self._add_options(column, Section.JUDGING)
        restore = button("Restore defaults", self._restore_thresholds)
        column.addWidget(restore, 0, Qt.AlignmentFlag.AlignLeft)

    def _add_options(self, column: QVBoxLayout, section: Section) -> None:
        for name, option in OPTIONS.items():
            if option.section is not section:
                continue
            if option.limits:
                column.addLayout(self._number_row(name, option, *option.limits))
            elif option.choices:
                column.addLayout(self._choice_row(name, option))
            else:
                box = self.switches[name] = QCheckBox(option.label)
                box.clicked.connect(lambda checked, name=name: self._store(name, checked))
                column.addWidget(box)
            if option.hint:
                column.addWidget(label(option.hint, wrap=True, muted=True))

    def _number_row(self, name: str, option: Option, lowest: float, highest: float) -> QHBoxLayout:
        box = self.numbers[name] = _NumberBox()
        box.setDecimals(1 if option.step < 1 else 0)
        box.setRange(lowest, highest)
        box.setSingleStep(option.step)
        box.setSuffix(f" {option.unit}")
        box.setSpecialValueText(option.zero_means)
        box.setKeyboardTracking(False)
        box.setAccessibleName(option.label)
        box.setFixedWidth(self.fontMetrics().horizontalAdvance("100000 MB") + 44)
        box.valueChanged.connect(partial(self._store_number, name))
        caption = label(option.label, wrap=True)
        return row_of(caption, box, grows=caption)

    def _choice_row(self, name: str, option: Option) -> QHBoxLayout:
        caption, group = label(option.label, wrap=True), QButtonGroup(self)
        row = row_of(caption, grows=caption, gap=16)
        for value, text in option.choices.items():
            choice = self.choices[name, value] = QRadioButton(text)
            choice.clicked.connect(lambda _checked, value=value: self._store(name, value))
            group.addButton(choice)
            row.addWidget(choice)
        return row

    def _add_about(self) -> None:
        text = "gpumon keeps watching after you close this window. Launch gpumon to reopen it."
        about = label(text, wrap=True, muted=True)
        demo = button("Try the demo", lambda: self._session.set_demo(True))
        self._section(f"gpumon {__version__}").addLayout(row_of(about, demo, grows=about))

    def _show_settings(self) -> None:
        settings = self._session.settings
        for name, box in self.alerts.items():
            box.setChecked(name not in settings.silenced_verdicts)
        for name, number in self.numbers.items():
            number.blockSignals(True)
            number.setValue(settings.value_of(name))
            number.blockSignals(False)
        for name, box in self.switches.items():
            box.setChecked(settings.value_of(name))
        for (name, value), choice in self.choices.items():
            choice.setChecked(settings.value_of(name) == value)
        self.muted.show_names(settings.muted_scripts)
        self._muted_part.setVisible(bool(settings.muted_scripts))

    def _store(self, name: str, value: object) -> None:
        self._session.change_settings(self._session.settings.with_value(name, value))

    def _store_alerts(self) -> None:
        stored = self._session.settings.silenced_verdicts
        # Names that a newer gpumon has written must be kept.
        unknown = [name for name in stored if name not in self.alerts]
        silenced = [name for name, box in self.alerts.items() if not box.isChecked()]
        self._store("silenced_verdicts", (*unknown, *silenced))

    def _store_number(self, name: str, value: float) -> None:
        self._store(name, round(value, 1) if OPTIONS[name].step < 1 else round(value))

    def _restore_thresholds(self) -> None:
        settings = self._session.settings
        for name, option in OPTIONS.items():
            if option.section is Section.JUDGING:
                settings = settings.with_value(name, Settings().value_of(name))
        self._session.change_settings(settings)

    def _unmute(self) -> None:
        row = self.muted.currentRow()
        if row >= 0:
            self._session.mute(self._session.settings.muted_scripts[row], False)
