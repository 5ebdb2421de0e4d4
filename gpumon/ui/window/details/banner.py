"""The banner gives the answer about a job or a card, with buttons for the next steps."""

from itertools import zip_longest

from PySide6.QtCore import SignalInstance
from PySide6.QtWidgets import QPushButton, QWidget

from gpumon.ui.night import fill_plan_menu
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.tray import fill_snooze_menu
from gpumon.ui.window.dialogs.companion_dialog import NEXT_TIME
from gpumon.ui.window.requests import Requests
from gpumon.ui.window.subjects.subject import Subject
from gpumon.ui.window.widgets.basic import (
    GlyphView,
    button,
    label,
    menu_button,
    row_of,
    set_text_or_hide,
)
from gpumon.ui.window.widgets.blocks import TextBlock
from gpumon.ui.window.widgets.callout import Callout
from gpumon.ui.window.widgets.figures import ProgressLine

_MOST_NOTES = 3
_IS_STOPPING = "It has been asked to stop, and may be saving its work."


class Banner(Callout):
    def __init__(self, session: Session, theme: Theme, requests: Requests) -> None:
        super().__init__(theme)
        self._session = session
        self._key = self._job_to_end = ""
        self._script: str | None = None
        self._advice = label(wrap=True, muted=True)
        self._notes = [_NoteRow(theme) for _ in range(_MOST_NOTES)]
        self._code = TextBlock("", "code")
        self.progress = ProgressLine()
        self.comparison = label(wrap=True, bold=True)
        self._saving = label(wrap=True, bold=True)
        self.result = label(wrap=True, bold=True)
        self._plan, self._stopping = label(wrap=True), label(_IS_STOPPING, wrap=True, bold=True)
        in_bold = (self.result, self.comparison, self._saving, self._stopping)
        for line in (self._code, self._advice, self.progress, *in_bold, *self._notes, self._plan):
            self.add_line(line)
        add = self.add_button

        def asking(text: str, request: SignalInstance, kind: str = "") -> QPushButton:
            return add(button(text, lambda: request.emit(self._key), kind))

        self._demo = add(button("Try the demo", lambda: session.set_demo(True), "primary"))
        self._needed_self_test = asking("Run the self-test", requests.self_test, "primary")
        self._why = asking("Why?", requests.why, "primary")
        self._where = asking("Where does its time go?", requests.why)
        self._allow = asking("Let gpumon look into it…", requests.why)
        self._self_test = asking("Run the self-test", requests.self_test)
        self._log = asking("Read its log", requests.log)
        self._companion = asking(NEXT_TIME, requests.companion)
        self._snooze = add(menu_button("Snooze"))
        fill_snooze_menu(self._snooze.menu(), session)
        self._mute = add(button("Never alert for this script", lambda: self._set_muted(True)))
        self._unmute = add(button("Alert for this script again", lambda: self._set_muted(False)))
        self.when_it_ends = add(menu_button("When it ends…"))
        menu = self.when_it_ends.menu()
        menu.aboutToShow.connect(
            lambda: fill_plan_menu(menu, session, self._key, requests.next_run)
        )
        self._end = add(button("End…", lambda: requests.end.emit(self._job_to_end)))

    def show_subject(self, subject: Subject) -> None:
        self._key, self._script = subject.key, subject.script
        set_text_or_hide(self._advice, subject.advice)
        set_text_or_hide(self.result, subject.result)
        set_text_or_hide(self.comparison, subject.comparison)
        set_text_or_hide(self._saving, subject.saving)
        set_text_or_hide(self._plan, subject.plan)
        self._offer_to_end(subject)
        self.progress.show_progress(subject.progress)
        if subject.code != self._code.toPlainText():
            self._code.setPlainText(subject.code)
        self._code.setVisible(bool(subject.code))
        for row, note in zip_longest(self._notes, subject.notes[:_MOST_NOTES]):
            row.text.setText(note or "")
            row.setVisible(bool(note))
        muted = subject.script in self._session.settings.muted_scripts
        wanted = {
            self._demo: subject.offers_demo and not self._session.in_demo,
            self._needed_self_test: subject.needs_self_test,
            self._why: subject.needs_why,
            self._where: subject.offers_why
            and not (subject.alerts or subject.is_refused or subject.needs_why),
            self._allow: subject.is_refused and not subject.needs_why,
            self._self_test: subject.offers_self_test and not subject.needs_self_test,
            self._log: subject.offers_log,
            self._companion: subject.offers_companion,
            self._snooze: subject.alerts and not muted and not self._session.snooze_ends,
            self._mute: subject.alerts and not muted,
            self._unmute: muted,
            self.when_it_ends: subject.offers_a_plan,
            self._end: bool(subject.job_to_end),
        }
        offered = [each for each, visible in wanted.items() if visible]
        self.say(subject.glyph, subject.headline, subject.reason, offered)

    def _offer_to_end(self, subject: Subject) -> None:
        self._job_to_end = subject.job_to_end
        was_asked = self._session.was_asked_to_stop(subject.job_to_end)
        self._stopping.setVisible(was_asked and subject.job_to_end == subject.key)
        text = "End…" if subject.job_to_end == subject.key else "End the idle job…"
        self._end.setText("Force it to end…" if was_asked else text)

    def _set_muted(self, muted: bool) -> None:
        if self._script is not None:
            self._session.mute(self._script, muted)


class _NoteRow(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.text = label(wrap=True)
        self.setLayout(
            row_of(GlyphView(theme, 14), self.text, grows=self.text, margins=(0, 3, 0, 0))
        )
