import contextlib
import sqlite3

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QLabel, QMessageBox

from gpumon.model.results.endings import Outcome
from gpumon.model.results.progress import SeenProgress, StoredProgress
from gpumon.model.results.runs import StoredEnding
from gpumon.model.results.series import GPU_PERCENT
from gpumon.monitor.history import actions
from gpumon.ui.window.dialogs.name_dialog import NameDialog
from tests.rig.runs import START, run_update, store
from tests.rig.waiting import PATIENCE_S
from tests.rig.window import buttons, choose, pick_file, preview_in, shown_text


@pytest.fixture
def page(window, click, see):
    store(
        run_update(rate=3.0, size=32),
        run_update(900, 3600, pid=7, gpu=90, rate=13.5, size=32),
        run_update(name="<b>x</b>.py", pid=9),
    )
    click(window, "History")
    see(window, "3 runs")
    return window.history_page


def test_search_open_zoom_and_export(page, click, see, qtbot, tmp_path):
    qtbot.keyClicks(page.runs.search, "<b>")
    see(page, "1 run")
    click(page, "Open")
    see(page, "<b>x</b>.py is underfed")
    assert all(text in shown_text(page) for text in ("8 %", "7.5 Wh", "TensorFlow: 2.22.0"))
    zoomable = page.view.zoomable
    click(page, "Zoom in")
    assert zoomable.span_s == 133
    zoomable.graphs.first.graph.cursor_moved.emit(-60.0)
    see(page, "CPU: 2.4 cores")
    click(page, "Whole run")
    assert zoomable.span_s == 299
    formats = buttons(page)["Export"].menu()
    choose(formats, "Picture of the graphs (PNG)…")
    pick_file(page, tmp_path / "run.png")
    see(page, "Saved as")
    assert QImage(str(tmp_path / "run.png")).width() > 1000
    choose(formats, "Samples (CSV)…")
    pick_file(page, tmp_path / "gone/run.csv")
    see(page, "cannot be written")
    choose(formats, "Report to share (HTML)…")
    preview = preview_in(page, qtbot)
    assert "Script: /home/<user>/<b>x</b>.py\n" in preview.text.toPlainText()
    click(preview, "Save…")
    pick_file(page, tmp_path / "run.html")
    see(page, "run.html")
    assert "RTX 3070" in (tmp_path / "run.html").read_text()


def test_zooming_into_a_long_run_brings_back_each_second(window, click, see, qtbot):
    store(run_update(seconds=40_000))
    click(window, "History")
    see(window, "1 run")
    click(window, "Open")
    see(window, "Began 2")
    zoomable = window.history_page.view.zoomable
    for _ in range(9):
        click(window, "Zoom in")

    def loads():
        return set(zoomable.graphs._scene.timeline.values[GPU_PERCENT][:-1])

    qtbot.waitUntil(lambda: loads() == {7, 8, 9}, timeout=PATIENCE_S * 1000)
    click(window, "Whole run")
    assert 7 < min(loads()) <= max(loads()) < 9


def test_a_damaged_history_is_repaired_and_listed_with_a_word(window, click, see):
    store(run_update(), run_update(pid=7))
    with contextlib.closing(sqlite3.connect(actions.history_path())) as connection, connection:
        connection.execute("UPDATE runs SET last_seen = 'oops' WHERE id = 1")
    click(window, "History")
    see(window, "gpumon saved 1 run, and lost up to 1 run")
    see(window.history_page.runs, "1 run")


def test_a_run_is_compared_with_its_script_s_last_and_can_be_deleted(page, click, see):
    click(page, "Compare")
    see(page, "The later run was 4.5 times faster")
    see(page, "was 8 %")
    click(page, "Back")
    click(page, "Delete…")
    click(page.findChild(QMessageBox), "Delete")
    see(page, "2 runs")
    assert {run.job.pid for run in actions.find_runs()} == {9, 42}


def test_with_no_runs_it_says_what_will_come(window, click, see):
    click(window, "History")
    see(window, "No run has been recorded yet")


