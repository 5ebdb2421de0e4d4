"""Verdicts that rest on whether a job still takes steps, with recorded stacks."""

from dataclasses import replace

import pytest

from gpumon.model.readings.profiles import Barrier, Frame, Pace, Profile, Refusal
from gpumon.model.readings.progress import Position
from gpumon.model.settings import Settings
from tests.rig.profiles import as_the_simulated_job, recordings
from tests.rig.simulation import ABSENT, REFUSED, TRAINING, Simulation

RECORDED = recordings("current")


def frozen(key, cores=0.0, pace=lambda clock: Pace(step=40, epoch=2, moved=False), on_top=()):
    """The job as it would be if each thread stayed in its commonest stack."""
    profile = RECORDED[key]
    threads = [
        replace(t, samples=(max(t.samples, key=t.samples.count),) * len(t.samples))
        for t in profile.threads
    ]
    stacks = tuple(replace(stack, frames=(*on_top, *stack.frames)) for stack in profile.stacks)
    processes = tuple(replace(process, cores=cores) for process in profile.processes)
    still = replace(profile, threads=tuple(threads), stacks=stacks, processes=processes)
    return lambda clock: replace(still, pace=pace(clock))


def no_counter(_clock):
    return Pace()


@pytest.mark.parametrize(
    "profile",
    [
        frozen("input-wait__generator.py"),
        frozen("input-wait__torch.py"),
        frozen("input-wait__loop.py", pace=no_counter),
    ],
)
@pytest.mark.parametrize("holds", [True, False])
def test_a_loop_that_stops_is_stalled_after_minutes_and_recovers(profile, holds):
    run = Simulation(silenced_verdicts=("cpu-only",)).run(100, gpu=90 * holds, holds=holds)
    assert run.run(130, cores=0.0, holds=holds, profile=profile).alerts == []
    assert run.run(70, cores=0.0, holds=holds, profile=profile).alerted == ["stalled"]
    assert "It waits at " in run.found.reason
    assert run.run(900, cores=0.0, holds=holds, profile=profile).alerted == ["stalled"]
    assert run.run(15, gpu=90).verdict == "working"


@pytest.mark.parametrize(
    "profile",
    [
        frozen("idle__after_training.py", pace=no_counter),
        frozen("compute__conv.py", on_top=[Frame("do_wait_suspend", "/x/pydev/pydevd.py")]),
        None,
    ],
)
def test_resting_outside_a_loop_or_in_a_debugger_is_idle_and_soon_left_alone(profile):
    run = Simulation().run(100, gpu=90).run(500, cores=0.0, profile=profile)
    assert run.run(1500, cores=0.0, profile=profile).verdict == "idle"
    so_far = run.stall_checks
    assert run.run(3000, cores=0.0, profile=profile).alerts == []
    assert run.stall_checks - so_far <= 3000 / 600


def test_a_stall_is_found_with_no_card_but_not_without_permission():
    profile = frozen("input-wait__generator.py")
    assert Simulation().run(200, cores=0.0, driver=ABSENT, profile=profile).alerted == ["stalled"]
    assert Simulation(read_stacks=False).run(600, cores=0.0, profile=profile).stall_checks == 0


