"""What a line of the user's is doing, by where it stands in their loop. The stacks are made up."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.report import explain_time
from gpumon.model.readings.jobs import FrameworkName
from gpumon.model.readings.profiles import (
    Frame,
    Pace,
    ProcessUse,
    Profile,
    Source,
    ThreadStack,
    ThreadTrace,
)
from gpumon.model.source_lines import Line
from gpumon.monitor.knowledge import knowledge
from tests.rig.simulation import CARD, Simulation, stack

FILE = "/project/train.py"
LAYER = "_call_impl torch/nn/modules/module.py"
BACKWARD = "_engine_run_backward torch/autograd/graph.py"


def frames(*named):
    return stack(*named).threads[0].frames[:-1]


def profile(script, slow_in=(), step_in=(BACKWARD,), slow=8):
    """Of ten stacks, `slow` are at the line marked so, and the rest at the one marked `step`."""
    lines = tuple(Line(n, text.strip()) for n, text in enumerate(script.split("\n"), 1))
    loop = lines if lines[0].text.startswith(("for", "while")) else ()
    at = {
        word: next(x for x in lines if word in x.text.partition("#")[2])
        for word in ("slow", "step")
    }
    stacks = tuple(
        ThreadStack((*frames(*inside), Frame("<module>", FILE, at[word].number)), True)
        for word, inside in (("slow", slow_in), ("step", step_in))
    )
    return Profile(
        "train.py",
        6,
        (ProcessUse(1, 50, 1.0),),
        (FrameworkName.PYTORCH,),
        stacks,
        (ThreadTrace(1, ((0,) * slow + (1,) * (10 - slow)) * 5),),
        tuple(Source(FILE, line, loop) for line in lines),
        Pace(),
    )


def main_finding(of, load=8):
    return explain_time(of, GpuSide(True, load), knowledge()).findings[0]


def loop(before="pass", after="pass"):
    return f"""for i in range(n):
        {before}
        loss = criterion(model(x), y)
        loss.backward()  # step
        optimizer.step()
        {after}"""


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (loop(before="x, y = make_batch(i)  # slow"), "python-input"),
        (loop(before="x = np.histogram(images[i])[0]  # slow"), "python-input"),
        (loop(before="raw = decode(i)  # slow\nx = scale(raw)"), "python-input"),
        (loop(before="shuffle(rows)  # slow"), "python-input"),
        (loop(after="x, y = next_batch()  # slow"), "python-input"),
        (loop("x, y = replay.sample()", "replay.append(play())  # slow"), "python-input"),
        (loop(after="agent.collect_rollout()  # slow"), "python-input"),
        (loop(after="auc = area_under(scores)  # slow"), "work-between-steps"),
        (loop(after="history[i] = summarise(model)  # slow"), "work-between-steps"),
        (loop(after="report(model, i)  # slow"), "work-between-steps"),
        (loop(before="accuracy = check(held_out)  # slow"), "work-between-steps"),
        (loop(after="n = Counter(str(p) for p in out.tolist())  # slow"), "work-between-steps"),
        ("for b in data:\nself.update(b)  # step\nself.track()  # slow", "work-between-steps"),
        (loop(after="gc.collect()  # slow"), "cache-clearing"),
        (
            loop(before="x, y = x.to(device), y.cuda(non_blocking=True)  # slow"),
            "host-to-device-copy",
        ),
        (
            loop(before="x = torch.from_numpy(rows).float().to('cuda')  # slow"),
            "host-to-device-copy",
        ),
        (loop(before="out = model(x.to(device))  # slow"), "host-to-device-copy"),
        (loop(before="x = torch.tensor(np.random.randn(n, n)).cuda()  # slow"), "python-input"),
        (loop(before="x = torch.randn(n, n).to(device)  # slow"), "python-input"),
        (
            loop(before="x = torch.from_numpy(a.astype(np.float32)).cuda()  # slow"),
            "host-to-device-copy",
        ),
    ],
)
def test_a_line_is_judged_by_its_place_and_by_what_it_feeds(script, cause):
    assert main_finding(profile(script)).id == cause


@pytest.mark.parametrize(
    ("inside", "cause"),
    [
        ("draw matplotlib/figure.py", "work-between-steps"),
        ("refresh tqdm/std.py", "work-between-steps"),
        ("empty_cache torch/cuda/memory.py", "cache-clearing"),
        ("resize some_image_library/core.py", "python-input"),
    ],
)
def test_what_the_line_calls_can_decide(inside, cause):
    assert main_finding(profile(loop(before="helper(i)  # slow"), [inside])).id == cause


def test_a_copy_that_only_waits_for_a_working_gpu_is_no_fault():
    copying = profile(loop(before="x = x.to(device)  # slow"), slow=6)
    assert [main_finding(copying, load).id for load in (20, 55)] == [
        "host-to-device-copy",
        "compute",
    ]


@pytest.mark.parametrize("slow_in", [[], ["on_batch /project/hooks.py"]])
@pytest.mark.parametrize("trainer", ["composer", "made_up"])
def test_an_unknown_trainer_gives_cannot_tell(trainer, slow_in):
    fit = f"fit {trainer}/learner.py"
    job = profile("learner.fit()  # slow, step", [*slow_in, fit], [BACKWARD, fit])
    report = explain_time(job, GpuSide(True, 8), knowledge())
    assert report.headline.startswith("Cannot tell")
    assert report.findings[0].evidence[0] == f"It runs inside {trainer}."
    assert not any(finding.severity.is_fault for finding in report.findings)


@pytest.mark.parametrize(
    ("inside", "cause", "verdict"),
    [
        ("train boosting/core.py", "unknown-library", "unknown"),
        ("merge pandas/x.py", "not-training", "starting"),
    ],
)
def test_a_job_that_is_all_inside_one_library(inside, cause, verdict):
    assert main_finding(profile("work()  # slow, step", [inside], slow=10)).id == cause
    run = Simulation().run(200, holds=False, stacks=stack(inside))
    assert (run.verdict, run.alerts) == (verdict, [])


@pytest.mark.parametrize(
    ("after", "inside"),
    [
        ("if norm > 10: skipped += 1  # slow", []),
        (
            "writer.add_scalar('x', norm, i)  # slow",
            ["make_np torch/utils/tensorboard/_convert_np.py"],
        ),
        ("score(out, y)  # slow", ["forward torchmetrics/metric.py", LAYER]),
    ],
)
def test_a_line_that_may_only_wait_for_the_gpu_is_a_fault_only_when_that_idles(after, inside):
    job = profile(loop(after=after), inside, slow=5)
    starved, middling = (main_finding(job, load) for load in (8, 50))
    assert (starved.id, starved.severity.is_fault) == ("work-between-steps", True)
    assert not middling.severity.is_fault


def test_plots_are_a_fault_at_a_middling_load_too():
    job = profile(loop(after="show(i)  # slow"), ["draw matplotlib/figure.py"], slow=5)
    assert main_finding(job, 50).severity.is_fault


@pytest.mark.parametrize(
    ("line", "inside", "cause"),
    [
        ("h = h * gate  # slow", [], "small-workload"),
        ("h = np.linalg.inv(h)  # slow", [], "compute"),
        ("h = invert(h)  # slow", ["inv numpy/linalg/_linalg.py"], "compute"),
    ],
)
def test_a_model_that_works_on_the_cpu_in_places_is_not_called_too_small(line, inside, cause):
    job = profile(loop(before=line), inside)
    slow, step = job.stacks
    in_a_layer = replace(slow, frames=(*slow.frames, *frames(LAYER), *step.frames[-1:]))
    assert main_finding(replace(job, stacks=(in_a_layer, step))).id == cause


def with_a_wait(script, slow, waits):
    """Of twenty stacks, so many are at the lines marked `slow` and `waits`."""
    job = profile(script)
    number = next(each.line.number for each in job.sources if "# waits" in each.line.text)
    stacks = (*job.stacks, ThreadStack((Frame("<module>", FILE, number),), True))
    samples = ((0,) * slow + (2,) * waits + (1,) * (20 - slow - waits)) * 5
    sources = tuple(replace(each, inner_loop=each.loop) for each in job.sources)
    return replace(job, stacks=stacks, sources=sources, threads=(ThreadTrace(1, samples),))


@pytest.mark.parametrize(
    "wait",
    [
        "total += loss.item()",
        "if loss > 10: break",
        "best = max(best, score)",
        "y.cuda()",
        "z = torch.randn(64, 100).to(device)",
    ],
)
@given(st.integers(5, 14))
def test_whichever_line_waits_for_the_gpu_the_slow_one_gets_all_the_blame(wait, slow):
    job = with_a_wait(loop("x = table[rows]  # slow", f"{wait}  # waits"), slow, 19 - slow)
    report = explain_time(job, GpuSide(True, 100 - 5 * slow), knowledge())
    (fault,) = [each for each in report.findings if each.severity.is_fault]
    assert (fault.id, fault.location.line) == ("python-input", 2)
    assert fault.share == pytest.approx(slow / 20)
    assert fault.gain.low - 0.05 <= 20 / (20 - slow) <= fault.gain.high + 0.05
    assert [each.location.line for each in report.hot_lines] == [2]


def test_one_long_pause_after_the_loop_over_the_steps_is_no_fault():
    job = profile("for epoch in range(n):\n" + loop(after="upload()  # slow"), slow=10)
    in_epochs = replace(job, sources=[replace(s, inner_loop=s.loop) for s in job.sources])
    assert main_finding(job, 0).severity.is_fault
    assert not main_finding(in_epochs, 0).severity.is_fault
    usually_busy = explain_time(job, GpuSide(True, 0, usual_load=90), knowledge())
    assert not usually_busy.findings[0].severity.is_fault


def test_a_wait_is_a_second_cause_only_if_its_thread_could_make_the_next_batch():
    job = with_a_wait(loop("x = table[rows]  # slow", "total += loss.item()  # waits"), 8, 11)
    _, second = explain_time(job, GpuSide(True, 59), knowledge()).findings
    assert (second.id, second.location.line, second.gain) == ("host-sync", 6, None)


@pytest.mark.parametrize(
    ("copy", "cause"), [("x.cuda(non_blocking=True)", "host-to-device-copy"), ("x", "host-sync")]
)
def test_with_no_pcie_reading_a_long_wait_for_one_number_is_put_down_to_the_copy(copy, cause):
    job = with_a_wait(loop(f"x = {copy}  # slow", "total += loss.item()  # waits"), 0, 19)
    main = main_finding(job, 20)
    assert (main.id, main.location.line) == (cause, 6 if cause == "host-sync" else 2)


def test_tensor_work_on_the_cpu_does_not_mean_that_the_model_is_there():
    job = profile(loop(before="x = torch.fft.rfft(audio)  # slow"), slow=9)
    assert main_finding(replace(job, pace=Pace(moved=True)), 0).id != "model-on-cpu"


@pytest.mark.parametrize(("load", "cause"), [(0, "model-on-cpu"), (8, "small-workload")])
def test_a_step_that_sleeps_is_neither_on_the_cpu_nor_too_small(load, cause):
    """It may wait for another rank, or for a file."""
    job = replace(profile(loop(before="pass  # slow"), slow=0), pace=Pace(moved=True))
    asleep = replace(job, processes=(ProcessUse(1, 50, 0.05),))
    assert main_finding(job, load).id == cause
    assert main_finding(asleep, load).id != cause


def test_on_a_starved_gpu_a_lesser_cause_is_only_a_warning():
    job = with_a_wait(loop("x = table[rows]  # slow", "gc.collect()  # waits"), 14, 5)
    findings = explain_time(job, GpuSide(True, 4), knowledge()).findings
    assert [(each.id, each.severity.value) for each in findings] == [
        ("python-input", "problem"),
        ("cache-clearing", "warning"),
    ]


@pytest.mark.parametrize(("load", "cause"), [(10, "python-input"), (0, "not-training")])
def test_a_wait_for_a_result_shows_a_loop_only_if_the_gpu_works(load, cause):
    script = "for i in range(n):\nx = table[rows]  # slow\ntotal += score(x).item()  # step"
    assert main_finding(profile(script, step_in=()), load).id == cause


@pytest.mark.parametrize(("seen", "base"), [(50, "run /project/embedded.py"), (40, None)])
def test_the_loop_is_on_a_thread_that_python_started_or_that_is_always_there(seen, base):
    """The other thread is autograd's, which runs Python only now and then."""
    job = profile(loop(before="x = table[rows]  # slow"), slow=9)
    outermost = frames(base) if base else ()
    stacks = [replace(each, frames=(*each.frames, *outermost)) for each in job.stacks]
    called_back = ThreadStack(frames(LAYER, "backward torch/utils/checkpoint.py"), True)
    main = replace(job.threads[0], samples=job.threads[0].samples[:seen])
    threads = (ThreadTrace(1, (2,) * 8), main)
    job = replace(job, stacks=(*stacks, called_back), threads=threads)
    assert main_finding(job).id == "python-input"


