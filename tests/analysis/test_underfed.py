from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.model.readings.gpus import GpuProcess
from gpumon.model.readings.progress import Position
from gpumon.model.readings.samples import Machine
from gpumon.model.settings import Thresholds
from gpumon.monitor.state.views import Explained
from tests.rig.profiles import as_the_simulated_job
from tests.rig.simulation import (
    FIT,
    IMPORTING,
    JOB,
    PANDAS,
    REFUSED,
    TRAINING,
    WAITING_FOR_INPUT,
    Simulation,
    stack,
)

RECORDED = replace(JOB, frameworks=(), known_to_train=True)
STARVED_SHAPES = {
    "steady": 8,
    "tiny": 1,
    "phases": [38] * 15 + [6] * 15,
    "low phases": [18] * 12 + [6] * 16,
    "bursts": [100, 0, 0, 0, 0, 0],
}
HEALTHY_SHAPES = {
    "steady": 92,
    "modest": 40,
    "phases": [52] * 13 + [0] + [23] * 13,
    "checkpoints": [90] * 100 + [0] * 35,
}


@pytest.mark.parametrize("job", [JOB, RECORDED], ids=["live", "recorded"])
@pytest.mark.parametrize("warm_up_s", [0, 12, 36])
@pytest.mark.parametrize("shape", STARVED_SHAPES)
def test_alerts_once_within_150_s(job, warm_up_s, shape):
    run = Simulation(job).run(warm_up_s, gpu=0).run(1200, gpu=STARVED_SHAPES[shape], cores=2.4)
    assert run.alerted == ["underfed"]
    assert run.first_alert_at <= 150
    changed_at, verdict = run.changes[-1]
    assert verdict == "underfed"
    assert run.first_alert_at - changed_at <= 1  # A live job's alert waits for its cause.


@pytest.mark.parametrize("job", [JOB, RECORDED], ids=["live", "recorded"])
@pytest.mark.parametrize("warm_up_s", [0, 36, 60, 100])
@pytest.mark.parametrize("shape", HEALTHY_SHAPES)
def test_a_healthy_run_never_alerts(job, warm_up_s, shape):
    run = Simulation(job).run(warm_up_s, gpu=0).run(900, gpu=HEALTHY_SHAPES[shape], cores=2.4)
    assert (run.verdict, run.alerts) == ("working", [])


def profile_of(script):
    profile = as_the_simulated_job(f"{script}.py")
    return lambda _clock: profile


@pytest.mark.parametrize("gpu", [1, 8, 14, 22, 29, [24] * 3 + [0] * 3], ids=str)
def test_under_the_threshold_a_named_cause_alerts_within_45_s(gpu):
    run = Simulation().run(45, gpu=gpu, profile=profile_of("python-input__generator"))
    assert (run.alerted, run.found.cause) == (["underfed"], "python-input")
    assert run.found.lasted_s <= 50
    assert run.run(600, gpu=gpu).alerted == ["underfed"]


@pytest.mark.parametrize(
    ("script", "gpu", "settings"),
    [
        ("python-input__generator", 0, {}),  # As while a shuffle buffer fills.
        ("python-input__generator", 8, {"thresholds": Thresholds(underfed_after_s=300)}),
        ("retracing__new_function", 8, {}),
        ("small-workload__fit", 8, {}),
    ],
)
def test_what_may_be_a_long_warm_up_gets_its_time(script, gpu, settings):
    run = Simulation(**settings).run(100, gpu=gpu, profile=profile_of(script)).run(200, gpu=90)
    assert run.alerts == []
    assert not [event for event in run.events if isinstance(event, Explained)]


def test_steps_that_show_only_in_a_counter_are_enough_for_an_early_alert():
    run = Simulation()
    run.position = lambda clock: Position("loop", clock, step=2 * clock)
    in_a_loader = stack("_next_data torch/utils/data/dataloader.py")
    run.run(45, in_a_loader, gpu=0, profile=profile_of("python-input__torch_workers"))
    assert (run.alerted, run.found.cause) == (["underfed"], "python-input")


