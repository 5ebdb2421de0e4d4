"""The tray and the window share the "When it ends…" menu, and the countdown that may follow."""

import math
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Qt, QTimer, SignalInstance
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QMenu, QMessageBox

from gpumon.model import units
from gpumon.model.results.plans import Power
from gpumon.monitor.night.night import Night
from gpumon.monitor.night.power import Phase
from gpumon.monitor.state.views import JobView
from gpumon.ui.glyphs import app_icon
from gpumon.ui.session import Session

_CHOICES = {None: "Stay on", Power.SLEEP: "Sleep", Power.SHUT_DOWN: "Shut down"}
CANCEL = {Power.SLEEP: "Stay awake", Power.SHUT_DOWN: "Do not shut down"}


def submenu(menu: QMenu, title: str) -> QMenu:
    added = menu.addMenu(title)
    added.setProperty("is_rebuilt", True)
    return added


def clear_menu(menu: QMenu) -> None:
    """Clear a menu with its submenus, which Qt would otherwise keep for as long as it lives."""
    for child in menu.findChildren(QMenu, options=Qt.FindChildOption.FindDirectChildrenOnly):
        if child.property("is_rebuilt"):
            child.deleteLater()
    menu.clear()


def fill_plan_menu(menu: QMenu, session: Session, key: str, next_run: SignalInstance) -> None:
    menu.clear()
    view = session.monitor.job(key)
    if view is None:
        return
    plan = session.plans.of(view)
    text = f"Start the next run ({len(plan.runs)} waiting)…" if plan.runs else "Start the next run…"
    menu.addAction(text, partial(next_run.emit, key))
    if not view.host.is_on_this_computer:
        return
    menu.addSeparator()
    group = menu.findChild(QActionGroup) or QActionGroup(menu)
    for power, choice in _CHOICES.items():
        label = f"{choice} after the last run" if plan.runs else choice
        action = menu.addAction(label, partial(_choose, session, view, power))
        action.setCheckable(True)
        action.setChecked(plan.power is power)
        group.addAction(action)


def _choose(session: Session, view: JobView, power: Power | None) -> None:
    session.change_plan(replace(session.plans.of(view), power=power))


def countdown_in_words(night: Night) -> str:
    countdown = night.countdown
    if countdown is None:
        return ""
    will = f"This computer will {countdown.power.value}"
    if countdown.phase is Phase.COUNTING:
        return f"{will} in {math.ceil(countdown.seconds_left)} s."
    if countdown.phase is Phase.SAVING:
        return f"{will} once its messages are sent and its history is written."
    names = [units.shortened(view.title) for view in night.at_work]
    return f"{will} once {names[0] if len(names) == 1 else 'every job'} has ended."


class CountdownBox(QObject):
    """This shows the countdown above all windows, as gpumon's own is usually closed."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._night = session, session.monitor.night
        self.box: QMessageBox | None = None
        self._timer = QTimer(self, interval=500)
        self._timer.timeout.connect(self._tick)
        session.changed.connect(self._refresh)

    def close(self) -> None:
        self._timer.stop()
        box, self.box = self.box, None
        if box:
            box.finished.disconnect()
            box.hide()
            box.deleteLater()

    def _tick(self) -> None:
        self._night.tick()
        self._session.changed.emit()

    def _refresh(self) -> None:
        countdown = self._night.countdown
        if countdown is None or countdown.phase is Phase.WAITING:
            self.close()
            return
        if self.box is None:
            self.box = QMessageBox(QMessageBox.Icon.NoIcon, "gpumon", "")
            self.box.setWindowIcon(app_icon())
            self.box.setWindowFlag(Qt.WindowType.WindowStaysOnTopHint)
            self.box.setModal(False)
            self.box.setInformativeText("The job that you chose this for has ended.")
            self.box.addButton(CANCEL[countdown.power], QMessageBox.ButtonRole.RejectRole)
            self.box.finished.connect(lambda _: self._session.cancel_countdown())
            self._timer.start()
        self.box.setText(countdown_in_words(self._night))
        self.box.show()