def test_a_compilation_before_the_first_steps_is_not_retracing():
    inside = ["backend_compile jax/_src/compiler.py", "_python_pjit_helper jax/_src/pjit.py"]
    job = profile(loop(before="out = jitted(x)  # slow"), inside)
    compiling, step = job.stacks
    tracing = replace(compiling, frames=compiling.frames[1:])
    threads = (ThreadTrace(1, (0, 0, 2) * 8 + (1,) * 26),)
    job = replace(job, stacks=(compiling, step, tracing), threads=threads)
    assert main_finding(job).id != "retracing"


def faults_with_traffic(job, load, copying, cards=1, least=None):
    """The link carries 16,000 MiB/s, and a pinned copy three quarters of that."""
    card = replace(CARD, pcie_limit_mib_s=16_000)
    gpu = GpuSide(True, load, card=card, pcie_mib_s=copying * 12_000, cards=cards)
    gpu = gpu._replace(least_pcie_mib_s=12_000 * (copying if least is None else least))
    return [f for f in explain_time(job, gpu, knowledge()).findings if f.severity.is_fault]


def copying_loop(copy="x = x.cuda(non_blocking=True)"):
    return with_a_wait(loop(f"{copy}  # slow", "total += loss.item()  # waits"), 0, 19)


@pytest.mark.parametrize("copies_count", [True, False])
@pytest.mark.parametrize("copying", [0.45, 0.6, 0.75])
def test_a_pinned_copy_is_found_whether_or_not_the_driver_counts_it_as_load(copying, copies_count):
    load = 99 if copies_count else 99 - 100 * copying
    (fault,) = faults_with_traffic(copying_loop(), load, copying)
    assert (fault.id, fault.location.line) == ("host-to-device-copy", 2)
    assert fault.share == pytest.approx(copying, abs=0.05)
    assert fault.gain.low <= 1 / (1 - copying) <= fault.gain.high