def test_a_good_run_s_slow_validation_does_not_alert_early():
    run = Simulation().run(300, gpu=90)
    run.run(90, gpu=5, profile=profile_of("python-input__generator")).run(200, gpu=90)
    assert run.alerts == []


def test_the_reason_has_the_numbers():
    reason = Simulation().run(125, gpu=8, cores=2.4).found.reason
    assert reason.startswith("GPU 8 %, CPU 2.4 cores, for 2 min.")


def test_pauses_with_the_cpu_idle_too_are_not_starvation():
    run = Simulation(RECORDED).run(1200, gpu=[70] * 25 + [0] * 65, cores=[2.5] * 25 + [0.0] * 65)
    assert run.alerts == []


def test_a_stall_does_not_hide_a_starved_run():
    run = Simulation(RECORDED).run(60, gpu=0, cores=0.0).run(12, gpu=0).run(300, gpu=12)
    assert run.first_alert_at <= 170


def test_a_stall_changes_the_verdict_twice_and_no_more():
    run = Simulation().run(300, gpu=20).run(65, gpu=0, cores=0.0).run(300, gpu=20)
    assert [verdict for _, verdict in run.changes].count("underfed") == 2
    assert run.alerted == ["underfed"]


def test_a_run_that_turns_bad_alerts_within_150_s_of_that():
    run = Simulation().run(600, gpu=90).run(300, gpu=10)
    assert 100 <= run.first_alert_at - 600 <= 150


@pytest.mark.parametrize(("recovery_s", "alerts"), [(30, 1), (150, 1), (300, 2)])
def test_it_alerts_again_only_after_a_lasting_recovery(recovery_s, alerts):
    run = Simulation().run(200, gpu=8).run(recovery_s, gpu=90)
    assert run.verdict == "working"
    assert run.run(300, gpu=8).alerted == ["underfed"] * alerts


@pytest.mark.parametrize(("gpu", "verdict"), [(32, "underfed"), (40, "working")])
def test_the_verdict_ends_once_the_load_is_clear_of_the_threshold(gpu, verdict):
    assert Simulation().run(200, gpu=8).run(200, gpu=gpu).verdict == verdict


@pytest.mark.parametrize(("gpu", "on_s", "off_s"), [(8, 50, 50), (8, 10, 50), (90, 8, 60)])
def test_bursts_of_gpu_work_far_apart_are_starving_too(gpu, on_s, off_s):
    run = Simulation().run(900, gpu=[gpu] * on_s + [0] * off_s)
    assert run.alerted == ["underfed"]
    assert run.first_alert_at <= 150


def test_one_long_save_in_a_good_run_is_no_burst():
    saving = stack("save torch/serialization.py", "on_epoch_end /project/train.py", FIT)
    run = Simulation()
    for _ in range(3):
        run.run(300, gpu=90).run(130, saving)
    assert run.alerts == []


@pytest.mark.parametrize(("gpu", "training_s", "evaluating_s"), [(65, 35, 45), (50, 40, 40)])
def test_good_training_between_evaluations_on_the_cpu_is_no_fault(gpu, training_s, evaluating_s):
    run = Simulation()
    while run.clock < 800:
        run.run(training_s, gpu=gpu).run(evaluating_s, PANDAS)
    assert run.alerts == []


def test_other_work_after_a_starved_training_ends_the_verdict():
    assert Simulation().run(200, gpu=8).run(60, PANDAS).found.id == "other-work"


def test_rest_is_no_recovery():
    run = Simulation().run(200, gpu=8).run(900, gpu=0, cores=0.0).run(300, gpu=8)
    assert (run.verdict, run.alerted) == ("underfed", ["underfed"])


def test_with_no_gpu_work_at_all_the_stacks_decide():
    assert Simulation().run(1500, PANDAS, gpu=0).alerts == []
    run = Simulation().run(600, TRAINING, gpu=0)
    assert (run.verdict, run.alerted) == ("underfed", ["underfed"])
    assert run.first_alert_at <= 150
    assert Simulation().run(700, REFUSED, gpu=0).first_alert_at >= 600