@pytest.mark.parametrize("cores", [0.005, 0.04, 0.3])
def test_slow_steps_with_an_idle_cpu_are_underfed_and_not_stalled(cores):
    profile = frozen("input-wait__generator.py", cores, lambda clock: Pace(step=clock // 9))
    run = Simulation().run(900, cores=cores, gpu=0, profile=profile)
    assert (run.alerted, run.found.id) == (["underfed"], "waits-on-storage")
    assert run.first_alert_at <= 145


@pytest.mark.parametrize(
    ("pace", "gpu"),
    [(lambda _: Pace(step=0, epoch=0, moved=False), [0, 4, 0, 12]), (no_counter, 0)],
)
def test_a_long_compilation_stays_starting_and_what_follows_is_judged_afresh(pace, gpu):
    run = Simulation().run(700, gpu=gpu, profile=frozen("compute__conv.py", 1.0, pace))
    assert ({verdict for _, verdict in run.changes}, run.alerts) == ({"starting"}, [])
    stepping = frozen("compute__conv.py", 1.0, lambda clock: Pace(step=clock, moved=True))
    assert run.run(90, gpu=8, profile=stepping).alerts == []
    assert run.run(70, gpu=8, profile=stepping).alerted == ["underfed"]


def test_slow_steps_are_not_taken_for_a_compilation():
    profile = frozen("compute__conv.py", 1.0, lambda clock: Pace(step=clock // 10, moved=False))
    assert Simulation().run(150, gpu=5, profile=profile).alerted == ["underfed"]


def test_one_call_in_a_later_epoch_is_no_compilation():
    between_epochs = Pace(epoch=30, counts_from_zero=True)
    run = Simulation().run(
        150, gpu=5, profile=frozen("compute__conv.py", 1.0, lambda _: between_epochs)
    )
    assert run.alerted == ["underfed"]


def said_while(run, seconds, **readings):
    return {run.run(1, **readings).found.id for _ in range(seconds)}


@pytest.mark.parametrize("gpu", [90, 40])
def test_a_pause_between_epochs_is_never_idle(gpu):
    run = Simulation().run(100, gpu=gpu)
    assert "no-step-lately" in said_while(
        run, 100, cores=0.0, profile=frozen("input-wait__loop.py")
    )
    assert "idle" not in {verdict for _, verdict in run.changes}
    assert (run.state.jobs[run.job.id].conditions, run.alerts) == ((), [])


@pytest.mark.parametrize("stacks", [TRAINING, REFUSED])
def test_a_job_that_steps_with_a_resting_cpu_is_never_idle(stacks):
    run = Simulation().run(300, stacks, gpu=[6, 0, 0], cores=0.03)
    assert "idle" not in {verdict for _, verdict in run.changes}


def test_a_job_that_leaves_its_loop_after_a_pause_is_soon_idle():
    run = Simulation().run(100, gpu=90).run(40, cores=0.0, profile=frozen("input-wait__loop.py"))
    after = frozen("idle__after_training.py", pace=no_counter)
    assert run.run(25, cores=0.0, profile=after).verdict == "idle"


def test_a_loop_that_was_seen_before_reading_was_turned_off_does_not_count():
    run = Simulation()
    run.position = lambda clock: Position("loop", clock, step=clock)
    run.run(100, gpu=90).monitor.change_settings(Settings(read_stacks=False))
    assert run.run(200, cores=0.0).verdict == "idle"


def test_a_quiet_job_that_cannot_be_read_is_called_idle_only_after_minutes():
    run = Simulation(read_stacks=False).run(100, gpu=90).run(60, cores=0.0)
    assert (run.verdict, run.found.advice) == ("unknown", "")
    assert run.run(100, cores=0.0).verdict == "idle"


def test_a_job_that_was_refused_is_read_again_once_it_has_an_administrator_s_reader():
    refused = Profile("train.py", 1, (), refusal=Refusal(Barrier.PTRACE))
    run = Simulation().run(200, REFUSED, gpu=8, profile=lambda _: refused)
    assert (run.found.cause, run.state.jobs[run.job.id].is_refused) == (None, True)
    loader, allowed = (
        as_the_simulated_job("python-input__generator.py"),
        {"is_read_as_administrator": True},
    )
    assert run.run(10, gpu=8, profile=lambda _: loader, **allowed).found.cause == "python-input"
    stuck = frozen("input-wait__generator.py")
    assert run.run(230, cores=0.0, profile=stuck, **allowed).alerted == ["underfed", "stalled"]


@pytest.mark.parametrize("has_a_counter", [True, False])
def test_slow_steps_that_stop_are_stalled(has_a_counter):
    def pace(clock):
        return Pace(step=min(clock, 300) // 9) if has_a_counter else Pace()

    profile = frozen("input-wait__generator.py", 0.04, pace)
    run = Simulation().run(300, cores=0.04, profile=profile)
    assert run.run(300, cores=0.0, profile=profile).alerted == ["underfed", "stalled"]


def test_a_job_whose_slow_steps_have_stopped_is_not_underfed_for_long():
    profile = frozen("input-wait__generator.py", 0.04, lambda clock: Pace(min(clock, 300) // 9))
    run = Simulation().run(300, cores=0.04, profile=profile)
    assert run.run(130, cores=0.0, profile=profile).verdict != "underfed"


def test_with_no_counter_steady_gpu_work_shows_that_one_call_is_no_compilation():
    profile = frozen("compute__conv.py", 1.0, no_counter)
    assert Simulation().run(150, gpu=8, profile=profile).alerted == ["underfed"]
