"""What "Why?" adds to a cause: the gain, the fitted advice, suggestions, and its own doubt."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.analysis.why.cause import Observation
from gpumon.analysis.why.causes import cause_named
from gpumon.analysis.why.grading import gain_of
from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.report import explain_time
from gpumon.model.readings.gpus import Throttle
from gpumon.model.readings.profiles import (
    Frame,
    Pace,
    ProcessUse,
    Profile,
    ThreadStack,
    ThreadTrace,
)
from gpumon.model.results.findings import Gain
from gpumon.model.results.progress import RunProgress
from gpumon.model.settings import Settings, Thresholds
from gpumon.model.source_lines import Line
from gpumon.monitor.knowledge import knowledge
from gpumon.monitor.time_words import gain_in_words
from tests.rig.profiles import as_the_simulated_job, recordings
from tests.rig.simulation import CARD, FIT, PID, Simulation, stack

RECORDED = recordings("current")
STARVED = GpuSide(True, 8)


def explain(profile, gpu=STARVED):
    return explain_time(profile, gpu, knowledge())


def gain(share, load, name="python-input", overlap=0.0):
    """Of a loop that waits for each step, unless the fault overlaps with the GPU's work."""
    busy = load / 100
    return gain_of(
        Observation(cause_named(name), share, None, overlap=overlap),
        100,
        busy,
        max(0, busy - overlap),
    )


@given(st.floats(1, 500), st.floats(1, 100), st.floats(0, 30), st.booleans())
def test_the_range_holds_the_speed_up_of_an_ideal_loop(fault_ms, gpu_ms, rest_ms, overlaps):
    def step_ms(host_ms):
        return max(host_ms, gpu_ms) if overlaps else host_ms + gpu_ms

    before, after = step_ms(fault_ms + rest_ms), step_ms(rest_ms)
    hidden_ms = min(fault_ms, max(0, gpu_ms - rest_ms)) if overlaps else 0
    cause = Observation(
        cause_named("python-input"),
        (fault_ms - hidden_ms) / before,
        None,
        overlap=hidden_ms / before,
    )
    waiting = 1 - (fault_ms + rest_ms) / before
    if found := gain_of(cause, 100, gpu_ms / before, waiting):
        assert found.low - 0.1 <= before / after <= found.high + 0.05
        assert found.high - 0.05 <= before / gpu_ms


def test_a_fix_gains_no_more_than_a_full_gpu_would():
    assert gain(0.6, 40, overlap=0.35).high == 2.5


def test_a_wide_range_is_given_only_if_even_its_low_end_is_worth_a_fix():
    """A step of 100 ms has 95 ms of the fault and 2 ms on the GPU, so the fix gains 20 times."""
    found = gain(0.95, 2)
    assert 5 < found.low <= 20 <= found.high
    mostly_unseen = Observation(cause_named("native-input"), 0.95, None, in_doubt=0.8)
    assert gain_of(mostly_unseen, 100, 0.02, 0.02) is None


def test_with_no_basis_there_is_no_gain():
    assert gain(1.0, 0) is gain(0.9, 8, "small-workload") is gain(0.1, 8, "debug-mode") is None
    assert explain(RECORDED["native-input__steps_per_execution.py"]).findings[0].gain is None


def test_a_gain_that_rounds_to_nothing_is_not_given():
    assert gain(0.02, 98) is None


def test_a_handful_of_stacks_names_no_line():
    profile = RECORDED["python-input__generator.py"]
    threads = tuple(replace(thread, samples=thread.samples[:5]) for thread in profile.threads)
    report = explain(replace(profile, threads=threads))
    assert report.refusal
    assert not any(finding.location for finding in report.findings)


def test_a_gain_in_words_names_both_finishes():
    found = Gain(1.8, 3.5)
    assert gain_in_words(found, None) == "Fixing this would make it about 1.8 to 3.5 times faster."
    said = gain_in_words(found, RunProgress(share_done=0.5, seconds_left=7200))
    assert all(words in said for words in ("faster: done at ", ", not ", "checkpoint"))
    assert "done at" not in gain_in_words(found, RunProgress(seconds_left=1e15))


@pytest.mark.parametrize(
    ("keras", "script", "in_text", "in_example"),
    [
        ("current", "generator", "on the whole array", "np.sin(x)"),
        ("current", "sequence", "Give the data set workers", "in your PyDataset's __init__"),
        ("keras2", "sequence", "Give the data set workers", "model.fit(batches, workers=4"),
        ("current", "torch", "Give the data set workers", "num_workers=8"),
        ("current", "torch_workers", "It has workers already", "before training"),
        ("current", "py_function", "with tf operations", "no tf.py_function"),
    ],
)
def test_the_advice_fits_how_the_job_makes_its_data(keras, script, in_text, in_example):
    fix = explain(recordings(keras)[f"python-input__{script}.py"]).findings[0].fix
    assert in_text in fix.text
    assert in_example in fix.example
    assert "class Batches" not in fix.example


