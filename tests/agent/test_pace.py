import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.agent.stacks.pace import PaceCounter
from gpumon.model.readings.progress import Position


def pace_of(steps):
    counter = PaceCounter()
    for number, step in enumerate(steps):
        counter.add(Position("fit", number / 5, step, trainer="keras"))
    return counter.pace()


@given(st.integers(0, 29), st.integers(0, 10**6))
def test_one_misread_count_hardly_moves_the_rate(at, misread):
    steps = list(range(3000, 3060, 2))
    steps[at] = misread
    assert pace_of(steps).steps_per_second == pytest.approx(10, rel=0.1)


def test_a_count_that_starts_again_is_no_step_back():
    assert pace_of([*range(0, 40, 2)] * 3).steps_per_second == pytest.approx(10, rel=0.15)


@pytest.mark.parametrize("trainer", [None, "keras", "transformers"])
def test_the_epoch_is_shown_counted_from_one(trainer):
    counter = PaceCounter()
    counter.add(Position("fit", step=3, epoch=0, epochs=5, trainer=trainer))
    assert (counter.pace().epoch_from_one, counter.pace().is_first_of_several_epochs) == (1, True)


def test_the_steps_of_two_trials_are_not_subtracted_from_each_other():
    counter = PaceCounter()
    for read in range(12):  # A trial takes 30 steps, at 10 a second.
        trial, step = divmod(25 * read, 30)
        counter.add(Position("study", 2.5 * read, step, round=trial, rounds=40))
    assert counter.pace().steps_per_second == pytest.approx(10)