def test_it_sorts_by_what_a_column_means(page, see):
    see(page, "3 runs")
    table = page.runs.table
    table.sortByColumn(5, Qt.SortOrder.DescendingOrder)
    assert [table.topLevelItem(n).text(5) for n in range(3)] == ["13.5", "3.0", ""]


def test_by_keyboard_into_the_list_and_a_run_and_back(page, see, qtbot):
    see(page, "3 runs")
    page.window().activateWindow()
    page.runs.search.setFocus()
    qtbot.waitUntil(page.runs.search.hasFocus)
    for keys in ((Qt.Key.Key_Escape,), (Qt.Key.Key_Left, Qt.KeyboardModifier.AltModifier)):
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Down)
        assert page.runs.table.hasFocus()
        qtbot.keyClick(page.runs.table, Qt.Key.Key_Return)
        see(page, "Began 2026")
        qtbot.keyClick(QApplication.focusWidget(), *keys)
        assert page.runs.isVisible()


def test_a_drag_zooms_in(page, click, see, qtbot):
    click(page, "Open")
    see(page, "Began 2026")
    for _ in range(4):  # Each level of the layout takes a turn.
        QApplication.processEvents()
    zoomable = page.view.zoomable
    graph = zoomable.graphs.first.graph
    whole_s, view = zoomable.span_s, graph.viewport()
    share = view.width() / 4 / graph.getViewBox().width()
    qtbot.mousePress(view, Qt.MouseButton.LeftButton, pos=QPoint(view.width() // 2, 60))
    qtbot.mouseRelease(view, Qt.MouseButton.LeftButton, pos=QPoint(view.width() * 3 // 4, 60))
    assert zoomable.span_s == pytest.approx(whole_s * share, rel=0.05)


def test_a_run_gets_a_name_and_a_note_that_the_search_finds(page, click, see, qtbot):
    click(page, "Open")
    click(page, "Rename…")
    qtbot.waitUntil(lambda: page.findChild(NameDialog) is not None, timeout=20_000)
    dialog = page.findChild(NameDialog)
    dialog.name.setText("<i>best")
    dialog.note.setPlainText("With four workers.")
    click(dialog, "Save")
    see(page, "With four workers.")
    assert [run.title for run in actions.find_runs("workers")] == ["<i>best"]


def test_differences_are_marked_by_shape_and_by_colour(page, click, see):
    click(page, "Compare")
    see(page, "▲ was 3.0")
    tones = {each.text(): each.property("tone") for each in page.findChildren(QLabel)}
    assert tones["▲ was 3.0"] == tones["▲ was 8 %"] == "good"


def test_fewer_steps_of_a_larger_batch_are_not_marked_as_worse(window, click, see):
    store(run_update(rate=12.0, size=32), run_update(900, pid=7, rate=6.0, size=512))
    click(window, "History")
    see(window, "2 runs")
    click(window.history_page, "Compare")
    see(window, "8.0 times faster, in samples a second")
    tones = {each.text(): each.property("tone") for each in window.findChildren(QLabel)}
    assert (tones["▼ was 12.0"] or "", tones["▲ was 384"]) == ("", "good")


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        (
            Outcome.CRASHED,
            " It was last seen at epoch 21 of 25, with 82 % done, 40 s before it ended.",
        ),
        (Outcome.FINISHED, ""),
    ],
)
def test_only_a_run_that_broke_off_says_where_it_was_last_seen(window, click, see, outcome, words):
    seen = SeenProgress(START + 260, 2050, 21, 25, 0.825)
    ending = StoredEnding(outcome, START + 300, "train.py has ended", "")
    store(run_update(ended=True, ending=ending, progress=StoredProgress(seen)))
    click(window, "History")
    see(window, "1 run")
    click(window.history_page, "Open")
    see(window, "train.py ended at")
    (about,) = [e.text() for e in window.findChildren(QLabel) if e.text().startswith("Began 2")]
    assert about.partition(".")[2] == words
