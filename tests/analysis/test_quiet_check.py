"""The one look at a run that leaves the GPU partly idle, and the wait for a cache to fill."""

from dataclasses import replace

import pytest

from gpumon.analysis.live.snapshot import Read
from gpumon.model.readings.profiles import Pace
from gpumon.model.readings.progress import Position
from gpumon.monitor.state.views import Explained
from tests.rig.profiles import as_the_simulated_job
from tests.rig.simulation import JOB, Simulation

SLOW_LOADER = as_the_simulated_job("python-input__generator.py")
HEALTHY = as_the_simulated_job("compute__conv.py")
CACHE = "Its tf.data pipeline has a cache."


class Run(Simulation):
    """A run of one step a second, which notes when it is profiled."""

    def __init__(self, steps=36_000, epochs=1, **settings):
        super().__init__(replace(JOB, name="python-input__generator.py"), **settings)
        self.profiled_at = []
        self.position = lambda clock: Position(
            "fit", clock, clock % steps if steps else clock, steps, steps and clock // steps, epochs
        )

    def train(self, seconds, gpu, seen=SLOW_LOADER):
        def profile(clock):
            if self.stall_checks == self._stall_checks_seen:
                self.profiled_at.append(clock)
            self._stall_checks_seen = self.stall_checks
            return seen

        self._stall_checks_seen = self.stall_checks
        return self.run(seconds, gpu=gpu, profile=profile)

    @property
    def headlines(self):
        return [each.headline for each in self.state.jobs[self.job.id].conditions]


def test_a_fault_at_a_middling_load_is_found_by_one_check_and_alerts_once():
    run = Run().train(170, gpu=50)
    assert (run.profiled_at, run.headlines) == ([], [])
    run.train(4000, gpu=50)
    assert (len(run.profiled_at), run.alerted, run.verdict) == (1, ["could-be-faster"], "working")
    # About 9 hours are left, and the GPU idles for half of the time.
    (headline,) = run.headlines
    assert headline.startswith("Could finish about 4 h sooner: the GPU waits for line ")
    assert run.state.jobs[run.job.id].needs_why


@pytest.mark.parametrize(
    ("steps", "headline"), [(3600, "Could finish about 25 min sooner"), (None, "times faster")]
)
def test_with_under_an_hour_at_stake_or_no_known_end_it_only_shows(steps, headline):
    run = Run(steps).train(300, gpu=50)
    assert run.alerts == []
    assert headline in run.headlines[0]


@pytest.mark.parametrize(
    ("gpu", "seen", "checks"),
    [(90, SLOW_LOADER, 0), (83, SLOW_LOADER, 0), (79, SLOW_LOADER, 1), (55, HEALTHY, 1)],
)
def test_with_little_to_gain_nothing_is_said(gpu, seen, checks):
    run = Run().train(1200, gpu, seen)
    assert (len(run.profiled_at), run.headlines, run.alerts) == (checks, [], [])
    assert not [event for event in run.events if isinstance(event, Explained)]


def test_a_slow_validation_is_not_taken_for_the_whole_run():
    run = Run()
    for _ in range(12):
        run.train(70, 97, HEALTHY).train(20, 35)
    assert (run.headlines, run.alerts) == ([], [])


def test_a_long_validation_late_in_a_good_run_is_not_taken_for_the_whole_run():
    run = Run().train(1500, 97, HEALTHY).train(150, 50)
    assert (run.profiled_at, run.alerts) == ([], [])


def test_the_check_waits_until_a_validation_is_over():
    run = Run().train(170, gpu=60).train(40, gpu=35).train(60, gpu=60)
    (profiled_at,) = run.profiled_at
    assert profiled_at > 210


def test_a_profile_that_keeps_failing_is_tried_three_times():
    assert len(Run().train(1200, gpu=50, seen=None).profiled_at) == 3


def test_it_ends_with_the_loop_that_it_was_found_in():
    run = Run().train(300, gpu=55)
    assert run.headlines
    run.position = lambda clock: Position(clock=clock)
    assert run.train(400, 55, HEALTHY).headlines == []


def test_it_clears_when_the_gpu_gets_busy():
    assert Run().train(300, gpu=50).train(120, 95, HEALTHY).headlines == []


def test_there_is_no_check_if_stacks_may_not_be_read():
    assert Run(read_stacks=False).train(600, gpu=50).profiled_at == []


def cached(is_first):
    return replace(
        SLOW_LOADER, cache_evidence=CACHE, pace=Pace(is_first_of_several_epochs=is_first)
    )


@pytest.mark.parametrize("gpu", [8, 50])
def test_a_first_epoch_that_fills_a_cache_never_alerts(gpu):
    run = Run(steps=600, epochs=100).train(600, gpu, cached(True))
    assert run.found.id == ("filling-its-cache" if gpu == 8 else "gpu-loaded")
    assert (run.train(600, 95, HEALTHY).alerts, run.headlines) == ([], [])


def test_an_answer_of_the_quick_checks_does_not_end_the_wait_for_the_cache():
    run = Run(steps=600, epochs=100).train(100, 8, cached(True))
    run.state.take_result(JOB.id, Read.SET_UP, None)
    assert run.train(1, 8, cached(True)).found.id == "filling-its-cache"


def test_the_next_training_of_a_notebook_is_not_taken_to_fill_the_same_cache():
    run = Run(steps=600, epochs=100).train(100, 8, cached(True))
    run.position = lambda clock: Position("another fit", clock, clock - 100, 600, 0, 100)
    assert run.train(120, 8).alerted == ["underfed"]


@pytest.mark.parametrize(("gpu", "topic"), [(8, "underfed"), (50, "could-be-faster")])
def test_a_cache_that_does_not_help_alerts_in_the_second_epoch(gpu, topic):
    run = Run(steps=600, epochs=100).train(600, gpu, cached(True)).train(260, gpu, cached(False))
    assert run.alerted == [topic]
    assert run.first_alert_at > 600


def test_a_second_training_after_a_rest_gets_its_own_check_though_no_loop_is_found():
    run = Run()
    run.position = lambda _clock: None
    run.train(300, 55, HEALTHY).run(600, cores=0.0)
    assert run.train(300, gpu=55).headlines
