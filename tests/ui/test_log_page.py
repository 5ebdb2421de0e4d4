from dataclasses import replace

import pytest
from PySide6.QtCore import QMimeData, QPoint, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QApplication

from gpumon.model.selftest.changes import Output
from tests.rig.profiles import as_the_simulated_job
from tests.rig.simulation import JOB
from tests.rig.window import buttons, shown_text

LOG = """\
2024-05-01 10:00:00.1: W tensorflow/compiler/tf2tensorrt/utils.cc:38] Could not find TensorRT
<b>not bold</b> \N{ROCKET}
2024-05-01 10:00:01.2: W dso_loader.cc:64] Could not load dynamic library 'cudnn64_8.dll'; dlerror
2024-05-01 10:00:01.3: W gpu_device.cc:1934] Cannot dlopen some GPU libraries.
Skipping registering GPU devices...
"""


@pytest.fixture
def page(window, click):
    click(window, "Read a log")
    return window.log_page


def test_a_pasted_log_gives_the_answer_then_explains_a_clicked_line(page, click, see, qtbot):
    QApplication.clipboard().setText(LOG)
    click(page, "Paste a log")
    see(page, "The GPU was not found")
    see(page, "Fatal: ")
    assert "<b>not bold</b>" in page.viewer.toPlainText()
    assert page.viewer.toPlainText()[page.viewer.current.start :].startswith(
        "2024-05-01 10:00:01.2"
    )
    first_line = page.viewer.cursorRect(page.viewer.cursor_at(20)).center()
    qtbot.mouseClick(page.viewer.viewport(), Qt.MouseButton.LeftButton, pos=first_line)
    see(page, "Harmless: ")


def test_a_dropped_file_that_cannot_decide_offers_the_self_test(page, see, tmp_path):
    (tmp_path / "run.log").write_text(LOG.splitlines()[0], encoding="utf-16")
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(tmp_path / "run.log")])
    no_keys = (Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    page.dropEvent(QDropEvent(QPoint(9, 9), Qt.DropAction.CopyAction, data, *no_keys))
    see(page, "This log does not say")
    assert "Run the self-test" in buttons(page)


def test_what_is_no_log_gets_a_reason(page, click, see, tmp_path):
    QApplication.clipboard().clear()
    click(page, "Paste a log")
    see(page, "There is no text to paste")
    (tmp_path / "shot.png").write_bytes(b"\x89PNG\r\n")
    page.read(tmp_path / "shot.png")
    see(page, "shot.png is a picture")


def test_a_refusal_stays_when_an_earlier_log_has_been_read(page, click, finish_later):
    page.read(LOG)
    QApplication.clipboard().clear()
    click(page, "Paste a log")
    finish_later.pop()()
    assert "There is no text to paste" in shown_text(page)


def test_a_job_s_log_keeps_its_diagnosis_and_names_file_and_job(window, host, click, see):
    host.profile = as_the_simulated_job("python-input__generator.py")
    host.log = Output("Epoch 1/9\n", "/project/run.log")
    host.run(150, gpu=8, job=replace(JOB, has_log=True))
    click(window, "Read its log")
    see(window.log_page, "/project/run.log, from train.py")
    see(window.log_page, "Python code makes the data more slowly")
    assert "Run the self-test" not in buttons(window.log_page)
