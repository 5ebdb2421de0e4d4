"""The verdict and "Why?" go by the same thresholds."""

from hypothesis import given, settings
from hypothesis import strategies as st

from gpumon.model.settings import Thresholds
from gpumon.monitor.state.views import AlertRaised
from tests.rig.profiles import as_the_simulated_job
from tests.rig.simulation import Simulation

SLOW_LOADER = as_the_simulated_job("python-input__generator.py")


@settings(max_examples=25)
@given(st.integers(10, 70) | st.just(70), st.integers(1, 6))
def test_why_finds_the_fault_of_any_job_that_is_underfed(threshold, below):
    run = Simulation(thresholds=Thresholds(underfed_below_percent=threshold, underfed_after_s=30))
    run.run(60, gpu=threshold - below, profile=lambda _: SLOW_LOADER)
    (alert,) = [event for event in run.events if isinstance(event, AlertRaised)]
    assert (alert.topic, alert.statement.cause) == ("underfed", "python-input")
