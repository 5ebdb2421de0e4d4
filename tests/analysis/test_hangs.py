"""Hangs at any load, from made-up stacks and from the stacks in public reports."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.report import explain_hang, explain_time
from gpumon.model.readings.gpus import GpuProcess
from gpumon.model.readings.jobs import Framework, FrameworkName
from gpumon.model.readings.profiles import (
    Frame,
    Pace,
    ProcessUse,
    Profile,
    Source,
    ThreadStack,
    ThreadTrace,
)
from gpumon.model.readings.progress import Position
from gpumon.model.source_lines import Line
from gpumon.monitor.knowledge import knowledge
from tests.rig.profiles import recordings
from tests.rig.simulation import CARD, EPOCH, JAX, JOB, PID, Simulation, make_sample, stack

REPORTS = sorted((Path(__file__).parents[3] / "shared/hangs").glob("*.json"))
PYTORCH_JOB = replace(JOB, frameworks=(Framework(FrameworkName.PYTORCH),))
IN_A_STEP = stack("backward torch/_tensor.py")
WAITING, WORKING = (replace(CARD, power_w=watts, power_limit_w=220) for watts in (45, 210))
LOOP = (
    "for step, batch in enumerate(loader):",
    "loss = model(batch)",
    "loss.backward()",
    "total += loss.item()",
    "torch.save(model.state_dict(), path)",
    "score = linalg.sqrtm(products)",
    "wandb.log(scores)",
    "plt.show()",
    "print(step)",
)
FETCH, FORWARD, BACKWARD, ITEM, SAVE, SCORE, LOG, SHOW, PRINT = range(1, 10)
CALLS = {
    FETCH: ("_next_data torch/utils/data/dataloader.py", "__next__ torch/utils/data/dataloader.py"),
    FORWARD: ("_call_impl torch/nn/modules/module.py",),
    BACKWARD: ("_engine_run_backward torch/autograd/graph.py", "backward torch/_tensor.py"),
    SAVE: ("_save torch/serialization.py", "save torch/serialization.py"),
    SCORE: ("sqrtm scipy/linalg/_matfuncs.py",),
    LOG: ("send wandb/sdk/lib/sock_client.py", "log wandb/sdk/wandb_run.py"),
    SHOW: ("mainloop matplotlib/backends/_backend_tk.py", "show matplotlib/pyplot.py"),
}
COMPILER = ("compile_fx torch/_inductor/compile_fx.py", "_compile torch/_dynamo/convert_frame.py")


def at(line, *inner):
    called = stack(*inner, *CALLS.get(line, ())).threads[0].frames[:-1]
    return (*called, Frame("<module>", "/project/train.py", line))


def profile_of(*ranks, step=594, cores=1.0, fingerprint=1, seconds=0.6):
    """Each argument lists one process's stacks, oldest first."""
    stacks = list(dict.fromkeys(frames for samples in ranks for frames in samples))
    loop = tuple(Line(number, text) for number, text in enumerate(LOOP, 1))
    numbers = range(len(ranks)) if len(ranks) > 1 else [None]
    return Profile(
        "train.py",
        seconds,
        tuple(ProcessUse(PID + n, len(ranks[n]), cores, rank) for n, rank in enumerate(numbers)),
        (FrameworkName.PYTORCH,),
        tuple(ThreadStack(frames, cores > 0) for frames in stacks),
        tuple(
            ThreadTrace(PID + n, tuple(map(stacks.index, samples)), (fingerprint,))
            for n, samples in enumerate(ranks)
        ),
        tuple(Source("/project/train.py", line, loop) for line in loop),
        Pace(step=step, batch_size=32),
        age_s=3600,
    )


class Run(Simulation):
    """A job that takes ten steps a second, and can stand still in between."""

    def __init__(self, **settings):
        super().__init__(PYTORCH_JOB, **settings)
        self.step = self.fingerprint = 0
        self.position = lambda clock: Position(
            "loop", clock, step=self.step, counts_across_epochs=True, fingerprint=self.fingerprint
        )

    def train(self, seconds):
        for _ in range(seconds):
            self.step, self.fingerprint = self.step + 10, self.fingerprint + 1
            self._pass([[at(FORWARD), at(ITEM)]], 1.0, gpu=95, card=WORKING)
        return self

    def stay(self, seconds, *ranks, cores=1.0, gets_on=False, **readings):
        """Each rank has one stack, or a list of those that it moves between."""
        samples = [each if isinstance(each, list) else [each] * 4 for each in ranks]
        for _ in range(seconds):
            self.fingerprint += gets_on
            self._pass(samples, cores, **readings)
        return self

    def _pass(self, samples, cores, **readings):
        def profile(_clock):
            return profile_of(*samples, step=self.step, cores=cores, fingerprint=self.fingerprint)

        self.run(1, IN_A_STEP, profile=profile, cores=cores, **readings)

    @property
    def finding(self):
        return self.state.jobs[JOB.id].cause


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


def test_ranks_on_another_machine_get_time_to_validate():
    profile = replace(profile_of(*[[at(BACKWARD)] * 4] * 2), ranks=4, ranks_started=2)
    run = Run().train(100)
    assert run.run(800, profile=lambda _: profile, gpu=100).alerts == []
    assert run.run(250, profile=lambda _: profile, gpu=100).found.cause == "collective-hang"


def test_a_rank_that_has_ended_is_named():
    profile = replace(profile_of(*[[at(BACKWARD)] * 4] * 2), ranks=3, ranks_started=3)
    run = Run().train(100).run(220, profile=lambda _: profile, gpu=100)
    assert (run.finding.rank, "Rank 2 has ended." in run.found.reason) == (2, True)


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


