"""The rules of "Why?", on stacks recorded from every script in tests/rig/jobs/why."""

import ast
from dataclasses import replace
from itertools import dropwhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.report import explain_time
from gpumon.model.readings.profiles import (
    ArrayLayout,
    Barrier,
    Frame,
    Pace,
    ProcessUse,
    Profile,
    Refusal,
    ThreadStack,
    ThreadTrace,
)
from gpumon.model.results.findings import Severity
from gpumon.monitor.knowledge import knowledge
from tests.rig.processes import JOBS
from tests.rig.profiles import SCRIPTS, blamed_line, cause_of, recordings
from tests.rig.simulation import CARD

RECORDED = {(n, key): p for n in ("current", "keras2") for key, p in recordings(n).items()}
HEALTHY = [case for case in RECORDED if case[1].endswith("fixed") or case[1].startswith("compute")]
FAULTY = [case for case in RECORDED if case not in HEALTHY]
STARVED, BUSY, NO_CARD = GpuSide(True, 8), GpuSide(True, 95), GpuSide(has_card=False)


def explain(case, gpu=STARVED):
    return explain_time(RECORDED[case] if isinstance(case, tuple) else case, gpu, knowledge())


def test_every_script_is_recorded():
    assert {script.name for script in SCRIPTS} <= {key for _, key in RECORDED}


@pytest.mark.parametrize("case", FAULTY, ids=" ".join)
def test_the_cause_comes_first_with_its_line(case):
    script = JOBS / "why" / case[1]
    main = explain(case).findings[0]
    assert main.id == cause_of(script)
    if line := blamed_line(script):
        assert (main.location.file, main.location.line) == (f"/project/{script.name}", line)
        assert main.location.source.endswith("# blamed")
    assert bool(main.fix and main.fix.example) == (main.id not in ("idle", "not-training"))


@pytest.mark.parametrize("case", HEALTHY, ids=" ".join)
def test_a_healthy_job_has_no_fault_even_with_no_gpu_to_vouch_for_it(case):
    report = explain(case, NO_CARD)
    assert [finding.id for finding in report.findings if finding.severity.is_fault] == []
    assert sum(part.share for part in report.parts) == pytest.approx(1, abs=0.01)


def test_where_only_the_gpu_could_decide_it_says_what_remains():
    case = ("keras2", "native-input__fit.py")
    assert [f.id for f in explain(case, NO_CARD).findings] == ["compute", "input-or-compute"]
    remains = explain(("current", "compute__lstm.py")).findings[1]
    assert (remains.id, "cuDNN" in remains.explanation) == ("gpu-idles-in-step", True)


def test_the_answer_in_words():
    report = explain(("current", "python-input__generator.py"))
    assert report.headline.startswith("The GPU waits for data ")
    assert report.summary.startswith("Most of that is augment, python-input__generator.py line")


@pytest.mark.parametrize(
    ("seen", "ids"), [(None, ["python-input", "check-array-layout"]), (False, ["python-input"])]
)
def test_column_major_is_reported_only_when_seen(seen, ids):
    profile = RECORDED["current", "column-major__global.py"]
    sources = [replace(s, gathers=(ArrayLayout("x", column_major=seen),)) for s in profile.sources]
    assert [f.id for f in explain(replace(profile, sources=tuple(sources))).findings] == ids


def test_a_loader_that_queues_for_a_core_after_each_wait_still_waits():
    profile = RECORDED["current", "input-wait__torch.py"]
    queued = [replace(s, active=s.active or s.frames[0].is_users) for s in profile.stacks]
    threads = [
        replace(t, samples=[n + len(queued) * (turn % 2) for turn, n in enumerate(t.samples)])
        for t in profile.threads
    ]
    crowded = replace(profile, stacks=(*profile.stacks, *queued), threads=threads)
    main = explain(crowded).findings[0]
    assert (main.id, main.location) == ("input-wait", explain(profile).findings[0].location)


