import json
import re
from dataclasses import replace

import pytest

from gpumon.hosts.kinds import LOCAL
from gpumon.model.readings.exits import ExitReport, ProcessExit, Status
from gpumon.model.settings import Settings
from gpumon.monitor.history.actions import find_runs
from gpumon.monitor.sharing.recording import draft_recording
from tests.rig.profiles import as_the_simulated_job
from tests.rig.simulation import JOB, PANDAS, PID, Simulation
from tests.rig.sinks import AlertList
from tests.rig.suite_recordings import KEPT, unpacked
from tests.rig.window import buttons, choose, pick_file, preview_in, shown_text


def test_a_saved_recording_opens_with_its_alert_cause_and_line(
    window, session, host, click, see, qtbot, tmp_path
):
    host.profile, path = as_the_simulated_job("python-input__generator.py"), tmp_path / "run.jsonl"
    host.run(130, gpu=8)
    host.run(60, gpu=95)
    choose(window.job_page.more.menu(), "Save a recording…")
    preview = preview_in(window, qtbot)
    shown = preview.text.toPlainText()
    click(preview, "Save…")
    pick_file(window, path)
    see(window, f"Saved as {path}")
    texts = re.findall(r'"(?:text|file|function|script)":("(?:\\.|[^"\\])*")', path.read_text())
    assert len(texts) > 100
    assert [text for text in map(json.loads, texts) if text.strip() not in shown] == []
    heard = AlertList(session.monitor)

    choose(window.sidebar.more.menu(), "Open a recording…")
    pick_file(window, path)
    see(window, "The recording run.jsonl gave 1 alert.")
    see(window, "train.py is keeping the GPU waiting")
    assert "python-input__generator.py line 12" in shown_text(window)
    assert "When last seen: Using the GPU" in shown_text(window)
    assert not {"Snooze", "Save a recording…", "Run the self-test"} & buttons(window).keys()
    click(window, "Why?")
    see(window.why_page, "The GPU waits for data")
    assert (heard, len(session.monitor.jobs), find_runs()) == ([], 1, [])

    click(window, "Close the recording")
    see(window.overview_page, "Using the GPU")


def test_jobs_that_crashed_on_a_real_card_open_with_the_crash(window, see, tmp_path):
    window.recordings.open(unpacked(KEPT.parent / "h100/two-crashes.jsonl.xz", tmp_path))
    see(window, "train.py crashed: GPU memory ran out")
    assert "is using the GPU" not in shown_text(window)
    assert [subject.status for subject in window.recordings.subjects()] == ["Crashed", "Crashed"]


@pytest.fixture
def headline_of(window, see, tmp_path):
    def headline_of(run):
        draft_recording(LOCAL, run.recording(), Settings()).save(tmp_path / "run.jsonl")
        window.recordings.open(tmp_path / "run.jsonl")
        see(window, "The recording run.jsonl gave")
        return window.recordings.subjects()[0].headline

    return headline_of


@pytest.mark.parametrize(
    ("load", "exit_code", "words"),
    [(95, 0, "has finished"), (8, 0, "is keeping the GPU waiting"), (8, 1, "crashed")],
)
def test_a_recorded_job_that_ended_leads_with_the_worse_news(headline_of, load, exit_code, words):
    run = Simulation().run(130, gpu=load)
    run.exit_report = ExitReport(ProcessExit(PID, Status(exit_code)))
    assert words in headline_of(run.run(3, job=None))


def test_a_recorded_notebook_that_trains_again_is_not_shown_as_ended(headline_of):
    run = Simulation(replace(JOB, is_notebook=True))
    run.run(70, gpu=90).run(200, gpu=0, cores=0.0, stacks=PANDAS).run(70, gpu=90)
    assert "is using the GPU" in headline_of(run)


def test_a_file_that_is_no_recording_or_cannot_be_written(
    window, host, click, see, qtbot, tmp_path
):
    host.run(5, gpu=90)
    (tmp_path / "notes.txt").write_text("Buy milk")
    window.recordings.open(tmp_path / "notes.txt")
    see(window, "there is no header that gpumon knows")
    choose(window.job_page.more.menu(), "Save a recording…")
    click(preview_in(window, qtbot), "Save…")
    pick_file(window, tmp_path / "gone/run.jsonl")
    see(window, "cannot be written")


def test_an_earlier_file_s_refusal_does_not_cover_a_later_one_s(window, finish_later, tmp_path):
    (tmp_path / "notes.txt").write_text("Buy milk")
    window.recordings.open(tmp_path / "notes.txt")
    window.recordings.open(tmp_path / "gone.jsonl")
    for finish in reversed(finish_later):
        finish()
    assert "gone.jsonl" in shown_text(window)
    assert "notes.txt" not in shown_text(window)
