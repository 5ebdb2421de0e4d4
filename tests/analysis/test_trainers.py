"""What "Why?" and the verdicts make of real trainers' stacks, both recorded and live."""

from dataclasses import replace

import pytest

from gpumon.analysis.live.activity.evidence import summarise
from gpumon.analysis.stacks import classify
from gpumon.analysis.why.classified_profile import ClassifiedProfile
from gpumon.analysis.why.queue import GpuSide
from gpumon.analysis.why.report import explain_time
from gpumon.hosts.kinds import host_named
from gpumon.model.readings.profiles import Frame, StackRead, ThreadStack
from gpumon.model.training.library import Phase
from gpumon.model.wire.protocol import Reply
from gpumon.monitor.knowledge import knowledge
from gpumon.reports.recordings import RecordingRedactor
from tests.rig.profiles import recordings
from tests.rig.trainers import CAUSES, blamed_line, live_profile

RECORDED = recordings("trainers")
STARVED, BUSY, NO_CARD = GpuSide(True, 8), GpuSide(True, 95), GpuSide(has_card=False)
each_case = pytest.mark.parametrize(("script", "fault"), CAUSES)


def check_the_answer(profile, script, fault):
    findings = explain_time(profile, STARVED if fault else NO_CARD, knowledge()).findings
    assert findings[0].id == CAUSES[script, fault]
    assert "unknown-library" not in [each.id for each in findings]
    if fault:
        place = findings[0].location
        assert (place.file.rpartition("/")[2], place.line) == blamed_line(script, fault)


@each_case
def test_the_cause_comes_first_with_its_line(script, fault):
    check_the_answer(RECORDED[f"{script} {fault}"], script, fault)


@pytest.mark.slow
@each_case
def test_the_same_holds_for_the_running_trainer(script, fault):
    check_the_answer(live_profile(script, fault), script, fault)


@each_case
def test_a_shared_recording_has_the_same_cause(script, fault):
    reply = Reply(1, RECORDED[f"{script} {fault}"])
    shared = RecordingRedactor([]).redact(host_named("local"), reply).message.answer
    reports = (explain_time(each, STARVED, knowledge()) for each in (shared, reply.answer))
    assert len({(each.findings[0].id, each.parts) for each in reports}) == 1


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("yolo.py pictures", ["workers=", "cache="]),
        ("yolo.py validation", ["val=False"]),
        ("fastai_fit.py items", ["dataloaders(", "num_workers="]),
        ("unsloth_fit.py items", ["dataloader_num_workers="]),
        ("sb3.py environment", ["several copies", "SubprocVecEnv"]),
        ("sb3.py simulator", ["several copies", "SubprocVecEnv"]),
        ("sb3.py processes", ["already run side by side"]),
        ("gym_loop.py environment", ["several copies", "AsyncVectorEnv"]),
        ("gym_loop.py processes", ["already run side by side"]),
    ],
)
def test_the_fix_is_in_the_trainers_own_terms(case, words):
    fix = explain_time(RECORDED[case], STARVED, knowledge()).findings[0].fix
    assert all(word in f"{fix.text} {fix.example}" for word in words)
    assert "DataLoader(" not in fix.example


@pytest.mark.parametrize("case", RECORDED)
def test_no_fault_is_found_while_the_gpu_is_busy(case):
    findings = explain_time(RECORDED[case], BUSY, knowledge()).findings
    assert not any(each.severity.is_fault for each in findings)


@pytest.mark.parametrize("case", [case for case in RECORDED if not case.startswith("gym_loop")])
def test_nearly_every_stack_of_a_trainer_counts_as_training(case):
    profile = RECORDED[case]
    main = ClassifiedProfile(profile).loop_thread
    works = [summarise(StackRead((profile.stacks[number],))).work for number in main.samples]
    # The rest are imports, which trainers put off until they need them.
    assert sum(work.is_in_a_step for work in works) >= 0.9 * len(works)


def test_an_environment_from_a_library_is_blamed_at_the_call_that_learns():
    def installed(frame):
        is_the_game = frame.is_users and frame.name == "step"
        return replace(frame, file="/env/site-packages/ale_py/env.py") if is_the_game else frame

    profile = RECORDED["sb3.py environment"]
    stacks = [replace(each, frames=tuple(map(installed, each.frames))) for each in profile.stacks]
    fast = replace(profile.pace, steps_per_second=1500)  # As with many copies of an Atari game.
    main = explain_time(replace(profile, stacks=stacks, pace=fast), STARVED, knowledge()).findings[
        0
    ]
    assert (main.id, "SubprocVecEnv" in main.fix.example) == ("python-input", True)
    assert main.location.source.startswith("model.learn(")


def test_the_yolo_command_gets_its_fix_although_it_has_no_line_of_the_users():
    profile = RECORDED["yolo.py pictures"]
    stacks = [
        replace(each, frames=tuple(frame for frame in each.frames if not frame.is_users))
        for each in profile.stacks
    ]
    main = explain_time(replace(profile, stacks=stacks), STARVED, knowledge()).findings[0]
    assert (main.id, main.location, "cache=" in main.fix.example) == ("python-input", None, True)


CACHE = "/project/unsloth_compiled_cache"
UNSLOTH_LOOP = (
    Frame("_fast_inner_training_loop", "<string>", 330),
    Frame("train", "/env/site-packages/transformers/trainer.py", 2325),
    Frame("wrapper", f"{CACHE}/UnslothSFTTrainer.py", 80),
    Frame("<module>", "/project/train.py", 20),
)
UNSLOTH_STEP = (
    Frame("_unsloth_training_step", "<string>", 40),
    Frame("training_step", f"{CACHE}/UnslothSFTTrainer.py", 1100),
)
UNSLOTH_FETCH = Frame("_unsloth_get_batch_samples", "/env/site-packages/unsloth_zoo/loss_utils.py")


@pytest.mark.parametrize(
    ("inside", "phase"),
    [
        ((), Phase.STEP),
        (UNSLOTH_STEP, Phase.OVERHEAD),
        ((Frame("compute_loss", f"{CACHE}/UnslothSFTTrainer.py"), *UNSLOTH_STEP), Phase.STEP),
        (
            (Frame("forward", f"{CACHE}/unsloth_compiled_module_qwen3.py"), *UNSLOTH_STEP),
            Phase.STEP,
        ),
        ((Frame("run", "/env/site-packages/triton/runtime/jit.py"),), Phase.STEP),
        ((UNSLOTH_FETCH,), Phase.FETCH),
        ((Frame("log", f"{CACHE}/UnslothSFTTrainer.py"),), Phase.BETWEEN_STEPS),
        ((Frame("_save_checkpoint", f"{CACHE}/UnslothSFTTrainer.py"),), Phase.SAVING),
    ],
)
def test_the_files_that_unsloth_writes_into_the_project_are_not_the_users(inside, phase):
    activity = classify(ThreadStack((*inside, *UNSLOTH_LOOP)))
    assert (activity.phase, activity.blamed) == (phase, UNSLOTH_LOOP[-1])