@pytest.mark.parametrize(("inside", "vectorise"), [("total += v", True), ("yield batch", False)])
def test_only_a_loop_over_items_is_told_to_vectorise(inside, vectorise):
    profile = RECORDED["python-input__sequence.py"]
    loop = (Line(1, "for v in values:"), Line(2, inside))
    sources = tuple(replace(source, inner_loop=loop) for source in profile.sources)
    fix = explain(replace(profile, sources=sources)).findings[0].fix
    assert ("on the whole array" in fix.text) == vectorise


def suggested(batch=256, evidence=None, sharers=1, **card):
    card = replace(CARD, **{"load_percent": 95, "memory_used_mib": 7000, **card})
    profile = replace(
        RECORDED["compute__conv.py"], pace=Pace(batch_size=batch), precision_evidence=evidence
    )
    findings = explain(
        profile, GpuSide(True, card.load_percent, sharers=sharers, card=card)
    ).findings
    assert not any(finding.severity.is_fault for finding in findings)
    return [finding.id for finding in findings[1:]]


def test_a_busy_job_gets_only_the_suggestions_that_have_evidence():
    assert suggested() == []
    assert suggested(evidence="float32") == ["full-precision"]
    assert suggested(evidence="float32", capability=61) == []
    assert suggested(evidence="float32", name="NVIDIA GeForce GTX 1660", capability=75) == []
    assert suggested(batch=16, memory_used_mib=900) == ["small-batch"]
    assert suggested(batch=16) == suggested(batch=None, memory_used_mib=900) == []
    assert suggested(batch=512, memory_used_mib=900) == []
    little = {"power_w": 60, "power_limit_w": 220}
    assert suggested(**little) == ["low-power"]
    assert suggested(**little, throttles=(Throttle.HEAT,)) == suggested(**little, sharers=2) == []
    assert suggested(power_w=200, power_limit_w=220) == []


def made_up(samples, loader=()):
    making = ThreadStack(
        (Frame("load", "/project/train.py", 5), Frame("__call__", SCRIPT_OPS)), active=True
    )
    step = stack("quick_execute tensorflow/python/eager/execute.py", GRAPH, WRAPPER, FIT)
    reads = (step, stack(FETCH, FIT), stack(FIT))
    stacks = (*(read.threads[0] for read in reads), making)
    threads = (ThreadTrace(PID, tuple(samples)), ThreadTrace(PID, tuple(loader)))
    use = (ProcessUse(PID, len(samples), 1.0),)
    return Profile("train.py", 6, use, RECORDED["compute__conv.py"].frameworks, stacks, threads)


GRAPH = "call tensorflow/python/eager/polymorphic_function/function.py"
WRAPPER = FIT.replace("fit", "wrapper")
FETCH = "iterator_get_next tensorflow/python/ops/gen_dataset_ops.py"
SCRIPT_OPS = "/env/site-packages/tensorflow/python/ops/script_ops.py"
STEADY, UNSTEADY = made_up([0, 1, 1, 1] * 25), made_up([0] * 45 + [1] * 55)


def test_the_wait_for_the_gil_behind_a_python_loader_is_a_wait_for_data():
    report = explain(made_up([0, 1, 1, 1, 2, 2, 2, 2, 2, 2] * 10, loader=[3] * 95))
    assert [(part.name, round(part.share, 2)) for part in report.parts] == [
        ("Waiting for data", 0.92),
        ("Running the model", 0.08),
    ]
    assert [finding.id for finding in report.findings] == ["python-input"]


@pytest.mark.parametrize(("second", "is_steady"), [(STEADY, True), (UNSTEADY, False)])
def test_it_reads_on_once_and_then_states_its_doubt(second, is_steady):
    answers = [UNSTEADY, second]
    simulation = Simulation(read_stacks=False).run(10, gpu=8, profile=lambda _: answers.pop(0))
    why = simulation.monitor.ask_why("local", PID, None, lambda _: None)
    simulation.monitor.poll()
    assert (why.running, answers, why.report.is_steady) == (False, [], is_steady)
    assert ("not steady" in why.report.summary) == (why.report.findings[0].gain is None)
    assert ("not steady" in why.report.summary) != is_steady


@pytest.mark.parametrize(
    ("load", "threshold", "severity"),
    [(40, 30, "warning"), (40, 50, "problem"), (20, 30, "problem"), (20, 10, "warning")],
)
def test_the_users_threshold_decides_whether_the_gpu_is_starved(load, threshold, severity):
    profile = as_the_simulated_job("python-input__generator.py")
    simulation = Simulation(read_stacks=False).run(10, gpu=load, profile=lambda _: profile)
    monitor = simulation.monitor
    monitor.change_settings(Settings(thresholds=Thresholds(underfed_below_percent=threshold)))
    why = monitor.ask_why("local", PID, None, lambda _: None)
    monitor.poll()
    main = why.report.findings[0]
    assert (main.id, main.severity.value) == ("python-input", severity)


def test_a_wide_gain_promises_only_its_low_end():
    said = gain_in_words(Gain(4, 100), RunProgress(seconds_left=7200))
    assert said.startswith("Fixing this would make it at least 4 times faster: done by ")
    assert Gain(4, 100).to_plan_by == 4