@pytest.mark.parametrize(("reads", "is_named"), [(None, True), (1, False)])
def test_the_function_beneath_a_loader_is_named_only_if_it_was_seen_often(reads, is_named):
    profile = RECORDED["current", "python-input__torch_workers.py"]
    in_numpy = next(n for n, s in enumerate(profile.stacks) if s.frames[0].name == "_raw_fft")
    if reads:  # A worker that lives for a short epoch is read once or twice.
        worker = next(thread.pid for thread in profile.threads if in_numpy in thread.samples)
        loop = [thread for thread in profile.threads if thread.pid == profile.processes[0].pid]
        processes = [replace(p, reads=reads) if p.pid == worker else p for p in profile.processes]
        threads = [*loop, ThreadTrace(worker, (in_numpy,) * reads)]
        profile = replace(profile, threads=threads, processes=processes)
    main = explain(profile).findings[0]
    assert main.id == "python-input"
    assert any("_raw_fft" in each for each in main.evidence) == is_named


def test_a_fit_that_stands_still_between_epochs_is_not_said_to_take_tiny_steps():
    profile = RECORDED["current", "column-major__attribute.py"]
    frames = next(s.frames for s in profile.stacks if any(f.name == "fit" for f in s.frames))
    in_fit = ThreadStack(tuple(dropwhile(lambda frame: frame.name != "fit", frames)), False)
    paused = replace(
        profile,
        stacks=[in_fit],
        threads=[ThreadTrace(1, (0,) * 100)],
        processes=[ProcessUse(1, 100, 0.0)],
        pace=Pace(step=0, epoch=1, moved=False, counts_from_zero=True),
    )
    (main,) = explain(paused).findings
    assert (main.id, main.severity) == ("paused", Severity.INFO)
    assert "took no step" in main.evidence[0]


@pytest.mark.parametrize("script", ["input-wait__torch.py", "input-wait__generator.py"])
def test_a_loader_that_uses_no_cpu_waits_even_if_each_dump_found_it_awake(script):
    profile = RECORDED["current", script]
    queued = [replace(s, active=s.active or s.frames[0].is_users) for s in profile.stacks]
    resting = [replace(process, cores=0.01) for process in profile.processes]
    main = explain(replace(profile, stacks=queued, processes=resting)).findings[0]
    assert (main.id, main.location.line) == ("input-wait", blamed_line(JOBS / "why" / script))


@pytest.mark.parametrize("script", [s.name for s in SCRIPTS if cause_of(s) == "python-input"])
def test_a_loader_that_gets_little_of_a_crowded_cpu_still_computes(script):
    profile = RECORDED["current", script]
    processes = [replace(p, cores=p.cores / 10) for p in profile.processes]
    assert explain(replace(profile, processes=processes)).findings[0].id == "python-input"


@pytest.mark.parametrize(("allowed", "cause"), [(1, "python-input"), (16, "input-wait")])
def test_without_thread_states_a_workers_load_is_held_against_its_share(allowed, cause):
    profile = RECORDED["current", "python-input__torch_workers.py"]
    profile = replace(
        profile,
        stacks=[replace(stack, active=None) for stack in profile.stacks],
        processes=[replace(p, cores=min(p.cores, 0.3)) for p in profile.processes],
        allowed_cores=allowed,
    )
    assert explain(profile).findings[0].id == cause


def test_one_long_save_or_trace_is_no_fault():
    for key, word in (
        ("checkpointing__loop.py", "save"),
        ("retracing__python_value.py", "func_gr"),
    ):
        profile = RECORDED["current", key]

        def is_in_it(number, profile=profile, word=word):
            return any(word in frame.function for frame in profile.stacks[number].frames)

        threads = [replace(t, samples=sorted(t.samples, key=is_in_it)) for t in profile.threads]
        findings = explain(replace(profile, threads=threads)).findings
        assert not any(finding.severity.is_fault for finding in findings)


@pytest.mark.parametrize(
    ("gpu", "cores", "readings", "cause"),
    [
        (BUSY, 1.0, {}, "compute"),
        (STARVED, 1.0, {}, "cause-unknown"),
        (STARVED, 0.1, {"read_mib_s": 30}, "input-wait"),
        (STARVED, 1.0, {"read_mib_s": 30}, "cause-unknown"),
        (STARVED, 1.0, {"written_mib_s": 0.1}, "cause-unknown"),
        (STARVED, 0.9, {"written_mib_s": 190}, "checkpointing"),
        (STARVED, 0.0, {}, "idle"),
    ],
)
def test_a_refusal_leaves_what_the_readings_show(gpu, cores, readings, cause):
    refusal = Refusal(Barrier.PTRACE, "kernel.yama.ptrace_scope is 1", command="sudo this")
    profile = Profile("train.py", 6, (ProcessUse(1, 0, cores),), refusal=refusal, **readings)
    main, refused = explain(profile, gpu).findings
    assert (main.id, main.location, refused.fix.command) == (cause, None, "sudo this")
    assert "ptrace_scope is 1" in refused.evidence[0]


