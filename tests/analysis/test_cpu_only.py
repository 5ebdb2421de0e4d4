from dataclasses import replace

import pytest

from gpumon.model.readings.gpus import GpuProcess
from gpumon.model.settings import Thresholds
from tests.rig.simulation import (
    ABSENT,
    CARD,
    FAILED,
    HUNG,
    IMPORTING,
    JAX,
    JOB,
    MISMATCH,
    PANDAS,
    REFUSED,
    TENSORFLOW,
    TENSORFLOW_CPU,
    TRAINING,
    Simulation,
    stack,
)

CPU_BUILD = replace(JOB, frameworks=(TENSORFLOW_CPU,))


@pytest.mark.parametrize("preparing_s", [0, 8, 60, 900])
@pytest.mark.parametrize("looks", [[TRAINING], [FAILED, FAILED, TRAINING], [PANDAS, TRAINING]])
def test_alerts_once_within_45_s_of_the_first_step(preparing_s, looks):
    run = Simulation().run(preparing_s, PANDAS, holds=False)
    assert run.alerts == []
    run.run(900, looks, holds=False, cores=3.0)
    assert run.alerted == ["cpu-only"]
    assert run.first_alert_at - preparing_s <= 45
    assert run.found.headline == "train.py is training on the CPU"
    assert "3.0 cores" in run.found.reason


@pytest.mark.parametrize("preparing_s", [0, 5, 61, 62, 63, 900])
def test_a_confirmed_one_alerts_within_20_s_with_time_left_to_find_the_cause(preparing_s):
    run = Simulation().run(preparing_s, PANDAS, holds=False).run(60, holds=False)
    assert run.first_alert_at - preparing_s <= 15


def test_a_job_that_gets_little_of_a_crowded_cpu_still_alerts():
    assert Simulation().run(45, holds=False, cores=0.25).alerted == ["cpu-only"]


@pytest.mark.parametrize("job", [JOB, CPU_BUILD])
@pytest.mark.parametrize("looks", [PANDAS, IMPORTING, [PANDAS, FAILED]])
def test_other_work_never_alerts(job, looks):
    run = Simulation(job).run(1500, looks, holds=False)
    assert run.alerts == []
    assert run.verdict in ("starting", "idle")


def test_one_passing_operation_is_not_training():
    assert Simulation().run(300, [TRAINING] + [PANDAS] * 999, holds=False).alerts == []


def test_a_short_burst_of_operations_is_not_training():
    assert Simulation().run(300, [TRAINING] * 3 + [PANDAS] * 999, holds=False).alerts == []


@pytest.mark.parametrize(
    ("settings", "looks"), [({}, REFUSED), ({}, FAILED), ({"read_stacks": False}, TRAINING)]
)
def test_with_no_evidence_it_waits_ten_minutes(settings, looks):
    run = Simulation(**settings).run(590, looks, holds=False)
    assert (run.verdict, run.alerts) == ("starting", [])
    assert "has not opened the GPU yet" in run.found.reason
    assert run.run(15, looks, holds=False).alerted == ["cpu-only"]
    assert "seems" in run.found.headline


@pytest.mark.parametrize(
    ("job", "readings", "cause"),
    [
        (CPU_BUILD, {}, "CPU-only build"),
        (CPU_BUILD, {"complete": False, "gpu": 90}, "CPU-only build"),
        (replace(JOB, visible_devices="-1"), {}, 'CUDA_VISIBLE_DEVICES="-1"'),
        (replace(JOB, visible_devices=""), {}, 'CUDA_VISIBLE_DEVICES=""'),
        (replace(JOB, visible_devices="1"), {}, 'CUDA_VISIBLE_DEVICES="1"'),
        (JOB, {"card": replace(CARD, capability=50)}, "no longer supports"),
        (JOB, {"driver": MISMATCH}, "driver is not working"),
    ],
)
def test_a_job_that_cannot_reach_the_gpu_needs_no_stacks(job, readings, cause):
    run = Simulation(job).run(45, REFUSED, holds=False, **readings)
    assert run.alerted == ["cpu-only"]
    assert cause in run.found.reason


@pytest.mark.parametrize("value", ["0", " 0, 5", "0,-1", "GPU-a", "MIG-1234"])
def test_a_usable_device_list_is_no_obstacle(value):
    assert (
        Simulation(replace(JOB, visible_devices=value)).run(99, REFUSED, holds=False).alerts == []
    )


