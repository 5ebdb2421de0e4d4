"""Results, sweeps and changes in the window, by clicking."""

import csv
from dataclasses import replace

import pytest
from PySide6.QtCore import Qt

from gpumon.model.readings.exits import ExitReport, ProcessExit, Status
from gpumon.model.readings.origins import Origin
from gpumon.model.readings.progress import Position
from gpumon.model.results.endings import Outcome
from gpumon.model.results.series import LOSS
from gpumon.model.selftest.changes import Output
from gpumon.model.selftest.environments import Environment, EnvironmentList, Kind
from gpumon.ui.desktop_sink import SWEEP_OF
from gpumon.ui.window.details import output_end
from gpumon.ui.window.graphs.curves import curve
from tests.rig.results import fit_of, trial_of
from tests.rig.runs import ended_run, store
from tests.rig.simulation import EPOCH, JOB, PID
from tests.rig.waiting import PATIENCE_S
from tests.rig.window import buttons, choose, pick_file, preview_in, shown_text

# The run with the lowest training loss has the worst validation loss.
SWEEP = {
    "1e-3": {"loss": [0.9, 0.6, 0.5], "val_loss": [0.9, 0.7, 0.6]},
    "0.1": {"loss": [0.5, 0.1, 0.01], "val_loss": [0.8, 0.9, 1.4]},
    "0.01": {"loss": [0.8, 0.4, 0.3], "val_loss": [0.7, 0.45, 0.5]},
}


def column(table, heading):
    headings = [table.headerItem().text(n) for n in range(table.columnCount())]
    rows = (table.topLevelItem(n) for n in range(table.topLevelItemCount()))
    return [row.text(headings.index(heading)) for row in rows]


def lines_drawn(qtbot, chart, count):
    qtbot.waitUntil(lambda: len(chart.lines) == count, timeout=PATIENCE_S * 1000)
    return chart.lines


@pytest.fixture
def sweep(window, click, see):
    for n, (rate, curves) in enumerate(SWEEP.items(), 1):
        arguments = ("--lr", rate, "--data", "cats")
        store(ended_run(n, *arguments, first=110 * n, results=[fit_of(**curves)]))
    store(ended_run(9, "--lr", "3", "--data", "cats", first=440, outcome=Outcome.CRASHED))
    click(window, "History")
    see(window, "4 runs")
    table = window.history_page.runs.table
    assert (column(table, "Job"), column(table, "Result")) == (
        ["train.py: a sweep of 4 runs"],
        ["val_loss 0.450"],
    )
    click(window, "Open")
    see(window, "3 finished, 1 crashed. Best val_loss 0.450, with --lr 0.01, at epoch 2 of 3.")
    return window.history_page.sweep


def test_a_sweep_is_one_table_with_the_best_first(sweep, qtbot):
    assert column(sweep.table, "Run") == ["run 3, ★ best", "run 1", "run 2", "run 4"]
    assert column(sweep.table, "Outcome") == ["Finished"] * 3 + ["Crashed"]
    assert [line.curve.values for line in lines_drawn(qtbot, sweep.chart, 3)] == [
        tuple(SWEEP[rate]["val_loss"]) for rate in ("0.01", "1e-3", "0.1")
    ]
    sweep.table.sortByColumn(3, Qt.SortOrder.AscendingOrder)
    assert column(sweep.table, "--lr") == ["1e-3", "0.01", "0.1", "3"]
    sweep.table.setCurrentItem(sweep.table.topLevelItem(0))
    assert lines_drawn(qtbot, sweep.chart, 1)[0].name == "--lr 1e-3"


def test_another_metric_has_another_best(sweep, see, qtbot):
    sweep.chooser.setFocus()
    qtbot.keyClick(sweep.chooser, Qt.Key.Key_Up)
    see(sweep, "Best last loss 0.01, with --lr 0.1.")


def test_from_the_table_to_a_file_and_to_a_run_and_back(window, sweep, click, see, tmp_path):
    click(sweep, "Export as CSV…")
    pick_file(sweep, tmp_path / "sweep.csv")
    see(sweep, "Saved as")
    rows = csv.DictReader((tmp_path / "sweep.csv").read_text("utf-8-sig").splitlines())
    assert [row["lr"] for row in rows if row["is_best"] == "True"] == ["0.01"]
    sweep.table.setCurrentItem(sweep.table.topLevelItem(0))
    click(sweep, "Open")
    see(window, "val_loss: best 0.450 at 2")
    assert "Show its sweep of 4 runs" in buttons(window)
    click(window, "Back")
    assert sweep.isVisible()


def test_a_study_opens_as_the_table_of_its_trials(window, click, see):
    trials = [trial_of(n, value, lr=n, kind="<b>x") for n, value in enumerate([0.5, 0.9, 0.7])]
    store(ended_run(1, results=trials))
    click(window, "History")
    see(window, "1 run")
    click(window, "Open")
    see(window, "train.py: 3 trials")
    assert column(window.history_page.sweep.table, "Trial") == [
        "trial 1, ★ best",
        "trial 2",
        "trial 0",
    ]


