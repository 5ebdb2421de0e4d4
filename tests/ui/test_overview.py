"""The first page, a card's page, and the sidebar."""

import subprocess
import sys
from dataclasses import replace

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAccessible, QContextMenuEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLineEdit,
    QMessageBox,
    QPlainTextEdit,
    QScrollArea,
    QWidget,
)

from gpumon.model.readings.gpus import GpuProcess, ProcessName, Throttle
from gpumon.model.readings.progress import Position
from gpumon.model.readings.samples import Machine
from gpumon.model.wire.protocol import EndProcess
from gpumon.monitor.settings.store import SettingsFile
from gpumon.ui.glyphs import Symbol
from gpumon.ui.window.dialogs.name_dialog import NameDialog
from tests.rig.driver import CARD as STANDIN_CARD
from tests.rig.simulation import CARD, EPOCH, JOB, crowd
from tests.rig.window import buttons, choose, shown_text

GAME, DESKTOP = GpuProcess(700, memory_mib=7400), GpuProcess(9, False, True, 200)
NAMED = Machine(
    16,
    20.0,
    9000,
    32_768,
    gpu_holders=(ProcessName(700, "<b>game", "ana", 5.0), ProcessName(9, "Xorg", "root", 1.0)),
)
CONTROLS = (
    *(QAbstractButton, QAbstractItemView, QAbstractSpinBox),
    *(QComboBox, QLineEdit, QPlainTextEdit),
)


def rows(window):
    return [row for row in window.subject_list.rows if not isinstance(row, str)]


def test_it_opens_on_every_job_card_and_cpu_with_the_next_step(overview, host, click, see):
    host.position = lambda clock: Position("fit", clock, int(clock - EPOCH) * 5, 5000, 0, 2)
    host.run(150, gpu=8, card=replace(CARD, temperature_c=64))
    wanted = ("This computer", "GPU kept waiting", "7 % done", "5.0 steps a second", "64 °C")
    for text in (*wanted, "GPU memory 6.1 of 8.0 GB", "3.2 of 16 cores", "RAM 8.8 of 32.0 GB"):
        overview.show_overview()
        assert text in shown_text(overview.overview_page)
    assert [(row.load, row.progress[:8]) for row in rows(overview)] == [
        ("8 %", "7 % done"),
        ("8 %", ""),
    ]
    click(overview, "Why?")
    assert overview.why_page.isVisible()


def test_the_job_page_has_large_numbers_and_a_young_graph_fills_the_width(window, host):
    host.position = lambda clock: Position("fit", clock, int(clock - EPOCH) * 5, 5000, 0, 2)
    for seconds in (12, 30, 100):
        host.run(seconds, gpu=93)
        scene = window.job_page.graphs._scene
        assert (scene.end - scene.timeline.times[0]) / scene.span_s > 0.8
    text = shown_text(window.job_page.figures)
    assert all(each in text for each in ("93 %", "5.0 steps/s", "31 min", "5.9 GB"))


def test_card_wide_memory_is_labelled_well_when_the_total_is_unknown(window, host):
    card = replace(CARD, memory_total_mib=None)
    host.run(12, gpu=93, holds=False, others=[GpuProcess(JOB.pid)], card=card)
    assert "GPU memory\n6.1 GB\nall programs" in shown_text(window.job_page.figures)


def test_the_card_page_names_every_holder_and_ends_one_only_when_told(window, host, click, see):
    host.run(3, job=None, others=(DESKTOP, GAME), machine=NAMED, memory=7600)
    see(window, "<b>game holds 7.2 GB")
    table = window.holders.table

    def column(number):
        return [table.topLevelItem(n).text(number) for n in range(table.topLevelItemCount())]

    assert (column(0), column(2)) == (["<b>game", "Xorg"], ["ana", "root"])
    assert not buttons(window)["End…"].isEnabled()
    table.setCurrentItem(table.topLevelItem(0))
    table.sortByColumn(1, Qt.SortOrder.AscendingOrder)
    host.run(2, job=None, others=(DESKTOP, GAME), machine=NAMED)
    assert column(1) == ["9", "700"]
    click(window, "End…")
    assert EndProcess(700, 5.0) not in host.asked
    click(window.findChild(QMessageBox), "End it")
    assert host.asked[-1] == EndProcess(700, 5.0)
    host.run(1, job=None, others=(DESKTOP,), machine=NAMED)
    assert not buttons(window)["End…"].isEnabled()


