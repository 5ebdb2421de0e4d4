"""Speed and time left around pauses and changes, late in made-up runs at the slow pace."""

import math
import random
from dataclasses import replace

import pytest

from gpumon.analysis.live.progress.loop_watch import LoopWatch
from gpumon.analysis.live.progress.slowdown import Surroundings
from gpumon.model.readings.progress import Position
from tests.rig.made_up_loop import MadeUpLoop, across_epochs

SEEDS = pytest.mark.parametrize("seed", range(6))
PAUSES = {
    "a wait": {},
    "suspended": {"stopped": True},
    "a hang that spins": {"gpu": 100, "cores": 2.0},
}


def under_way(seed, validates=True, **given):
    """Return a loop of any speed and length that has validated once, and is read once a minute."""
    draw = random.Random(seed)
    step_s, epoch_s = 0.005 * 80 ** draw.random(), 3 * 50 ** draw.random()
    validation_s = draw.uniform(0, 0.3) * epoch_s * validates
    steps, noise = math.ceil(epoch_s / step_s), draw.choice([0, 0.1])
    loop = MadeUpLoop(step_s, steps, 10_000, validation_s, noise, seed, **given)
    return loop.run(200 + draw.randrange(60))


def check_it_stays_right(loop, seconds=100, within=0.15):
    for _ in range(seconds):
        assert loop.run(1).error == pytest.approx(0, abs=within), loop.simulation.clock
    steps = [each.step for each in loop.shown]
    assert steps == sorted(steps)


@SEEDS
@pytest.mark.parametrize("kind", PAUSES)
def test_it_is_right_within_20_s_of_the_end_of_a_pause(kind, seed):
    loop = under_way(seed).pause((15, 120, 400)[seed % 3], **PAUSES[kind])
    check_it_stays_right(loop.run(19))
    assert loop.view.throughput.steps_per_second == pytest.approx(loop.steps_per_second, rel=0.1)
    assert loop.simulation.alerted == []


@SEEDS
@pytest.mark.parametrize("kind", PAUSES)
def test_there_is_no_speed_within_20_s_of_the_start_of_a_pause(kind, seed):
    loop = under_way(seed, validates=False).pause(20, **PAUSES[kind])
    assert (loop.view.progress.steps_per_second, loop.view.progress.seconds_left) == (None, None)
    assert loop.view.progress.step == loop.done
    assert loop.view.progress.share_done == pytest.approx(loop.done / loop.steps / loop.epochs)


@pytest.mark.parametrize("clock_runs", [True, False])
def test_the_machine_s_own_sleep_does_not_count(clock_runs):
    check_it_stays_right(under_way(1).sleep(8 * 3600, clock_runs).run(19))


@pytest.mark.parametrize("seed", range(12))
def test_it_is_right_within_20_s_of_a_lasting_change(seed):
    loop, factor = under_way(seed, validates=False), random.Random(seed).uniform(1.4, 4)
    for step_s in (loop.step_s * factor, loop.step_s):
        loop.step_s = step_s
        check_it_stays_right(loop.run(19), within=0.2)


@SEEDS
def test_validation_still_counts_after_a_change(seed):
    loop = under_way(seed)
    loop.step_s *= 2
    check_it_stays_right(loop.run(30 + round(loop.validation_s)))


@SEEDS
@pytest.mark.parametrize(("is_watched", "after_s"), [(True, 19), (False, 90)])
def test_a_change_that_shows_in_no_load_waits_for_the_next_read(seed, is_watched, after_s):
    loop = under_way(seed, validates=False, load=90, is_watched=is_watched)
    loop.step_s *= 3
    check_it_stays_right(loop.run(after_s), within=0.2)


@SEEDS
def test_a_steady_job_is_read_once_a_minute(seed):
    loop = under_way(seed)
    reads, samples = loop.simulation.position_reads, loop.simulation.samples_sent
    check_it_stays_right(loop, 600)
    assert loop.simulation.position_reads - reads <= 12
    assert loop.simulation.samples_sent - samples <= 130


def test_a_load_that_jumps_about_costs_few_reads():
    loop, draw = under_way(0, validates=False), random.Random(0)
    reads = loop.simulation.position_reads
    for _ in range(60):
        loop.load = draw.uniform(55, 100)
        loop.run(20)
    assert loop.simulation.position_reads - reads <= 2 * 20


def test_a_wait_after_each_epoch_counts_once_it_recurs():
    loop = MadeUpLoop(0.1, 1000, 50)
    for _ in range(4):
        loop.run(100).pause(50)
    left_s = loop.run(50).seconds_left + 46 * 50
    assert loop.view.progress.seconds_left == pytest.approx(left_s, rel=0.1)


def test_a_wait_at_the_end_of_the_first_epoch_is_not_taken_for_validation():
    check_it_stays_right(MadeUpLoop(0.1, 600, 50).run(60).pause(120).run(19))


