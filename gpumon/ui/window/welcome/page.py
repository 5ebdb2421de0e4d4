"""This page shows what gpumon found, offers the self-test, and points to the tray icon."""

import sys
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLabel, QSystemTrayIcon, QWidget

from gpumon.hosts.kinds import LOCAL
from gpumon.model.hosts import Host
from gpumon.model.readings.gpus import DriverState
from gpumon.model.results.self_tests import Check, Outcome
from gpumon.model.results.verdicts import Verdict
from gpumon.model.selftest.environments import Environment, environment_name
from gpumon.model.units import shortened
from gpumon.ui import words
from gpumon.ui.glyphs import Symbol, tray_icon
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.self_test.check_list import CheckList
from gpumon.ui.window.settings.login_box import LoginBox
from gpumon.ui.window.widgets.basic import button, column_in, label, row_of
from gpumon.ui.window.widgets.blocks import Stack, titled_card
from gpumon.ui.window.widgets.callout import Callout

_MAX_ENVIRONMENTS = 4
_INTRODUCTION = (
    "It watches your TensorFlow, PyTorch and JAX jobs, with no change to their code, and tells you "
    "when one leaves the GPU idle. First, see whether your GPU works."
)


class WelcomePage(QWidget):
    self_test_wanted = Signal()
    finished = Signal()

    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session, self._theme = session, theme
        self._environments: dict[Host, list[Environment]] = {}
        self._has_searched = False
        self._search_failure = ""
        self._shown: list[Check] = []
        callout = Callout(theme)
        offered = [
            callout.add_button(button("Run the self-test", self.self_test_wanted.emit, "primary")),
            callout.add_button(button("Go to the overview", self.finished.emit)),
            callout.add_button(button("Try the demo", lambda: session.set_demo(True))),
        ]
        callout.say(Symbol.INFO, "Welcome to gpumon", _INTRODUCTION, offered)
        self._cards = Stack()
        column_in(self, callout, self._cards, grows=self._cards, gap=10)
        session.changed_in_view.connect(self._refresh)

    def showEvent(self, _event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        monitor = self._session.monitor
        for host in list(monitor.links):
            if host.is_on_this_computer and host not in self._environments:
                self._environments[host] = []
                monitor.environments.find(host, partial(self._found, host))
        rows = [*self._hardware(), self._pythons()]
        if rows != self._shown:
            self._shown = rows
            found = titled_card("What gpumon found", CheckList(self._theme, rows))
            home = titled_card("Where to find it", _tray_hint(), LoginBox(self._session))
            self._cards.show_cards([found, home])

    def _found(self, host: Host, environments: list[Environment] | str) -> None:
        if isinstance(environments, str):
            self._search_failure = environments
        else:
            self._environments[host] = environments
        self._has_searched = True
        self._refresh()

    def _hardware(self) -> list[Check]:
        state = self._session.monitor.hosts.get(LOCAL)
        driver = state.driver if state else None
        if state is None or driver is None or driver.state is DriverState.ASLEEP:
            return [Check("card", "Graphics card", Outcome.UNKNOWN, "Looking…")]
        if driver.state is not DriverState.OK:
            return [Check("card", "Graphics card", Outcome.WARNING, driver.reason)]
        cards = ", ".join(card.name for card in state.cards.values())
        version = f"Version {driver.version}" if driver.version else "Answering"
        return [
            Check("card", "Graphics card", Outcome.PASSED, cards),
            Check("driver", "NVIDIA driver", Outcome.PASSED, version),
        ]

    def _pythons(self) -> Check:
        named = [
            f"{words.labelled(shortened(environment_name(each.prefix)), host)}: "
            f"{', '.join(framework.label for framework in each.frameworks)}"
            for host, environments in self._environments.items()
            for each in environments
            if each.frameworks
        ]
        if len(named) > _MAX_ENVIRONMENTS:
            named[_MAX_ENVIRONMENTS:] = [f"and {len(named) - _MAX_ENVIRONMENTS} more"]
        row = partial(Check, "environments", "Python environments")
        if named:
            return row(Outcome.PASSED, "\n".join(named))
        if not self._has_searched:
            return row(Outcome.UNKNOWN, "Looking…")
        if self._search_failure:
            return row(Outcome.UNKNOWN, f"The search failed. {self._search_failure}")
        if any(self._environments.values()):
            return row(Outcome.WARNING, "None has a framework. The self-test says what to install.")
        advice = "Install Miniforge, or Python from python.org."
        return row(Outcome.WARNING, f"No Python was found. {advice}")


def _tray_hint() -> QWidget:
    if not QSystemTrayIcon.isSystemTrayAvailable():
        where = "This desktop has no tray, so start gpumon again to bring the window back."
    elif sys.platform == "win32":
        where = "This icon is beside the clock. If Windows has hidden it, click the ^ there."
    else:
        where = "This icon is in your panel's tray. It fills with the GPU's load."
    hint, icon = QWidget(), QLabel()
    icon.setPixmap(tray_icon(7, Verdict.WORKING).pixmap(32, 32))
    text = label(f"Closing this window leaves gpumon watching. {where}", wrap=True)
    hint.setLayout(row_of(icon, text, grows=text, gap=12))
    return hint
