"""This page shows a log's diagnosis above the log, in which the relevant lines are marked."""

import threading
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, Qt, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QApplication, QSplitter, QWidget

from gpumon.model.results.findings import Finding, Severity
from gpumon.model.results.logs import LogReport, Mark
from gpumon.model.results.verdicts import Verdict
from gpumon.monitor.logs import explain, with_diagnosis
from gpumon.ui.glyphs import Glyph, Symbol
from gpumon.ui.session import Session
from gpumon.ui.theme import Theme
from gpumon.ui.window.dialogs.file_dialogs import choose_file_to_open
from gpumon.ui.window.logs.viewer import TONE_GLYPHS, LogViewer
from gpumon.ui.window.widgets.basic import (
    GlyphView,
    button,
    card,
    column_in,
    label,
    progress_bar,
    row_of,
    set_text_or_hide,
)
from gpumon.ui.window.widgets.blocks import Stack
from gpumon.ui.window.widgets.callout import Callout
from gpumon.ui.window.widgets.finding_card import finding_cards

_INTRODUCTION = (
    "Many lines that look like errors are harmless, and the one that loses the GPU often looks "
    "harmless. gpumon tells them apart, on this computer, for TensorFlow, PyTorch and JAX."
)


class LogPage(QWidget):
    self_test_wanted = Signal()

    def __init__(self, session: Session, theme: Theme) -> None:
        super().__init__()
        self._session, self._theme = session, theme
        self._abandoned = threading.Event()
        self.report: LogReport | None = None
        self.setAcceptDrops(True)
        QShortcut(QKeySequence.StandardKey.Paste, self).activated.connect(self.paste)
        QShortcut(QKeySequence.StandardKey.Open, self).activated.connect(self._open)
        callout = self.callout = Callout(theme)
        self._setup, self._progress = label(wrap=True, muted=True), progress_bar()
        callout.add_line(self._setup)
        callout.add_line(self._progress)
        add = callout.add_button
        self._self_test = add(button("Run the self-test", self.self_test_wanted.emit, "primary"))
        self._paste = add(button("Paste a log", self.paste, "primary"))
        self._paste_another = add(button("Paste another", self.paste))
        self._choose = add(button("Open a file…", self._open))
        self._drop_zone = label("Or drop a log file or a notebook here", muted=True, scale=1.12)
        self._drop_zone.setObjectName("dropZone")
        self._drop_zone.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.findings, self.viewer = Stack(), LogViewer(theme)
        self._meaning_glyph, self.meaning = GlyphView(theme, 16), label(wrap=True)
        self.viewer.mark_chosen.connect(self._explain)
        self._body = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=10)
        self._body.addWidget(self.findings)
        self._body.addWidget(self._log_card())
        column = column_in(self, callout, gap=10)
        column.addWidget(self._drop_zone, 1)
        column.addWidget(self._body, 1)
        self._show_message(Symbol.INFO, "Which lines of your log matter?", _INTRODUCTION)

    def read(self, source: Path | str, about: str = "", known: Finding | None = None) -> None:
        """Explain a log. For a job's log, `about` names it and `known` is the job's diagnosis."""
        self._abandoned.set()
        abandoned = self._abandoned = threading.Event()
        name = source.name if isinstance(source, Path) else "the log"
        self._show_message(Verdict.STARTING, "Reading…", f"Looking through {name}.")
        self._progress.show()
        show = partial(self._show_result, abandoned, about, known)
        self._session.monitor.in_background(partial(explain, source, abandoned), show, show)

    def refuse(self, why: str) -> None:
        self._abandoned.set()  # A log that is still being read would replace the message.
        self._show_message(Symbol.PROBLEM, "That cannot be read", why)

    def paste(self) -> None:
        self._take(QApplication.clipboard().mimeData())

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls() or event.mimeData().hasText():
            event.setDropAction(Qt.DropAction.CopyAction)  # A move would delete the original.
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self._take(event.mimeData())

    def _take(self, data: QMimeData | None) -> None:
        files = [url.toLocalFile() for url in data.urls() if url.isLocalFile()] if data else []
        if files:
            self.read(Path(files[0]))
        elif data and data.text().strip():
            self.read(data.text())
        else:
            self.refuse("There is no text to paste. Copy the log as text first, not as a picture.")

    def _open(self) -> None:
        choose_file_to_open(self, "Open a log or a notebook", self.read)

    def _log_card(self) -> QWidget:
        frame = card()
        header, footer = row_of(label("The log", bold=True)), row_of()
        for tone, glyph in TONE_GLYPHS.items():
            header.addSpacing(8)
            header.addWidget(GlyphView(self._theme, 13, glyph))
            header.addWidget(label(tone.name.capitalize(), muted=True))
        header.addStretch()
        header.addWidget(button("Previous", lambda: self.viewer.step(-1), "quiet"))
        header.addWidget(button("Next", lambda: self.viewer.step(1), "quiet"))
        footer.addWidget(self._meaning_glyph, 0, Qt.AlignmentFlag.AlignTop)
        footer.addWidget(self.meaning, 1)
        column_in(frame, header, self.viewer, footer, grows=self.viewer, margins=(14, 6, 10, 10))
        return frame

    def _show_message(self, glyph: Glyph, headline: str, reason: str) -> None:
        self.report = None
        self.callout.say(glyph, headline, reason, [self._paste, self._choose])
        for part in (self._setup, self._progress, self._body):
            part.hide()
        self._drop_zone.show()

    def _show_result(
        self, abandoned: threading.Event, about: str, known: Finding | None, report: LogReport | str
    ) -> None:
        if abandoned.is_set():
            return
        if isinstance(report, str):
            self.refuse(report)
            return
        report = self.report = with_diagnosis(report, known) if known else report
        offered = [self._paste_another, self._choose]
        if report.undecided:
            offered.append(self._self_test)
        self.callout.say(_glyph_of(report), report.headline, report.summary, offered)
        set_text_or_hide(self._setup, "  ·  ".join(filter(None, (about, *report.setup.in_words))))
        self._progress.hide()
        self._drop_zone.hide()
        shown = [each for each in report.findings if each.severity.is_fault or each.caused_by]
        self.findings.show_cards(finding_cards(self._theme, shown))
        self.findings.setVisible(bool(shown))
        self._body.show()
        content, room = self.findings.widget(), self.height() - self.callout.sizeHint().height()
        wanted = min(content.heightForWidth(self.width()) if content else 0, room * 3 // 5)
        self._body.setSizes([wanted, room - wanted - 2 * self._body.handleWidth()])
        self.viewer.show_log(report.text, report.marks)

    def _explain(self, mark: Mark | None) -> None:
        self._meaning_glyph.show_glyph(TONE_GLYPHS[mark.tone] if mark else Symbol.INFO)
        if mark:
            self.meaning.setText(f"{mark.tone.name.capitalize()}: {mark.title}. {mark.explanation}")
        elif self.viewer.marks:
            self.meaning.setText("Click a marked line to see what it means.")
        else:
            self.meaning.setText("gpumon recognises none of these lines.")


def _glyph_of(report: LogReport) -> Glyph:
    severities = {finding.severity for finding in report.findings}
    if Severity.PROBLEM in severities:
        return Verdict.CPU_ONLY
    if Severity.WARNING in severities:
        return Symbol.PROBLEM
    return Verdict.WORKING if report.gpu_found else Verdict.UNKNOWN
