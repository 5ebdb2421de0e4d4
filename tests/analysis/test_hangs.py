"""One process hangs, or only seems to, at any load."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.report import explain_hang
from gpumon.model.readings.profiles import (
    Frame,
    Pace,
)
from gpumon.model.readings.progress import Position
from gpumon.monitor.knowledge import knowledge
from tests.rig.made_up_stacks import (
    BACKWARD,
    COMPILER,
    FETCH,
    FORWARD,
    IN_A_STEP,
    ITEM,
    LOG,
    PRINT,
    PYTORCH_JOB,
    SAVE,
    SCORE,
    SHOW,
    WAITING,
    WORKING,
    Run,
    at,
    profile_of,
)
from tests.rig.profiles import recordings
from tests.rig.simulation import CARD, JAX, JOB, Simulation, stack


@settings(max_examples=20)
@given(
    trained_s=st.integers(30, 400),
    gpu=st.sampled_from([0, 15, 60, 100]),
    cores=st.sampled_from([0.0, 0.3, 1.0]),
    card=st.sampled_from([CARD, WAITING, WORKING]),
)
def test_a_step_that_never_ends_is_stalled_at_any_load_and_never_underfed(
    trained_s, gpu, cores, card
):
    run = Run().train(trained_s).stay(145, at(BACKWARD), gpu=gpu, cores=cores, card=card)
    assert run.alerts == []
    run.stay(75, at(BACKWARD), gpu=gpu, cores=cores, card=card)
    assert (run.alerted, run.found.cause) == (["stalled"], "gpu-hang")
    assert run.finding.location.source == "loss.backward()"
    assert run.state.jobs[JOB.id].progress.seconds_left is None
    assert run.train(25).verdict == "working"


def test_a_full_load_does_not_read_as_working_while_the_alert_waits():
    run = Run().train(600).stay(150, at(ITEM), gpu=100, card=WAITING)
    assert (run.verdict, run.found.id) == ("unknown", "no-step-lately")
    assert "45 of the 220 W" in run.stay(70, at(ITEM), gpu=100, card=WAITING).found.reason


@pytest.mark.parametrize("has_a_known_framework", [True, False])
def test_light_steps_after_a_busy_start_never_read_as_a_pause(has_a_known_framework):
    run = Simulation(PYTORCH_JOB if has_a_known_framework else replace(JOB, frameworks=()))
    run.position = lambda clock: Position("loop", clock, step=10 * clock, is_surely_training=True)

    def stepping(clock):
        return replace(profile_of([at(FORWARD)] * 4), pace=Pace(step=10 * clock, moved=True))

    run.run(6, IN_A_STEP, cores=0.5, holds=False, profile=stepping)
    said = {run.run(1, cores=0.05, holds=False, profile=stepping).found.id for _ in range(90)}
    assert "stepping-at-rest" in said
    assert "no-step-lately" not in said
    run.position = lambda clock: Position("loop", clock, step=960, is_surely_training=True)
    still = profile_of([at(FETCH)] * 4, step=960, cores=0.0)
    assert run.run(70, cores=0.0, holds=False, profile=lambda _: still).found.id == "no-step-lately"


def test_a_job_that_waits_for_data_off_the_gpu_is_not_called_busy():
    run = Simulation(PYTORCH_JOB).run(15, cores=0.01, holds=False, disk_read_mib_s=50.0)
    assert run.found.id == "warming-up"
    assert "Busy" not in run.found.reason


def test_a_healthy_job_costs_no_check():
    assert Run().train(1200).stall_checks == 0


@pytest.mark.parametrize("gpu", [100, 8, 0])
def test_a_long_validation_that_waits_at_one_line_raises_nothing(gpu):
    run = Run().train(900).stay(800, at(ITEM), gpu=gpu, gets_on=True).train(60)
    assert run.alerts == []


def test_a_run_that_spends_most_of_its_time_between_steps_is_still_underfed():
    assert Run().train(100).stay(900, at(ITEM), gpu=8, gets_on=True).alerted == ["underfed"]


@pytest.mark.parametrize(("line", "cores"), [(SAVE, 0.0), (SAVE, 1.0), (SCORE, 4.0)])
def test_one_call_that_saves_or_computes_gets_minutes_but_not_for_ever(line, cores):
    run = Run().train(300).stay(400, at(line), cores=cores).train(300)
    assert run.alerts == []
    assert run.stay(1100, at(line), cores=cores).alerted == ["stalled"]


def test_the_longest_pause_so_far_is_allowed_for():
    run = Run().train(100).stay(130, at(FETCH), cores=0.0).train(100)
    assert run.stay(230, at(FETCH), cores=0.0).train(100).alerts == []
    assert run.stay(600, at(FETCH), cores=0.0).alerted == ["stalled"]


def test_time_at_a_prompt_is_no_pause_to_allow_for():
    run = Run().train(100).stay(1000, at(SHOW), cores=0.0).train(400)
    assert run.stay(200, at(FETCH), cores=0.0).alerted == ["stalled", "stalled"]


def test_a_job_in_an_editor_s_debugger_stays_idle_and_never_alerts():
    paused = at(FORWARD, "do_wait_suspend debugpy/_vendored/pydevd/pydevd.py")
    run = Run().train(100).stay(1000, paused, cores=0.0)
    assert ([verdict for _, verdict in run.changes].count("idle"), run.verdict) == (1, "idle")
    assert run.alerts == []


def test_a_compiler_that_moves_is_starting_for_a_long_time_and_then_stalled():
    moving = [at(FORWARD, f"{name} torch/_inductor/ir.py", *COMPILER) for name in ("fuse", "emit")]
    run = Run().stay(1500, moving, gets_on=True)
    assert (run.found.id, run.alerts) == ("compiling-its-step", [])
    run.stay(500, moving, gets_on=True)
    assert (run.alerted, run.found.cause) == (["stalled"], "slow-compile")


def test_autotuning_is_no_hang():
    tuner = "run triton/runtime/autotuner.py"
    moving = [at(FORWARD, f"{name} triton/testing.py", tuner) for name in ("do_bench", "quantile")]
    assert "stalled" not in Run().stay(2500, moving, gpu=[0, 0, 100], card=WAITING).alerted


def test_a_first_call_that_works_the_card_hard_is_no_hang():
    run = Run().stay(2000, at(ITEM), gpu=100, card=WORKING)
    assert (run.verdict, run.alerts) == ("working", [])


def test_long_calls_of_jax_are_no_hang_while_the_card_works_hard():
    run = Simulation(replace(JOB, frameworks=(JAX,)))

    def chunk(clock):
        waiting = profile_of([at(ITEM)] * 4, step=clock // 400, fingerprint=clock // 400)
        return replace(waiting, frameworks=(JAX.name,), age_s=clock)

    run.position = lambda clock: Position("loop", clock, clock // 400, fingerprint=clock // 400)
    assert run.run(2500, IN_A_STEP, profile=chunk, gpu=95, card=WORKING).alerts == []
    assert run.stall_checks > 0


@pytest.mark.parametrize(("mib_s", "alerts"), [(0.2, []), (0.001, ["stalled"])])
def test_a_slow_download_is_progress_but_a_log_is_not(mib_s, alerts):
    run = Run().train(100)
    for second in range(400):
        run.stay(1, at(FETCH), cores=0.0, written_mib=second * mib_s)
    assert run.alerted == alerts


@pytest.mark.parametrize(("mib_s", "alerts"), [(8.0, []), (0.0, ["stalled"])])
def test_an_upload_gets_time_while_the_network_has_traffic(mib_s, alerts):
    sending = (Frame("sendall", "/env/lib/python3.11/ssl.py"), *at(LOG))
    profile = replace(profile_of([sending] * 4, cores=0.0), network_mib_s=mib_s)
    assert Run().train(100).run(600, profile=lambda _: profile, cores=0.0).alerted == alerts


@pytest.mark.parametrize("call", ["_train catboost/core.py", "run uvicorn/server.py"])
def test_a_program_that_loads_the_card_from_another_library_is_no_hang(call):
    frames = stack(call).threads[0].frames
    profile = replace(profile_of([frames] * 4, step=None), sources=())
    run = Simulation(PYTORCH_JOB)
    run.position = lambda clock: Position(clock=clock, fingerprint=1)
    run.run(1500, stack(call), profile=lambda _: profile, gpu=95, card=WAITING)
    assert (run.verdict, run.alerts, run.stall_checks > 0) == ("working", [], True)


def test_a_long_step_on_the_cpu_is_no_hang():
    assert Run().stay(600, at(BACKWARD), cores=8.0, holds=False).alerted == ["cpu-only"]


@pytest.mark.parametrize(
    ("line", "cause", "advice"),
    [
        (FETCH, "loader-hang", "num_workers=0"),
        (LOG, "logger-hang", "offline"),
        (SHOW, "prompt-wait", "Close the window"),
        (PRINT, "prompt-wait", "Esc"),
    ],
)
def test_each_wait_has_its_own_fix(line, cause, advice):
    run = Run().train(100).stay(180, at(line), cores=0.0)
    assert (run.found.cause, run.finding.location.line) == (cause, line)
    assert advice in run.found.advice


def test_why_names_the_hang_and_suggests_no_larger_batch():
    gpu = GpuSide(True, 100, card=replace(WAITING, memory_used_mib=900))
    report = explain_hang(profile_of([at(ITEM)] * 240, seconds=12), gpu, knowledge())
    assert [finding.id for finding in report.findings] == ["gpu-hang"]
    assert "stalled" not in report.headline  # Twelve seconds cannot show that.


def test_why_does_not_take_one_slow_batch_for_a_hang():
    def report(step):
        waiting = profile_of([at(FETCH)] * 240, step=step, cores=0.0, seconds=12)
        return explain_hang(waiting, GpuSide(True, 0), knowledge())

    assert report(step=3600 // 20) is None
    assert report(step=3600 * 5).findings[0].id == "loader-hang"


@pytest.mark.parametrize("load", [0, 100])
def test_no_recorded_job_that_takes_steps_stands_still(load):
    profiles = {**recordings("current"), **recordings("keras2"), **recordings("crowded")}
    gpu = GpuSide(True, load, card=WAITING)
    assert len(profiles) > 40
    assert [key for key, each in profiles.items() if explain_hang(each, gpu, knowledge())] == []
