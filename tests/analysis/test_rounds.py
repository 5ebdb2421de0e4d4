"""Share and time left of runs with several fits, such as folds and the trials of a study."""

import bisect
import random
from dataclasses import replace
from itertools import accumulate

import pytest

from gpumon.model.readings.progress import Position
from tests.rig.simulation import JOB, Simulation


def study(seed, mean_s, trials=40, has_counters=True, set_up_s=0.3, **fields):
    """Return a study's position by the clock, and its length. Each trial has its own shape."""
    draw = random.Random(seed)
    lengths = [mean_s * draw.uniform(0.6, 1.4) for _ in range(trials)]
    shapes = [(draw.choice([25, 50, 100]), draw.randrange(2, 9)) for _ in range(trials)]
    starts = [0, *accumulate(lengths)]

    def at(clock):
        trial = bisect.bisect(starts, clock) - 1
        (steps, epochs), into_s = shapes[trial], clock - starts[trial] - set_up_s
        between = Position("study", clock, round=trial, rounds=trials, rounds_s=clock)
        if into_s < 0 or not has_counters:
            return replace(between, is_between_steps=True, **fields)
        epoch, step = divmod(int(into_s / (lengths[trial] - set_up_s) * steps * epochs), steps)
        return replace(between, step=step, steps=steps, epoch=epoch, epochs=epochs, **fields)

    return at, starts[-1]


def progress_over(position, seconds, simulation=None):
    simulation = simulation or Simulation()
    simulation.position = position
    for _ in range(seconds):
        simulation.run(1, gpu=90)
        yield simulation.clock, simulation.state.jobs[JOB.id].progress


@pytest.mark.parametrize("has_counters", [True, False])
@pytest.mark.parametrize(("seed", "mean_s"), [(0, 0.7), (1, 3), (2, 5), (3, 8), (4, 12)])
def test_a_study_is_right_from_45_s_on(seed, mean_s, has_counters):
    position, total_s = study(seed, mean_s, 40 if mean_s > 4 else 400, has_counters)
    shown = list(progress_over(position, 130))
    for clock, progress in shown[44:]:
        # The share counts trials, as nothing tells how long the later ones will be.
        now = position(clock)
        assert progress.share_done == pytest.approx((now.round + 0.5) / now.rounds, abs=0.05)
        assert progress.seconds_left == pytest.approx(total_s - clock, rel=0.3)
    steps = [each.step for _, each in shown if each and each.step is not None]
    assert steps == sorted(steps)


def test_a_slower_trial_is_no_slowdown_and_is_not_compared():
    position, _ = study(5, 100, 10)
    simulation = Simulation()
    list(progress_over(position, 700, simulation))
    assert not [event for event in simulation.events if hasattr(event, "condition")]
    throughput = simulation.state.jobs[JOB.id].throughput
    assert (throughput.items_per_second, throughput.epoch_s) == (None, None)


def test_a_pause_does_not_count_in_the_time_for_a_trial():
    position, total_s = study(6, 8)
    simulation = Simulation()
    list(progress_over(position, 100, simulation))
    simulation.position = lambda clock: replace(position(100), clock=clock, rounds_s=clock)
    simulation.run(200, gpu=0, cores=0.0)
    after = progress_over(
        lambda clock: replace(position(clock - 200), clock=clock, rounds_s=clock), 20, simulation
    )
    assert list(after)[-1][1].seconds_left == pytest.approx(total_s - 120, rel=0.3)


def test_rounds_of_unknown_number_have_no_share_and_no_time_left():
    position, _ = study(7, 30, rounds=None)
    *_, (_, progress) = progress_over(position, 20)
    assert (progress.share_done, progress.seconds_left) == (None, None)
    assert progress.steps_per_second


@pytest.mark.parametrize("is_a_study", [True, False])
def test_a_job_s_own_time_limit_ends_it(is_a_study):
    trials, _ = study(8, 5, rounds=None)

    def position(clock):
        one_fit = Position("loop", clock, 10 * clock, 10**6, counts_across_epochs=True)
        return replace(trials(clock) if is_a_study else one_fit, seconds_to_limit=200.0 - clock)

    for clock, progress in list(progress_over(position, 100))[15:]:
        assert progress.seconds_left == pytest.approx(200 - clock, abs=4)
        assert progress.share_done == pytest.approx(clock / 200, abs=0.02)


def folds(epochs_run, rounds, inner=1):
    """Each fit has 20 epochs of 5 s, and stops after this many."""

    def at(clock):
        fit, into = divmod(10 * clock, 50 * epochs_run)
        epoch, step = divmod(into, 50)
        position = Position("folds", clock, step, 50, epoch, 20, rounds=rounds, folds=inner)
        return replace(position, round=fit // inner, fold=fit % inner)

    return at


@pytest.mark.parametrize(("rounds", "inner"), [(6, 1), (2, 3)])
def test_equal_folds_are_one_run(rounds, inner):
    for clock, progress in list(progress_over(folds(20, rounds, inner), 450))[15:]:
        assert 10 * clock - 100 <= progress.step <= 10 * clock
        assert progress.seconds_left == pytest.approx(600 - clock, abs=10)


def test_folds_that_stop_early_are_timed_as_they_were():
    for clock, progress in list(progress_over(folds(8, 20), 400))[130:]:
        assert progress.share_done == pytest.approx(clock / 800, abs=0.05)
        assert progress.seconds_left == pytest.approx(800 - clock, rel=0.3)


def test_an_epoch_s_length_that_is_missing_from_a_read_is_kept():
    def at(clock):
        epoch, step = divmod(10 * clock, 300)
        return Position("loop", clock, step, 300 if step < 200 else None, epoch, 10)

    for clock, progress in list(progress_over(at, 200))[15:]:
        assert progress.seconds_left == pytest.approx(300 - clock, abs=5)
