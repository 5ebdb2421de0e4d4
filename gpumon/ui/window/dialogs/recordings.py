"""This module saves a job's last ten minutes as a recording, and opens recordings."""

import re
import time
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from gpumon.model import units
from gpumon.model.units import shortened
from gpumon.monitor.replay import OpenedRecording, RecordedJob, open_recording
from gpumon.monitor.sharing.drafts import Draft
from gpumon.monitor.state.views import JobView
from gpumon.ui.session import Session
from gpumon.ui.window.dialogs.file_dialogs import (
    PreviewDialog,
    choose_file_to_open,
    choose_file_to_save,
)
from gpumon.ui.window.subjects.recorded import recorded_job
from gpumon.ui.window.subjects.subject import Subject
from gpumon.ui.window.widgets.basic import Strip, column_in


class Recordings(QWidget):
    """This holds the open recording, and shows its status in strips at the top of the window."""

    opened = Signal(str)
    """This carries the key of the recording's first job."""
    closed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._recording: OpenedRecording | None = None
        self._latest_request: object = None
        """This keeps an earlier recording that is slow to open from replacing a later one."""
        self._status = Strip("Dismiss", lambda: self._say(None))
        self._about = Strip("Close the recording", self._close)
        column_in(self, self._status, self._about)
        self.hide()

    def subjects(self) -> list[Subject]:
        return [recorded_job(job) for job in self._recording.jobs] if self._recording else []

    def job(self, key: str) -> RecordedJob | None:
        jobs = self._recording.jobs if self._recording else []
        return next((job for job in jobs if job.key == key), None)

    def choose_and_save(self, view: JobView) -> None:
        stem = re.sub(r"[^\w-]+", "-", view.job.name)[:40].strip("-") or "job"
        name = f"{stem}-{time.strftime('%Y%m%d-%H%M')}.jsonl"

        def preview(draft: Draft) -> None:
            save = partial(self._save, draft)
            choose = partial(choose_file_to_save, self, "Save a recording", name, "Recording", save)
            self._say(None)
            PreviewDialog(self.window(), "recording", draft.text, choose).open()

        self._say("Making the recording…")
        self._session.monitor.draft_recording(view, preview, self._say)

    def _save(self, draft: Draft, path: Path) -> None:
        saving = partial(draft.save, path)
        self._session.monitor.in_background(
            saving, lambda _: self._say(f"Saved as {path}."), self._say
        )

    def choose_and_open(self) -> None:
        kinds = "Recordings (*.jsonl *.csv *.CSV *.txt *.log);;All files (*)"
        choose_file_to_open(self, "Open a recording", self.open, kinds)

    def open(self, path: Path) -> None:
        wanted, thresholds = object(), self._session.settings.thresholds
        self._latest_request = wanted

        def show(result: OpenedRecording | str) -> None:
            if wanted is not self._latest_request:
                return
            if isinstance(result, str):
                self._say(result)
            else:
                self._show(result)

        self._say(f"Replaying {shortened(path.name)}…")
        self._session.monitor.in_background(lambda: open_recording(path, thresholds), show, show)

    def _show(self, recording: OpenedRecording) -> None:
        self._recording = recording
        count = sum(len(job.alerts) for job in recording.jobs)
        alerts = units.counted(count, "alert") if count else "no alerts"
        name = shortened(recording.name, 60)
        self._about.show_text(f"The recording {name} gave {alerts}. {recording.summary}")
        self._say(None)
        self.opened.emit(recording.jobs[0].key)

    def _close(self) -> None:
        self._recording = None
        self._about.show_text(None)
        self._say(None)
        self.closed.emit()

    def _say(self, text: str | None) -> None:
        self._status.show_text(text)
        self.setVisible(bool(text or self._recording))
