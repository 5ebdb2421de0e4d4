"""Speed, time left and the conditions that follow from them, for made-up loops."""

import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpumon.analysis.live.progress.loop_watch import LoopWatch
from gpumon.analysis.live.progress.slowdown import Surroundings
from gpumon.model.readings.gpus import GpuProcess, Throttle
from gpumon.model.readings.progress import Position
from gpumon.model.readings.samples import Machine
from gpumon.model.results.usage import GpuUse, Hold
from tests.rig.simulation import CARD, JOB, Simulation, make_sample

HOT = replace(CARD, throttles=(Throttle.HEAT,), temperature_c=88)


def loop(rate, steps, epochs, validation_s=0.0, knows_its_length=True):
    def at(clock):
        epoch, into = divmod(clock, steps / rate + validation_s)
        step = min(int(into * rate), steps - 1)
        return Position(
            "loop",
            clock,
            step,
            steps if knows_its_length else None,
            int(epoch),
            epochs,
            is_between_steps=into * rate >= steps,
            batch_size=32,
        )

    return at


def following(position):
    simulation = Simulation()
    simulation.position = position
    return simulation


def view_of(simulation):
    return simulation.state.jobs[JOB.id]


def conditions(simulation):
    return {each.id: each for each in view_of(simulation).conditions}


@settings(max_examples=40)
@given(st.floats(0.5, 300), st.floats(3, 600), st.floats(0, 0.25), st.integers(30, 100))
def test_within_45_s_and_closer_as_it_goes_on(rate, epoch_s, validation, epochs):
    steps = max(2, round(rate * epoch_s))
    whole_epoch_s = steps / rate * (1 + validation)
    total_s = epochs * whole_epoch_s
    simulation = following(loop(rate, steps, epochs, steps / rate * validation))
    for seconds, off in ((45, 0.3), (min(total_s / 2, 6 * whole_epoch_s, 600), 0.25)):
        progress = view_of(simulation.run(max(0, seconds - simulation.clock), gpu=90)).progress
        assert progress.share_done == pytest.approx(simulation.clock / total_s, abs=0.05)
        assert progress.steps_per_second == pytest.approx(steps / whole_epoch_s, rel=0.3)
        assert progress.items_per_second == pytest.approx(32 * progress.steps_per_second)
        assert progress.seconds_left == pytest.approx(total_s - simulation.clock, rel=off)
    assert conditions(simulation) == {}


@settings(max_examples=60)
@given(st.integers(1, 9), st.sampled_from([0, 64, 19_999, 30_400, 10**9]), st.booleans())
def test_one_misread_step_changes_neither_the_speed_nor_the_conditions(read, wrong, has_a_length):
    """A read that races with the job can meet another number where the step was a moment ago."""
    truth = loop(10, 20_000, 5, knows_its_length=has_a_length)
    simulation = following(
        lambda clock: (
            replace(truth(clock), step=wrong) if simulation.position_reads == read else truth(clock)
        )
    )
    for _ in range(8):
        progress = view_of(simulation.run(60, gpu=90)).progress
        assert progress.steps_per_second == pytest.approx(10, rel=0.3)
        assert conditions(simulation) == {}


def test_a_run_that_really_becomes_much_faster_is_believed():
    def at(clock):
        return Position("loop", clock, round(clock + 49 * max(0, clock - 100)), 10**6, 0, 1)

    progress = view_of(following(at).run(600, gpu=90)).progress
    assert progress.steps_per_second == pytest.approx(50, rel=0.1)


@pytest.mark.parametrize("still_s", [150, 900])
def test_a_job_that_stands_still_has_no_speed_and_no_time_left(still_s):
    moving = loop(10, 2000, 30)
    simulation = following(lambda clock: replace(moving(min(clock, 300)), clock=clock))
    assert view_of(simulation.run(300, gpu=90)).progress.seconds_left
    view = view_of(simulation.run(still_s, gpu=0, cores=0.0))
    assert (view.progress.steps_per_second, view.progress.seconds_left) == (None, None)
    assert view.progress.share_done == pytest.approx(0.05, abs=0.01)


def test_validation_is_allowed_for_and_reads_become_rare():
    simulation = following(loop(10, 2000, 30, validation_s=100))
    simulation.monitor.allow_slow_pace()
    simulation.run(3000, gpu=90)
    assert view_of(simulation).progress.seconds_left == pytest.approx(6000, rel=0.05)
    assert view_of(simulation).progress.epoch in (10, 11)
    assert simulation.position_reads < 80
    assert not [event for event in simulation.events if hasattr(event, "condition")]


def test_one_brief_span_inside_an_epoch_does_not_set_the_time_left():
    """Its validation does not show, and is as long as its steps."""
    at = loop(10, 50, 200, validation_s=5)
    simulation = following(lambda clock: replace(at(clock), is_between_steps=False)).run(45, gpu=90)
    while simulation.clock < 200:
        left_s = view_of(simulation.run(5, gpu=90)).progress.seconds_left
        assert left_s == pytest.approx(2000 - simulation.clock, rel=0.3)


def test_between_reads_the_share_counts_on_and_the_step_stays_as_read():
    simulation = following(loop(10, 10_000, 1))
    simulation.monitor.allow_slow_pace()
    steps = set()
    for _ in range(100):
        progress = view_of(simulation.run(5, gpu=90)).progress
        if simulation.clock > 400:
            assert progress.share_done == pytest.approx(simulation.clock / 1000, abs=0.006)
            assert 10 * simulation.clock - 700 <= progress.step <= 10 * simulation.clock
            steps.add(progress.step)
    assert len(steps) <= 3


