import sys
from dataclasses import replace

import pytest

from gpumon.model.readings.profiles import Barrier, ProcessUse, Profile, Refusal
from gpumon.model.readings.progress import Position
from gpumon.model.source_lines import Line
from gpumon.model.wire.protocol import Failure
from tests.rig.profiles import as_the_simulated_job
from tests.rig.simulation import EPOCH, JOB, PID
from tests.rig.window import buttons, shown_text

SLOW_LOADER = as_the_simulated_job("python-input__generator.py")


def test_from_the_banner_to_the_line_and_a_fix_that_is_seen_to_work(window, host, click, see):
    host.profile = SLOW_LOADER
    host.run(150, gpu=8)
    see(window, "augment, python-input__generator.py line")
    click(window, "Why?")
    see(window, "The GPU waits for data")
    for text in ("math.sin(value)", "on the whole array", "GPU 8 %", "steps a second"):
        assert text in shown_text(window)
    faster = replace(SLOW_LOADER.pace, steps_per_second=SLOW_LOADER.pace.steps_per_second * 4)
    host.profile = replace(SLOW_LOADER, pace=faster)
    host.run(10, gpu=95)
    click(window, "Ask again")
    see(window, "The GPU is not kept waiting")
    see(window, "4.0 times the last reading")
    click(window, "Back to the graphs")
    assert window.job_page.isVisible()


def test_a_job_that_could_be_faster_says_so_and_leads_to_its_line(window, host, click, see):
    host.profile = SLOW_LOADER
    host.position = lambda clock: Position("fit", clock, round(clock - EPOCH), 16_000, 0, 1)
    host.run(200, gpu=50)
    see(
        window,
        "Could finish about 2 h sooner: the GPU waits for python-input__generator.py line 12.",
    )
    assert "Where does its time go?" not in buttons(window)
    click(window, "Why?")
    see(window, "Running the model 50 %")
    assert "times faster" in shown_text(window)


def test_a_refusal_offers_one_read_as_administrator(window, host, click, see):
    refusal = Refusal(Barrier.PTRACE, can_prompt=True)
    host.profile = refused = Profile(JOB.name, 6, (ProcessUse(PID, 0, 1.0),), refusal=refusal)
    host.run(150, gpu=8)
    click(window, "Why?")
    see(window, "only an administrator")
    host.profile = Failure("Permission was not given, so nothing was read.")
    click(window, "Read it as administrator…")
    see(window, "Permission was not given")
    host.profile = refused
    click(window, "Ask again")
    see(window, "only an administrator")
    host.profile = SLOW_LOADER
    click(window, "Read it as administrator…")
    see(window, "The GPU waits for data")
    assert host.asked[-1].elevated
    assert "Read it as administrator…" not in buttons(window)


@pytest.mark.skipif(sys.platform == "win32", reason="its editor is a shell script")
def test_the_line_among_its_neighbours_opens_in_an_editor(
    window, host, click, see, qtbot, tmp_path, monkeypatch
):
    editor, noted = tmp_path / "code", tmp_path / "arguments"
    editor.write_text(f'#!/bin/sh\necho "$@" > {noted}\n')
    editor.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    def with_neighbours(source):
        above = Line(source.line.number - 1, "above = '<b>'")
        return replace(source, neighbours=(above, source.line))

    host.profile = replace(SLOW_LOADER, sources=tuple(map(with_neighbours, SLOW_LOADER.sources)))
    host.run(20, gpu=8)
    click(window, "Where does its time go?")
    see(window, "  11  above = '<b>'\n> 12  return np.array(")
    click(window, "Open in editor")
    qtbot.waitUntil(lambda: noted.exists() and bool(noted.read_text()), timeout=20_000)
    assert noted.read_text() == "--goto /project/python-input__generator.py:12\n"


def test_an_answer_about_an_ended_job_says_so_and_offers_the_next_run(window, host, click, see):
    host.profile = SLOW_LOADER
    host.run(150, gpu=8)
    click(window, "Why?")
    see(window, "The GPU waits for data")
    host.run(5, job=None)
    see(window, "This is about a run that has ended")
    assert "Ask again" not in buttons(window)
    host.run(5, job=replace(JOB, id="77-2", pid=77, started=JOB.started + 160))
    click(window, "Ask about the new run")
    see(window, "for data")
    assert host.asked[-1].pid == 77
    assert "has ended" not in shown_text(window.why_page)