@pytest.mark.parametrize("host", [None])
def test_the_real_agent_names_a_holder_and_reads_fan_and_pcie(driver, processes, window, see):
    holder = processes.start(["sleep", "600"], stdin=subprocess.PIPE)
    driver.set(
        f"{STANDIN_CARD} fan=41 pcie_rx=2048 pcie_tx=1024", f"proc pid={holder.pid} mem=7400"
    )
    window._session.monitor.link("local")
    for text in ("sleep holds 7.2 GB", "Fan: 41 %", "PCIe: 3 MB/s"):
        see(window, text)


def test_throttling_is_a_warning_in_the_sidebar_too(overview, host):
    host.run(10, gpu=93, card=replace(CARD, throttles=(Throttle.HEAT,), temperature_c=88))
    assert (rows(overview)[-1].status, rows(overview)[-1].glyph) == ("Too hot", Symbol.PROBLEM)
    assert "Too hot" in shown_text(overview.overview_page)


def test_a_cool_card_that_is_slowed_down_is_not_called_hot(overview, host):
    card = replace(CARD, throttles=(Throttle.HEAT,), temperature_c=56, on_battery=True)
    host.run(10, gpu=93, card=card)
    assert rows(overview)[-1].status == "Slowed down on battery"
    overview.show_subject(rows(overview)[-1].key)
    assert "Plug the computer in" in shown_text(overview)
    assert "hot" not in shown_text(overview)


def test_a_gpu_that_shares_the_ram_shows_its_use(overview, host):
    host.run(10, gpu=93, memory=6144, card=replace(CARD, memory_total_mib=None, shares_ram=True))
    assert rows(overview)[-1].status == "6.0 GB of the RAM"
    assert "GPU memory 6.0 GB, shared with RAM" in shown_text(overview.overview_page)


def test_runs_of_one_script_differ_by_their_arguments_and_can_be_renamed(overview, host, qtbot):
    sample = crowd(EPOCH, [1, 2])
    jobs = tuple(
        replace(each, job=replace(each.job, name="night.py", arguments=("-n", "9", "--mode", mode)))
        for each, mode in zip(sample.jobs, "ab", strict=True)
    )
    host.deliver(replace(sample, jobs=jobs))
    QApplication.processEvents()
    assert [row.name for row in rows(overview)[:2]] == ["night.py --mode a", "night.py --mode b"]
    listing = overview.subject_list
    where = listing.visualItemRect(listing.item(2)).center()
    click = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, where, QPoint(0, 0))
    QApplication.sendEvent(listing.viewport(), click)
    choose(overview.context_menu, "Rename, or add a note…")
    overview.context_menu.close()
    qtbot.waitUntil(lambda: overview.findChild(NameDialog) is not None, timeout=20_000)
    qtbot.keyClicks(overview.findChild(NameDialog).name, "the good one\r")
    assert [row.name for row in rows(overview)[:2]] == ["night.py --mode a", "the good one"]


def test_a_machine_gets_a_nickname(overview, host, click, see, qtbot):
    host.run(2)
    click(overview, "Rename…")
    qtbot.keyClicks(overview.findChild(NameDialog).name, "Under the desk\r")
    see(overview, "Under the desk")
    assert SettingsFile().load()[0].nicknames == ("local=Under the desk",)


def test_hundreds_of_jobs_leave_the_hardware_in_sight(overview, host, see):
    host.deliver(crowd(EPOCH, range(1, 201)))
    see(overview, "192 more are in the list")


def every_page(window, host, session):
    host.run(150, gpu=8, job=replace(JOB, has_log=True))
    for view in (*session.monitor.jobs, *session.monitor.cards):
        window.show_subject(view.key)
        yield view.key
    for name in ("Overview", "History", "Read a log", "Settings"):
        buttons(window)[name].click()
        yield name


def test_every_control_has_a_name_for_screen_readers(overview, host, session):
    for _ in every_page(overview, host, session):
        pass
    controls = [each for each in overview.findChildren(QWidget) if isinstance(each, CONTROLS)]
    own = [each for each in controls if not isinstance(each.parent(), CONTROLS)]
    own = [each for each in own if each.window().windowType() != Qt.WindowType.Popup]
    names = [QAccessible.queryAccessibleInterface(c).text(QAccessible.Text.Name) for c in own]
    nameless = [c for c, name in zip(own, names, strict=True) if not name and not c.isHidden()]
    assert (nameless, len(own) > 60) == ([], True)


@pytest.mark.skipif(sys.platform == "win32", reason="Wine's fonts are wider")
def test_at_the_least_size_no_page_is_wider_than_the_window(overview, host, session):
    overview.resize(overview.minimumSize())
    for page in every_page(overview, host, session):
        for _ in range(4):
            QApplication.processEvents()
        areas = [each for each in overview.findChildren(QScrollArea) if each.isVisible()]
        assert all(each.widget().width() <= each.viewport().width() for each in areas), page
        assert overview.layout().minimumSize().width() <= overview.width(), page