@pytest.mark.parametrize("odd", [Position(), Position("another", 0, 7)], ids=["no loop", "another"])
def test_a_loop_that_reads_miss_for_a_moment_goes_on_where_it_was(odd):
    truth, missed = loop(10, 2000, 30), (30,) if odd.loop else (30, 31)
    simulation = following(
        lambda t: replace(odd, clock=t) if simulation.position_reads in missed else truth(t)
    )
    while simulation.position_reads <= missed[-1]:
        simulation.run(1, gpu=90)
    assert view_of(simulation.run(1, gpu=90)).progress.seconds_left


def test_an_epoch_s_length_is_learnt_once_one_has_ended():
    simulation = following(loop(10, 600, 20, knows_its_length=False)).run(45, gpu=90)
    progress = view_of(simulation).progress
    assert (progress.steps_per_second, progress.seconds_left) == (pytest.approx(10), None)
    progress = view_of(simulation.run(155, gpu=90)).progress
    assert progress.seconds_left == pytest.approx(1000, rel=0.1)


def test_a_cell_that_is_run_again_starts_over():
    fast, slow = loop(50, 100, 1000), loop(5, 100, 1000)
    simulation = following(lambda t: fast(t) if t < 100 else replace(slow(t - 100), clock=t))
    progress = view_of(simulation.run(200, gpu=90)).progress
    assert progress.steps_per_second == pytest.approx(5, rel=0.05)
    assert conditions(simulation) == {}


def test_a_cell_that_is_run_again_in_its_first_epoch_shows_its_own_step():
    at = loop(10, 5000, 10)
    simulation = following(lambda t: at(t) if t < 100 else replace(at(t - 100), clock=t))
    assert view_of(simulation.run(130, gpu=90)).progress.step <= 300


def with_loss(loss_at, rate=10, steps=1000, is_a_sum=False):
    def at(clock):
        is_finite = math.isfinite(loss := loss_at(clock))
        position = replace(loop(rate, steps, 50)(clock), loss_is_a_sum=is_a_sum)
        return replace(position, loss=loss if is_finite else None, loss_is_finite=is_finite)

    return following(at)


def test_a_loss_that_stays_nan_alerts_once():
    simulation = with_loss(lambda clock: 0.5 if clock < 300 else math.nan).run(900, gpu=90)
    assert simulation.alerted == ["loss-not-finite"]
    assert simulation.first_alert_at < 400


@pytest.mark.parametrize("bad", [range(25), range(0, 900, 7)], ids=["at first", "now and then"])
def test_overflows_of_mixed_precision_do_not(bad):
    simulation = with_loss(lambda clock: math.inf if clock in bad else 0.5).run(900, gpu=90)
    assert simulation.alerted == []


def test_a_few_slow_steps_that_overflow_do_not():
    simulation = with_loss(lambda clock: math.inf if 300 < clock < 450 else 0.5, rate=0.1)
    assert simulation.run(900, gpu=90).alerted == []


@pytest.mark.parametrize(("epoch_s", "alerts"), [(500, []), (2000, ["loss-not-finite"])])
def test_one_overflow_spoils_a_running_sum_only_until_its_epoch_ends(epoch_s, alerts):
    """A spoilt sum looks like a real NaN, so after ten minutes it has to be told."""

    def total(clock):
        return math.inf if 100 < clock < epoch_s else 0.5

    assert with_loss(total, steps=10 * epoch_s, is_a_sum=True).run(900, gpu=90).alerted == alerts


def slowing(at_s, for_s=math.inf):
    def at(clock):
        slow_s = min(max(0, clock - at_s), for_s)
        return Position(
            "loop", clock, int(10 * clock - 6 * slow_s), 10**6, counts_across_epochs=True
        )

    return following(at)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"card": HOT}, "got too hot"),
        ({"card": replace(HOT, temperature_c=45)}, "the driver began to slow the card down"),
        ({"others": (GpuProcess(77, memory_mib=900, load_percent=40),)}, "another program"),
        ({"machine": Machine(16, 20.0, 32_000, 32_768, swap_used_mib=3000)}, "swapping"),
        ({"machine": Machine(16, 100.0, 9000, 32_768)}, "crowd the CPU"),
        ({"machine": Machine(16, 100.0, 9000, 32_768), "cores": 13.8}, "saw no other change"),
        ({}, "saw no other change"),
    ],
)
def test_a_lasting_slowdown_says_what_changed(change, words):
    simulation = slowing(600).run(600, gpu=90).run(420, gpu=90, **change)
    slowed = conditions(simulation)["slowed-down"]
    assert words in slowed.reason
    assert float(slowed.headline.split()[-3]) == pytest.approx(2.5, abs=0.3)
    assert view_of(simulation).progress.steps_per_second == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize("at_s", range(300, 360, 10))
def test_it_does_so_wherever_between_two_reads_the_change_came(at_s):
    simulation = slowing(at_s).run(at_s, gpu=90).run(300, gpu=90, card=HOT)
    assert "got too hot" in conditions(simulation)["slowed-down"].reason


def test_a_short_slow_spell_is_no_slowdown():
    simulation = slowing(600, for_s=60).run(1200, gpu=90)
    assert not [event for event in simulation.events if hasattr(event, "condition")]


def test_a_loop_takes_the_same_room_however_long_the_run():
    def kept_after(hours):
        watch, at = LoopWatch(), loop(10, 2000, 10_000)
        sample = make_sample(gpu=90)
        now = Surroundings.of(sample.jobs[0], GpuUse(Hold.HELD), sample)
        for clock in range(0, hours * 3600, 60):
            watch = watch.with_position(clock, at(clock), now)
        return len(repr(watch).split("("))

    assert kept_after(3) == kept_after(9)