def test_a_pause_in_the_middle_of_validation_is_left_out_too():
    loop = MadeUpLoop(0.1, 2000, 50, validation_s=60).run(470)
    check_it_stays_right(loop.pause(300, stopped=True).run(19))


def test_validation_that_is_rarer_than_the_reads_are_kept_still_counts():
    loop = MadeUpLoop(1.0, 5000, 10, validation_s=1500).run(11_000)
    assert loop.error < 0.05


@pytest.mark.parametrize(("count_s", "stand_s"), [(0.5, 0.5), (2, 15), (7, 6), (20, 3), (20, 20)])
def test_a_count_that_rises_in_stairs_has_its_mean_speed(count_s, stand_s):
    loop = MadeUpLoop(0.002, round(count_s * 500), 3000, stand_s, seen_as=across_epochs)
    check_it_stays_right(loop.run(44), 200, within=0.3)


@pytest.mark.parametrize("runs_on", [True, False])
def test_what_is_out_of_sight_during_validation_is_kept(runs_on):
    """A plain loop shows only its epoch then. Its step may be one counter for the whole run."""

    def seen_as(position):
        if position.is_between_steps:
            return replace(position, step=None, steps=None, batch_size=None)
        whole = replace(across_epochs(position), epoch=position.epoch, epochs=position.epochs)
        return whole if runs_on else position

    loop = MadeUpLoop(0.1, 300, 40, validation_s=10, seen_as=seen_as, is_watched=True).run(90)
    for _ in range(200):
        assert loop.run(1).error < 0.15
        assert loop.view.progress.items_per_second
        assert loop.done - 100 <= loop.view.progress.step <= loop.done
        assert (loop.view.seen.step or 0) <= loop.done


def test_a_counter_that_runs_on_through_short_epochs_follows_a_change_and_a_pause():
    def seen_as(position):
        return replace(across_epochs(position), epoch=position.epoch, epochs=position.epochs)

    loop = MadeUpLoop(0.1, 20, 5000, seen_as=seen_as).run(200)
    check_it_stays_right(loop.pause(120, gpu=90, cores=1.0).run(19))
    loop.step_s = 0.15
    check_it_stays_right(loop.run(19))


def test_a_speed_that_swings_settles_on_its_mean():
    loop = MadeUpLoop(0.05, 10**6, 1, full_load_step_s=0.05)
    for swing in range(24):
        loop.step_s = (0.05, 0.08)[swing % 2]
        loop.run(25)
    rates = [each.steps_per_second for each in loop.shown[-200:]]
    assert rates == pytest.approx([loop.done / 600] * 200, rel=0.15)


@SEEDS
def test_a_loop_with_no_step_counter_leaves_a_pause_out_too(seed):
    def by_epochs(position):
        return replace(position, step=None, steps=None, is_between_steps=False)

    loop = MadeUpLoop(0.1, random.Random(seed).randrange(20, 300), 500, seen_as=by_epochs)
    loop.run(300).pause(120).run(20)
    for _ in range(10):
        assert loop.run(10).view.progress.seconds_left == pytest.approx(loop.seconds_left, rel=0.2)


@pytest.mark.parametrize("seed", range(60))
def test_any_counters_give_possible_figures(seed):
    """The fields of a position come from a job's memory, so any of them may be missing or odd."""
    draw, watch, clock = random.Random(seed), LoopWatch(), 0.0
    counts = {"step": 0, "epoch": 0, "round": 0, "fold": 0}
    choices = {
        "steps": [None, 0, 1, 30, 1000],
        "epochs": [None, 0, 1, 5, 100],
        "rounds": [None, 1, 1, 40],
        "folds": [None, 1, 1, 5],
        "rounds_s": [None, None, 0.0, 50.0],
        "seconds_to_limit": [None, None, -5.0, 600.0],
        "counts_across_epochs": [False, True],
    }
    fields = {name: draw.choice(values) for name, values in choices.items()}
    for _ in range(120):
        clock += draw.choice([0, 0.001, 3, 3, 60])
        name = draw.choice([*choices, *[None] * 40])
        fields |= {name: draw.choice(choices[name])} if name else {}
        counts["step"] += draw.choice([0, 1, 10, 10, 500])
        if draw.random() < 0.25:
            counts[draw.choice(["epoch"] * 6 + ["round", "fold"])] += draw.choice([1, 1, 7])
            counts["step"] *= fields["counts_across_epochs"]
        unread = {name: None for name in ("step", "epoch") if draw.random() < 0.15}
        found = Position("loop", clock, **(counts | unread), **fields)
        found = replace(found, is_between_steps=draw.random() < 0.2)
        watch = watch.with_position(clock, found, Surroundings())
        assert watch.seconds_between_reads(1) <= 60
        watch.course.expects_validation(5, 5)
        for progress in filter(None, (watch.estimate(5), watch.seen and watch.seen.as_shown)):
            assert 0 <= (progress.share_done or 0) < 1
            assert all(0 <= (each or 0) < math.inf for each in vars(progress).values()), progress
