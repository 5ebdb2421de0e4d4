"""No single reading of the clock costs data."""

import contextlib
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.history.writer import HistoryWriter
from gpumon.monitor.history import actions
from tests.rig.runs import START, run_update, store

DAY = 86400


def use(day, limits=(180, 500), clock_off_by=0):
    """One start of gpumon on that day, which sees a job."""
    first = day * DAY + clock_off_by
    update = run_update(first, 60, pid=len(actions.find_runs()) + 100 * day)
    store(replace(update, entries=[]), now=START + first + 60, limits=limits)


def samples_of_each_run():
    return [len(actions.open_run(run.id).readings) for run in actions.find_runs()]


@given(st.integers(-9000 * DAY, 9000 * DAY), st.integers(0, 3))
def test_one_start_with_a_wrong_clock_deletes_and_thins_nothing(off_by, wrong_day):
    for day in range(5):
        use(day, clock_off_by=off_by * (day == wrong_day + 1))
    found = samples_of_each_run()
    actions.delete_runs([run.id for run in actions.find_runs()])
    actions.history_path().unlink()
    assert found == [60] * 5


def test_a_clock_that_stays_ahead_for_days_and_is_then_put_right_costs_nothing():
    for day in range(7):
        use(day, clock_off_by=400 * DAY * (1 <= day <= 5))
    assert samples_of_each_run() == [60] * 7


@pytest.mark.parametrize(("days_of_use", "kept"), [((0, 400, 406), 3), ((0, 400, 408), 2)])
def test_after_a_long_time_switched_off_old_runs_go_a_week_later(days_of_use, kept):
    for day in days_of_use:
        use(day)
    assert len(actions.find_runs()) == kept


def test_in_daily_use_a_run_goes_the_day_after_it_reaches_the_limit():
    for day in range(10):
        use(day, limits=(3, 500))
    assert [9 - (run.first_seen - START) // DAY for run in actions.find_runs()] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("held_s", "due_in"), [(0, 4.5), (3, 1.5), (400 * DAY, 0.25), (-400 * DAY, 4.5)]
)
def test_a_sample_is_written_within_5_s_of_being_taken(held_s, due_in):
    now = START + held_s
    writer = HistoryWriter(actions.history_path(), lambda: (180, 500), pytest.fail, lambda: now)
    with contextlib.closing(writer):
        for second in range(4):
            writer.add(replace(run_update(second, 1), entries=[]))
        assert writer.seconds_until_due == due_in
