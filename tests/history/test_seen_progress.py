"""What the history and an ended job keep of a run's progress, and how two runs are compared."""

import contextlib
import json
import random
import sqlite3
import subprocess
from dataclasses import replace

import pytest

from gpumon.model.readings.exits import CellEnd, ExitReport, ProcessExit, Status
from gpumon.model.readings.progress import Position
from gpumon.model.results.findings import Gain
from gpumon.model.results.progress import RunProgress, Throughput, speed_ratio
from gpumon.model.results.runs import Diagnosis, Entry
from gpumon.model.results.verdicts import RERUN
from gpumon.model.wire import codec
from gpumon.monitor.history import actions, exports
from gpumon.monitor.history.sink import HistorySink, history_path
from gpumon.monitor.state.views import JobEnded
from tests.rig.made_up_loop import MadeUpLoop
from tests.rig.processes import GPUMON
from tests.rig.runs import START, run_update, store
from tests.rig.simulation import EPOCH, JOB, PID

FAULT = Diagnosis("python-input", "Slow Python", Gain(2, 4))


@contextlib.contextmanager
def recorded(loop, code=1, pid=PID):
    """Keep the loop's run in the history, and end its job with that exit code."""
    simulation = loop.simulation
    simulation.job = replace(JOB, pid=pid, started=EPOCH + pid)
    sink = HistorySink(lambda: simulation.monitor.settings, pytest.fail)
    with contextlib.closing(sink):
        simulation.monitor.add_sink(sink)
        yield loop
        simulation.exit_report = ExitReport(ProcessExit(pid, Status.of(code)))
        simulation.run(12, job=None)


def has_no_speed(progress):
    return progress == progress.without_speed


@pytest.mark.parametrize("seed", range(8))
def test_a_crashed_run_is_never_stored_further_on_than_it_got(seed):
    """It hangs before it crashes, at a load that does not show it, so the estimate runs ahead."""
    draw = random.Random(seed)
    with recorded(MadeUpLoop(0.1, 120, 25, draw.choice([0, 2]), load=90)) as loop:
        loop.run(draw.randrange(150, 260)).pause(draw.randrange(50), gpu=90, cores=1.0)
    (run,) = actions.find_runs()
    assert loop.done - 650 <= run.seen.step <= loop.done
    assert run.seen.epoch == run.seen.step // 120 + 1
    assert run.seen.share_done == pytest.approx(run.seen.step / 3000)
    (ended,) = loop.simulation.state.ended
    assert ended.progress == run.last_progress
    assert has_no_speed(ended.progress)


def test_a_finished_run_was_last_read_near_its_end():
    with recorded(MadeUpLoop(0.1, 120, 25), code=0) as loop:
        loop.run(299)
    (fields,) = json.loads(subprocess.check_output([*GPUMON, "history", "--json"]))
    progress = fields["progress"]
    assert (progress["epoch"], progress["share_done"] > 0.96) == (25, True)
    assert (progress["steps_per_second"], progress["seconds_left"]) == (None, None)
    assert progress["seen_at"] == pytest.approx(EPOCH + progress["step"] / 10, abs=1)
    assert (fields["steps_per_second"], fields["epoch_s"]) == pytest.approx((10, 12), rel=0.02)


def test_the_share_agrees_with_the_epoch_when_most_reads_find_validation():
    def seen_as(position):
        if position.clock < 3:
            return position
        return replace(position, step=None, steps=None, is_between_steps=True)

    with recorded(MadeUpLoop(0.1, 50, 25, seen_as=seen_as)) as loop:
        loop.run(108)
        assert loop.view.progress.share_done == pytest.approx(108 / 125, abs=0.05)
        assert loop.view.progress.seconds_left == pytest.approx(17, abs=5)
        assert loop.view.progress.epoch == loop.view.seen.epoch
    seen = actions.find_runs()[0].seen
    assert seen.share_done == (seen.epoch - 1) / 25 > 0.5


def test_a_last_pass_over_test_data_does_not_replace_the_training():
    with recorded(MadeUpLoop(0.1, 120, 5), code=0) as loop:
        loop.run(59)
        loop.simulation.position = lambda clock: Position(
            "test", clock, 50 * (clock - 59), 9000, is_surely_training=False
        )
        loop.simulation.run(60, gpu=90)
    (run,) = actions.find_runs()
    assert (run.seen.epoch, run.steps_per_second) == (5, pytest.approx(10, rel=0.02))


@pytest.mark.parametrize("has_the_companion", [True, False])
def test_a_cell_that_has_ended_keeps_no_speed_and_no_time_left(has_the_companion):
    loop = MadeUpLoop()
    simulation = loop.simulation
    simulation.job = replace(JOB, is_notebook=True)
    assert loop.run(300).view.progress.seconds_left
    simulation.position = lambda clock: Position(clock=clock)
    if has_the_companion:
        simulation.monitor.set_viewing(True)
        loop.pause(1, cell_end=CellEnd(300.0))
    else:
        loop.pause(8)
    assert loop.view.progress is None
    loop.pause(60)
    (ended,) = [event for event in simulation.events if isinstance(event, JobEnded)]
    assert (ended.job.progress, loop.view.progress) == (ended.job.seen.as_shown, None)


def hiding(*names):
    return lambda position: replace(position, **dict.fromkeys(names))


def with_batches_of(size):
    return lambda position: replace(position, batch_size=size)