def test_compare_shows_what_changed_beside_the_speed_and_the_result(window, click, see, qtbot):
    code = "data = load()\nfit(data)\n"
    before = {"origin": Origin(code, "a" * 40, ("keras 3.1",)), "results": [fit_of(val_acc=[0.7])]}
    cached = code.replace("load()", "load().cache()")
    after = {"origin": Origin(cached, "b" * 40, ("keras 3.2",)), "results": [fit_of(val_acc=[0.8])]}
    store(
        ended_run(1, rate=2, size=8, **before),
        ended_run(2, "--amp", first=110, rate=8, size=8, **after),
    )
    click(window, "History")
    see(window, "2 runs")
    click(window, "Compare")
    see(window, "was 4.0 times faster; it had a best val_acc of 0.800, against 0.700")
    changes = (
        "none  →  yes",
        "3.1  →  3.2",
        "aaaaaaaaaa  →  bbbbbbbbbb",
        "- data = load()\n+ data = load().cache()",
    )
    assert [each for each in changes if each not in shown_text(window)] == []
    formats = buttons(window)["Export"].menu()
    for choice, has_code in (
        ("Report of both runs (HTML)…", False),
        ("Report with the changes to the code (HTML)…", True),
    ):
        choose(formats, choice)
        preview = preview_in(window, qtbot)
        assert ("cache()" in preview.text.toPlainText()) == has_code
        preview.reject()


def test_a_job_s_page_follows_its_curves_and_ends_with_its_result(window, host, see):
    losses = [0.9, 0.5, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7]
    host.run(20, gpu=90)
    host.run(1, gpu=90, results=(fit_of(epochs=10, final=False, loss=[0.3] * 9, val_loss=losses),))
    see(window, "Best val_loss so far 0.400, at epoch 3 of 10.")
    see(window, "val_loss has been getting worse since epoch 3. It was 0.400 then, and 0.700")
    chart = window.job_page.results.charts[0]
    assert [(line.name, line.best_at) for line in chart.lines] == [("val_loss", 3), ("loss", None)]
    chart.read_out(4.2)
    see(window, "val_loss: 0.450")
    last = fit_of(first=10, loss=[0.2], val_loss=[0.35])
    host.exit_report = ExitReport(ProcessExit(PID, Status(0)), results=(last,))
    host.run(3, job=None)
    see(window, "Best val_loss 0.350, at epoch 10 of 10. It ran for")
    assert "getting worse" not in shown_text(window)


def test_a_loss_that_was_only_read_now_and_then_has_no_plateau(window, host, see, session):
    host.position = lambda clock: Position("loop", clock, int(clock - EPOCH), 999).with_loss(
        0.6739 + (clock < EPOCH + 10)
    )
    host.run(60, gpu=90)
    timeline = session.monitor.jobs[0].timeline
    host.run(3, job=None)
    see(window, "Loss when last seen: 0.6739")
    _, values = curve(timeline, LOSS, timeline.times[-1], 60)
    assert [value for value in values if value == value] == pytest.approx([1.6739, 0.6739])


def test_the_end_of_a_job_s_output_shows_as_plain_text(window, host, see):
    host.output = Output("Epoch 3\n<b>loss</b> 0.5", "/p/train.log")
    host.run(3, gpu=90)
    see(window, "The end of its output")
    see(window, "Epoch 3\n<b>loss</b> 0.5")


def test_earlier_lines_do_not_pass_for_the_end_once_the_file_is_written_over(
    window, host, see, qtbot, monkeypatch
):
    monkeypatch.setattr(output_end, "_READ_EVERY_S", 0)
    host.output = Output("Epoch 3", "/p/train.log")
    host.run(3, gpu=90)
    see(window, "Epoch 3")
    host.output = Output("")
    host.run(3, gpu=90)
    qtbot.waitUntil(lambda: not window.findChild(output_end.OutputEnd).isVisible())


def test_a_click_on_a_sweep_s_notification_opens_its_table(window, host, see, session):
    jobs = [replace(JOB, id=f"{pid}-1", pid=pid) for pid in (1, 2)]
    updates = [ended_run(job.pid, first=110 * job.pid) for job in jobs]
    store(*(replace(each, job=each.job._replace(started=EPOCH)) for each in updates))
    host.run(20, gpu=90, job=jobs[1])
    window.present(SWEEP_OF + session.monitor.jobs[0].key, take_focus=False)
    see(window, "train.py: 2 runs")


@pytest.mark.parametrize("is_needed", [True, False])
def test_the_companion_is_the_first_step_where_jobs_cannot_be_read_without_it(
    overview, host, see, is_needed
):
    found = Environment("/ml/bin/python", "/ml", Kind.VENV, needs_the_companion=is_needed)
    host.environments = EnvironmentList((found,))
    overview.show_welcome()
    see(overview, "First, add the companion" if is_needed else "First, see whether your GPU works")
    see(overview, "gpumon can tell you why a job crashed")
    main = [text for text, each in buttons(overview).items() if each.property("kind") == "primary"]
    assert main == ["Add the companion…" if is_needed else "Run the self-test"]