def test_the_rank_that_is_elsewhere_is_named():
    ranks = [at(ITEM), at(ITEM), at(LOG), at(ITEM)]
    run = Run().train(100).stay(220, *ranks, gpu=100, card=WAITING)
    assert (run.found.cause, run.finding.rank) == ("logger-hang", 2)
    assert (
        "Rank 2 is at train.py line 7. Ranks 0, 1 and 3 wait at train.py line 4."
        in run.found.reason
    )


def test_no_rank_is_blamed_when_all_wait_at_one_line():
    run = Run().train(100).stay(220, at(BACKWARD), at(BACKWARD), gpu=100)
    assert (run.found.cause, run.finding.rank) == ("collective-hang", None)


def test_ranks_may_wait_for_one_that_saves():
    assert Run().train(300).stay(500, at(SAVE), at(BACKWARD), gpu=100).alerts == []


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


def test_a_slow_rank_is_judged_by_its_own_card():
    waits, slow = [at(ITEM)] * 9 + [at(FORWARD)], [at(SCORE)] * 7 + [at(FORWARD), at(ITEM)] * 2
    gpu = GpuSide(True, 100, cards=2, loads_by_pid={PID: 100, PID + 1: 25})
    report = explain_time(profile_of(waits * 10, slow * 10, seconds=6), gpu, knowledge())
    main = report.findings[0]
    assert (main.rank, main.location.line, main.severity.is_fault) == (1, SCORE, True)
    assert report.summary.startswith("The other ranks wait for rank 1.")


def test_a_slow_rank_is_found_unasked_although_the_others_keep_their_cards_at_full_load():
    waits, slow = [at(ITEM)] * 9 + [at(FORWARD)], [at(SCORE)] * 7 + [at(FORWARD), at(ITEM)] * 2
    profile = profile_of(waits * 10, slow * 10, seconds=6)
    rank_1 = (GpuProcess(PID + 1, memory_mib=6000),)
    its_card = replace(CARD, uuid="GPU-b", index=1, load_percent=25, processes=rank_1)
    run = Simulation(PYTORCH_JOB)
    run.run(0, IN_A_STEP, profile=lambda _: profile)
    for run.clock in range(1, 240):
        sample = make_sample(EPOCH + run.clock, job=run.job, gpu=100, more_cards=(its_card,))
        run.tell(replace(sample, jobs=(replace(sample.jobs[0], pids=(PID, PID + 1)),)))
    (condition,) = run.state.jobs[JOB.id].conditions
    assert condition.id == "could-be-faster"
    assert "(train.py line 6), in rank 1" in condition.reason


@pytest.mark.parametrize("load", [0, 100])
def test_no_recorded_job_that_takes_steps_stands_still(load):
    profiles = {**recordings("current"), **recordings("keras2"), **recordings("crowded")}
    gpu = GpuSide(True, load, card=WAITING)
    assert len(profiles) > 40
    assert [key for key, each in profiles.items() if explain_hang(each, gpu, knowledge())] == []


@given(
    ranks=st.lists(
        st.lists(st.tuples(st.integers(1, 9), st.integers(0, 4)), min_size=1, max_size=3),
        min_size=1,
        max_size=3,
    ),
    load=st.sampled_from([None, 0, 100]),
    cores=st.sampled_from([0.0, 1.0]),
)
def test_a_hang_needs_every_rank_to_stay_at_one_line_even_if_stacks_are_cut_off(ranks, load, cores):
    forked = Frame("_bootstrap", "/env/lib/python3.11/multiprocessing/process.py")
    stacks = [[(*at(line)[:kept], forked) for line, kept in samples] for samples in ranks]
    report = explain_hang(profile_of(*stacks, cores=cores), GpuSide(True, load), knowledge(), 200)
    lines = [{f.line for frames in each for f in frames if f.is_users} for each in stacks]
    assert report is None or all(len(each) <= 1 for each in lines)


# The wait that each report's right answer describes, by the report's number.
REPORTED_WAITS = {
    "collective-hang": (1, 2, 3, 5, 6),
    "gpu-hang": (4, 7),
    "loader-hang": (8, 9, 10),
    "lock-wait": (11, 12),
    "prompt-wait": (13, 14),
    "logger-hang": (15, 16),
    "slow-compile": (17,),
}


@pytest.mark.skipif(not REPORTS, reason="needs the shared reports")
@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.stem)
def test_a_hang_from_a_public_report_is_named(path):
    report, number = json.loads(path.read_text()), int(path.name[:2])
    roots = {"S/": "/env/lib/python3.11/site-packages/", "L/": "/env/lib/python3.11/", "P/": "/p/"}
    frames = tuple(
        Frame(each["function"], roots.get(each["file"][:2], "<") + each["file"][2:], each["line"])
        for each in report["frames"]
    )
    load = report["load"]
    card = replace(CARD, power_w=load["watts"], power_limit_w=load["limit_watts"])
    run = Run().train(0 if report["hangs_from_the_start"] else 300)
    # The reports give no source code, and 12 and 16 are outside any loop.
    step = None if number in (12, 16) else run.step
    ranks = 4 if number == 1 else 1
    hung = replace(
        profile_of(*[[frames] * 4] * ranks, step=step, cores=load["cpu_cores"]), sources=()
    )
    readings = {"gpu": load["gpu_percent"], "cores": load["cpu_cores"], "card": card}
    read = replace(IN_A_STEP, threads=(ThreadStack(frames),))
    run.run(2000 if number == 17 else 220, read, profile=lambda _: hung, **readings)
    assert run.alerted == ["stalled"]
    assert number in REPORTED_WAITS[run.found.cause]
    own = next(frame for frame in frames if frame.is_users)
    assert (run.finding.location.file, run.finding.location.line) == (own.file, own.line)
