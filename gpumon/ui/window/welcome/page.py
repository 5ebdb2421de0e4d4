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
from gpumon.model.units import listed, shortened
from gpumon.ui import words
from gpumon.ui.glyphs import Symbol, tray_icon
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.dialogs.companion_offer import CompanionOffer
from gpumon.ui.window.self_test.check_list import CheckList
from gpumon.ui.window.settings.login_box import LoginBox
from gpumon.ui.window.widgets.basic import button, card, column_in, label, row_of, set_kind
from gpumon.ui.window.widgets.blocks import Stack, titled_card
from gpumon.ui.window.widgets.callout import Callout

_MAX_ENVIRONMENTS = 4
_INTRODUCTION = (
    "It watches your TensorFlow, PyTorch and JAX jobs, with no change to their code, and tells you "
    "when one leaves the GPU idle."
)
_WHAT_THE_COMPANION_ADDS = (
    "The companion is a few small files in a Python environment. With it, gpumon can tell you why "
    "a job crashed, and its exact last results."
)
_WHY_IT_COMES_FIRST = (
    "On Ubuntu and in WSL, gpumon also needs it to see a job's progress and results."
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
        self._callout = Callout(theme)
        self._self_test = button("Run the self-test", self.self_test_wanted.emit, "primary")
        self._buttons = [
            self._self_test,
            button("Go to the overview", self.finished.emit),
            button("Try the demo", lambda: session.set_demo(True)),
        ]
        for each in self._buttons:
            self._callout.add_button(each)
        self.offer = CompanionOffer(session)
        self.offer.added.connect(self._search_again)
        self._step, self._about = label(bold=True), label(wrap=True)
        self._companion = card()
        column_in(
            self._companion, self._step, self._about, self.offer, gap=6, margins=(16, 12, 16, 12)
        )
        self._cards = Stack()
        column_in(self, self._callout, self._companion, self._cards, grows=self._cards, gap=10)
        self._show_the_steps()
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
        self._show_the_steps()
        self._refresh()

    def _search_again(self) -> None:
        for host in self._environments:
            self._session.monitor.environments.find(host, partial(self._found, host))

    def _show_the_steps(self) -> None:
        """Make the companion the first step where jobs cannot be read without it."""
        self.offer.offer(self._environments)
        found = [(host, each) for host, own in self._environments.items() for each in own]
        has_it = [environment_name(each.prefix) for _, each in found if each.companion_files]
        is_needed = any(each.needs_the_companion for _, each in found)
        is_first = is_needed and not has_it
        self._step.setText("First, add the companion" if is_first else "The companion")
        about = [_WHAT_THE_COMPANION_ADDS, _WHY_IT_COMES_FIRST if is_needed else ""]
        about.append(f"It is in {shortened(listed(has_it), 80)}." if has_it else "")
        self._about.setText(" ".join(filter(None, about)))
        self._companion.setVisible(bool(found))
        for each, is_next in ((self.offer.add, is_first), (self._self_test, not is_first)):
            set_kind(each, "primary" if is_next else "")
        step = "Add the companion below, and then" if is_first else "First,"
        said = f"{_INTRODUCTION} {step} see whether your GPU works."
        self._callout.say(Symbol.INFO, "Welcome to gpumon", said, self._buttons)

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