def said_of_a_rerun(first, second, seconds=100):
    """Return what the second run is told, and check that History and Compare say the same."""
    with recorded(first, pid=1):
        first.run(200)
    earlier = replace(actions.find_runs()[0], diagnosis=FAULT)
    with recorded(second, pid=2):
        second.run(1).simulation.state.take_earlier_run(JOB.id, earlier)
        said = next((c for c in second.run(seconds).view.conditions if c.id == RERUN), None)
    later = actions.open_run(2)
    stored = [entry.headline for entry in later.events if entry.kind == "comparison"]
    assert stored == ([said.headline] if said else [])
    in_short = (
        said.headline.partition(" than")[0].replace("No faster", "about as fast") if said else ""
    )
    assert f"The later run {'was ' + in_short if said else 'kept'}" in exports.difference(
        earlier, later.run
    )
    return said.in_full if said else None


@pytest.mark.parametrize(
    ("step_s", "steps", "seen_as", "words"),
    [
        (
            0.025,
            600,
            with_batches_of(32),
            "4.0 times faster than the last run (predicted: 2 to 4).",
        ),
        (0.105, 600, with_batches_of(32), "Any change has not helped."),
        (0.2, 600, with_batches_of(32), "2.0 times slower"),
        (0.1, 50, with_batches_of(384), "12.0 times faster"),
        (0.1, 50, with_batches_of(384), "in samples a second"),
        (0.1, 50, hiding("batch_size"), "12.0 times faster"),
        (0.1, 50, hiding("batch_size"), "by the time for an epoch"),
        (0.1, 50, hiding("batch_size", "step", "steps"), "times faster"),
        (0.1, 600, hiding("batch_size"), "No faster than the last run (predicted: 2 to 4). The"),
        # It reads a variable that the loader no longer uses, or the data has become smaller.
        (0.1, 50, with_batches_of(32), None),
        (0.1, 5000, hiding("batch_size", "steps"), None),
    ],
)
def test_a_rerun_is_compared_in_a_unit_that_both_runs_have(step_s, steps, seen_as, words):
    said = said_of_a_rerun(MadeUpLoop(0.1, 600), MadeUpLoop(step_s, steps, seen_as=seen_as))
    assert said is None if words is None else words in said


def test_an_unchanged_rerun_is_not_faster_for_having_yet_to_validate():
    first, second = (MadeUpLoop(0.1, 1000, validation_s=50) for _ in range(2))
    assert said_of_a_rerun(first, second, 60) is None


def test_a_comparison_is_withdrawn_once_the_epochs_turn_out_to_differ():
    def seen_as(position):
        return replace(position, steps=position.steps if position.clock > 40 else None)

    assert (
        said_of_a_rerun(MadeUpLoop(0.1, 600), MadeUpLoop(0.1, 6000, seen_as=seen_as), 200) is None
    )


@pytest.mark.parametrize("seed", range(100))
def test_whatever_is_hidden_of_two_runs_their_ratio_is_true_or_not_given(seed):
    draw, runs, epochs_s = random.Random(seed), [], []
    for _ in range(2):
        size, rate = draw.choice([16, 32, 512]), draw.uniform(1, 100)
        steps = draw.choice([None, 51_200 / size])
        # A stale batch size can be found out only by the length of both runs' epochs.
        shown = draw.choice([size, None, 32 if steps and seed % 2 else size])
        steps = 51_200 / size if seed % 2 else steps
        runs.append(Throughput(rate, shown, steps, steps and steps / rate))
        epochs_s.append(51_200 / size / rate)
    ratio = speed_ratio(*runs)
    assert ratio is None or ratio.factor == pytest.approx(epochs_s[0] / epochs_s[1])
    assert ratio or None in (runs[0].epoch_s, runs[1].epoch_s) or seed % 2


def store_as_an_earlier_release(estimate, batch_size, **more):
    store(run_update(rate=10.0, **more))
    with contextlib.closing(sqlite3.connect(history_path())) as connection, connection:
        stored = (codec.encode(estimate), batch_size)
        connection.execute("UPDATE runs SET progress = ?, batch_size = ?", stored)
    return actions.find_runs()[0]


@pytest.mark.parametrize(
    ("old_size", "now", "factor"),
    [
        (32, Throughput(10, 64, 300, 30), 2),
        (32, Throughput(20, 32), 2),
        (32, Throughput(10, 32, 50, 5), None),
        (32, Throughput(10, None, 50, 5), None),
        (None, Throughput(10, None, 50, 5), None),
    ],
)
def test_an_earlier_release_s_run_is_compared_only_in_samples(old_size, now, factor):
    old = store_as_an_earlier_release(RunProgress(1500, 3, 10, 0.25, 10.0), old_size)
    ratio = speed_ratio(old.throughput, now)
    assert (ratio and ratio.factor) == factor


def test_an_earlier_release_s_progress_is_not_given_as_seen():
    store_as_an_earlier_release(RunProgress(2, 22, 25, 0.001, 9.0, 288.0, 1320.0), 32)
    (fields,) = json.loads(subprocess.check_output([*GPUMON, "history", "--json"]))
    known = {name: value for name, value in fields["progress"].items() if value is not None}
    assert known == {"epoch": 22, "epochs": 25}


def test_an_earlier_release_s_comparison_comes_with_a_caution():
    update = run_update()
    update.entries.append(Entry(START + 200, "comparison", RERUN, "No faster than the last run"))
    store(update)
    assert "may have compared steps of different sizes" in actions.open_run(1).events[-1].text