def test_the_first_step_after_long_loading_gets_its_time():
    assert Simulation().run(900, PANDAS, gpu=0).run(40, gpu=0).run(300, gpu=90).alerts == []


@pytest.mark.parametrize("looks", [PANDAS, REFUSED])
def test_other_work_after_good_training_is_no_fault(looks):
    run = Simulation().run(300, gpu=90).run(1500, looks, gpu=0)
    assert (run.verdict, run.alerts) == ("idle", [])
    assert "holds 5.9 GB" in run.found.reason


def test_a_video_on_the_desktop_is_not_the_job_s_work():
    browser = GpuProcess(7, compute=False, graphics=True)
    assert Simulation().run(900, PANDAS, gpu=12, others=(browser,)).alerts == []


@pytest.mark.parametrize("sign", [{"disk_read_mib_s": 80.0}, {"waiting_on_disk": True}])
def test_waiting_on_storage(sign):
    run = Simulation().run(150, REFUSED, gpu=4, cores=0.05, **sign)
    assert (run.alerted, run.found.id) == (["underfed"], "waits-on-storage")


def test_waiting_on_a_source_that_only_the_stacks_show():
    run = Simulation().run(150, WAITING_FOR_INPUT, gpu=3, cores=0.04)
    assert (run.alerted, run.found.id) == (["underfed"], "waits-on-storage")
    assert run.run(40, gpu=0, cores=0.0).verdict == "idle"


def test_light_work_with_cpu_to_spare_is_working():
    run = Simulation().run(600, gpu=15, cores=0.2)
    assert (run.verdict, run.alerts) == ("working", [])


def test_on_a_full_machine_a_small_share_is_cpu_bound():
    assert Simulation().run(150, gpu=15, cores=0.3, machine=Machine(2, 100.0)).alerts


@pytest.mark.parametrize("interval", [0.25, 2, 5, 10, 30])
def test_any_sampling_rate(interval):
    run = Simulation(RECORDED).run(400, interval=interval, gpu=8)
    assert run.alerted == ["underfed"]
    assert 115 <= run.first_alert_at <= 150 + interval


def test_the_machine_s_sleep_does_not_count_as_time_starved():
    run = Simulation().run(30, gpu=8).run(3600, interval=3600, gpu=8).run(30, gpu=8)
    assert run.alerts == []


def test_missing_readings_are_not_zeros():
    run = Simulation(RECORDED).run(60, gpu=90).run(600, gpu=None)
    assert (run.verdict, run.alerts) == ("unknown", [])


def test_the_thresholds_are_settings():
    limits = Thresholds(underfed_below_percent=60, underfed_after_s=30)
    assert Simulation(thresholds=limits).run(45, gpu=50).alerted == ["underfed"]


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(30, 100), st.floats(0, 8)), max_size=12))
def test_no_alert_while_the_gpu_stays_above_the_threshold(phases):
    run = Simulation(RECORDED)
    for seconds, gpu, cores in phases:
        run.run(seconds, gpu=gpu, cores=cores)
    assert run.alerts == []


@given(st.lists(st.tuples(st.integers(1, 90), st.integers(0, 49), st.floats(0, 8)), max_size=12))
def test_at_most_one_alert_without_a_recovery(phases):
    run = Simulation(RECORDED)
    for seconds, gpu, cores in phases:
        run.run(seconds, gpu=gpu, cores=cores)
    assert len(run.alerts) <= 1


def test_imports_and_a_few_slow_first_steps_do_not_add_up_to_an_early_alert():
    slow = {"gpu": 8, "profile": profile_of("python-input__generator")}
    assert Simulation().run(25, IMPORTING).run(22, **slow).run(200, gpu=90).alerts == []


def test_a_pause_late_in_the_wait_is_not_taken_for_a_warm_up():
    assert Simulation().run(90, gpu=8).run(10, gpu=0).run(50, gpu=8).alerted == ["underfed"]