@given(st.sampled_from(sorted(RECORDED)), st.data(), st.sampled_from([STARVED, BUSY, NO_CARD]))
def test_any_mix_of_stacks_gets_an_answer_and_never_blames_a_library(case, data, gpu):
    profile = RECORDED[case]
    samples = st.lists(st.integers(0, len(profile.stacks) - 1), max_size=40)
    threads = [ThreadTrace(t.pid, tuple(data.draw(samples))) for t in profile.threads[:3]]
    report = explain(replace(profile, threads=tuple(threads)), gpu)
    assert report.findings
    assert all(f.location.file.startswith("/project/") for f in report.findings if f.location)
    assert all(0 <= (finding.share or 0) <= 1 + 1e-9 for finding in report.findings)
    faults = [finding for finding in report.findings if finding.severity.is_fault]
    assert report.refusal or all((each.share or 0) <= 1.001 - gpu.busy_share for each in faults)
    assert gpu is not BUSY or not faults


@pytest.mark.parametrize(
    ("file", "is_users"),
    [
        ("C:/Users/Ana/thesis/lib/loader.py", True),
        ("C:/Users/Ana/AppData/Local/Temp/ipykernel_88/1234.py", True),
        ("<ipython-input-3-abc>", True),
        ("/home/ana/lib/data.py", True),
        ("C:/Python310/lib/json/decoder.py", False),
        ("/usr/lib/python3.12/threading.py", False),
        ("/env/bin/torchrun", False),
        ("/tmp/__autograph_generated_file1.py", False),
        ("<frozen runpy>", False),
    ],
)
def test_whose_file_it_is(file, is_users):
    assert Frame("f", file).is_users == is_users


def test_every_example_is_python():
    for finding, by_dialect in knowledge().examples.items():
        assert knowledge().catalogue.entries[finding].fix
        for code in by_dialect.values():
            ast.parse(code)


@pytest.mark.parametrize("profile", recordings("crowded").values())
def test_a_py_function_is_named_while_other_programs_crowd_the_cpu(profile):
    """Recorded beside four busy loops on two cores. In each, the function was seen at all."""
    main = explain(profile).findings[0]
    assert (main.id, main.location.source.endswith("# blamed")) == ("python-input", True)


def using(cores, case, **changes):
    profile = RECORDED[case]
    return replace(profile, processes=[replace(profile.processes[0], cores=cores)], **changes)


def test_an_input_that_is_hidden_in_the_step_is_storage_if_the_cpu_rests():
    assert explain(using(0.05, ("keras2", "native-input__fit.py"))).findings[0].id == "input-wait"


@pytest.mark.parametrize(("cores", "is_in_doubt"), [(0.2, True), (1.2, False)])
def test_a_crowded_cpu_puts_a_silent_loader_in_doubt_only_if_the_job_gets_little(
    cores, is_in_doubt
):
    crowded = using(cores, ("current", "native-input__fit.py"), cpu_percent=100, read_mib_s=0)
    assert ("could go unseen" in explain(crowded).findings[0].evidence[0]) == is_in_doubt


@pytest.mark.parametrize("keras", ["current", "keras2"])
def test_tiny_steps_are_found_with_no_step_counter(keras):
    profile = replace(RECORDED[keras, "small-workload__fit.py"], pace=Pace())
    assert explain(profile).findings[0].id == "small-workload"


@pytest.mark.parametrize(("load", "is_a_fault"), [(40, True), (75, False)])
def test_tiny_steps_on_a_cool_card_are_a_fault_only_if_it_often_idles(load, is_a_fault):
    gpu = GpuSide(True, load, card=replace(CARD, power_w=100, power_limit_w=450))
    main = explain(("current", "small-workload__fit.py"), gpu).findings[0]
    assert main.severity.is_fault == is_a_fault