def test_one_gpu_build_among_several_frameworks_is_enough():
    job = replace(JOB, frameworks=(TENSORFLOW_CPU, TENSORFLOW))
    assert Simulation(job).run(99, REFUSED, holds=False).alerts == []


def test_the_cause_is_about_the_framework_that_trains():
    job = replace(JOB, frameworks=(replace(JAX, cuda_build=True), TENSORFLOW_CPU))
    assert "TensorFlow 2.22.0 is a CPU-only" in Simulation(job).run(45, holds=False).found.reason


def test_a_script_that_naps_with_jax_imported_is_not_training():
    asleep = stack("main /project/poll.py", active=False)
    assert (
        Simulation(replace(JOB, frameworks=(JAX,))).run(99, asleep, holds=False, cores=0.6).alerts
        == []
    )


def test_jax_is_seen_by_its_threads_as_it_leaves_no_frames():
    run = Simulation(replace(JOB, frameworks=(JAX,))).run(45, PANDAS, holds=False, xla_cores=0.8)
    assert run.alerted == ["cpu-only"]


@pytest.mark.parametrize(
    ("job", "readings", "verdict"),
    [
        (JOB, {"cores": 0.0}, "idle"),
        (JOB, {"stopped": True}, "idle"),
        (CPU_BUILD, {"driver": ABSENT}, "unknown"),
        (replace(JOB, frameworks=()), {}, "unknown"),
        (replace(CPU_BUILD, other_gpu_route="DirectML"), {}, "unknown"),
        (JOB, {"driver": HUNG}, "unknown"),
        (JOB, {"complete": False, "gpu": 95, "others": (GpuProcess(7),)}, "unknown"),
    ],
)
def test_no_alert_and_no_look_at_the_stacks(job, readings, verdict):
    run = Simulation(job).run(1300, holds=False, **readings)
    assert (run.verdict, run.alerts) == (verdict, [])
    assert run.stack_reads == 0


def test_a_hung_driver_still_allows_the_alert_if_the_job_has_no_device_open():
    run = Simulation().run(45, holds=False, driver=HUNG, gpu_device_open=False)
    assert run.alerted == ["cpu-only"]


@pytest.mark.parametrize("fault", [HUNG, MISMATCH])
def test_a_fault_in_mid_run_does_not_turn_a_gpu_job_into_a_cpu_job(fault):
    run = Simulation(CPU_BUILD).run(60, gpu=90).run(900, driver=fault, gpu_device_open=False)
    assert (run.verdict, run.alerts) == ("unknown", [])
    assert run.run(5, gpu=90).verdict == "working"


def test_letting_go_of_the_gpu_while_exiting_is_no_fault():
    assert Simulation().run(300, gpu=90).run(15, holds=False).alerts == []


def test_looks_stop_once_the_alert_is_raised():
    run = Simulation().run(45, holds=False)
    looks = run.stack_reads
    assert 2 <= looks <= 15
    assert (run.run(600, holds=False).stack_reads, run.verdict) == (looks, "cpu-only")


def test_the_setting_stops_all_looks():
    assert Simulation(read_stacks=False).run(300, holds=False).stack_reads == 0


def test_a_notebook_alerts_for_its_first_cell_only_and_is_judged_afresh_for_each():
    run = Simulation().run(60, holds=False).run(600, holds=False, cores=0.0)
    assert run.verdict == "idle"
    assert run.run(90, PANDAS, holds=False).verdict == "starting"
    assert run.run(60, holds=False).verdict == "cpu-only"
    assert run.alerted == ["cpu-only"]


def test_the_delay_is_a_setting():
    run = Simulation(thresholds=Thresholds(cpu_only_after_s=120)).run(200, holds=False)
    assert 120 <= run.first_alert_at <= 140


def test_a_jitted_step_is_seen_where_threads_have_no_names():
    """Python sleeps on the user's line while XLA keeps the cores busy."""
    asleep = stack("main /project/train.py", active=False)
    run = Simulation(replace(JOB, frameworks=(JAX,))).run(45, asleep, holds=False, cores=4.0)
    assert run.alerted == ["cpu-only"]


def test_stacks_that_keep_showing_other_work_are_read_less_often():
    run = Simulation().run(40, PANDAS, holds=False)
    at_first = run.stack_reads
    before = run.run(600, PANDAS, holds=False).stack_reads
    assert 0 < run.run(40, PANDAS, holds=False).stack_reads - before < at_first