@pytest.mark.parametrize("copying", [0.12, 0.3, 0.45])
def test_copies_do_not_add_to_what_a_faster_loader_would_gain(copying):
    script = loop("x = table[rows]  # slow\nx = x.cuda(non_blocking=True)", "loss.item()  # waits")
    faults = faults_with_traffic(with_a_wait(script, 10, 9), 50, copying)
    (loader,) = [each for each in faults if each.id == "python-input"]
    assert loader.gain.high <= 2


@pytest.mark.parametrize(
    ("copy", "copying", "cards"),
    [
        ("x = x.cuda(non_blocking=True)", 0.08, 1),
        ("x = x.cuda(non_blocking=True)", 0.33, 1),
        ("if not args.prefetcher: x = x.to(device)", 0.5, 1),
        ("x = x.cuda(non_blocking=True)", 0.5, 2),
        ("with torch.cuda.stream(side):\nx = x.cuda(non_blocking=True)", 0.5, 1),
        ("x = batches.next()", 0.5, 1),
    ],
)
def test_traffic_that_is_small_or_may_overlap_with_the_work_is_no_fault(copy, copying, cards):
    assert faults_with_traffic(copying_loop(copy), 99, copying, cards) == []


@pytest.mark.parametrize(
    ("step", "age_s", "cause"),
    [
        (1, 60, "warming-up"),
        (9, 60, "retracing"),
        (9, None, "retracing"),
        (5001, 60, "warming-up"),  # It has just resumed from a checkpoint.
        (5200, 1000, "retracing"),
    ],
)
def test_a_slow_compilation_at_each_step_is_retracing_after_the_first_steps(step, age_s, cause):
    inside = ["compile torch/_inductor/graph.py", "_compile torch/_dynamo/convert_frame.py"]
    job = profile(loop(before="out = compiled(x)  # slow"), inside, slow=10)
    pace = Pace(steps_per_second=0.2, step=step, moved=True)
    main = main_finding(replace(job, pace=pace, age_s=age_s), 2)
    assert (main.id, main.gain) == (cause, None)


def test_two_readings_of_three_that_met_a_rare_copy_are_no_fault():
    assert faults_with_traffic(copying_loop(), 99, 2 / 3, least=0) == []
